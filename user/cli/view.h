/* Printing JSON results for people. */
#pragma once
#include <stdio.h>

#include "base/text.h"

struct column {
	const char *title, *key;
	const char *dull; /* the column is left out if every row shows this */
	bool percent;	  /* of a fraction */
};

#define COLUMN(heading, ...)                           \
	{                                              \
		.title = (heading), .key = __VA_ARGS__ \
	}
#define COLUMNS(...) ((const struct column[]){__VA_ARGS__, {0}})

enum { MAX_COLUMNS = 16 };
enum column_form { COLUMN_TEXT, COLUMN_NUMBERS, COLUMN_HIDDEN };

enum column_form column_form(json_t *rows, const struct column *column);
/* The caller frees the text; NULL if memory ran out. */
char *column_text(json_t *row, const struct column *column);

/* `rows` is an array of objects. Lists are joined by spaces, and numbers stand to the right. */
void view_table(json_t *rows, const struct column *columns);

/* A line for each string of the array. */
void view_lines(json_t *lines, const char *prefix, FILE *stream);

/* The caller frees the text; NULL if memory ran out. */
char *view_value(json_t *value);

struct percent_string {
	char text[24];
};

/* With enough digits that a small share never reads as none. */
#define percent_text(fraction) (percent_format(fraction).text)
struct percent_string percent_format(double fraction);
