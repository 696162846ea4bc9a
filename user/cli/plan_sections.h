/* A plan laid out as titled tables, which the terminal and the HTML page both show. */
#pragma once
#include "cli/view.h"

struct section {
	const char *population; /* "Anonymous tenants", "Named tenants" or NULL */
	const char *title;
	json_t *rows;
	const struct column *columns;
	json_t *remarks; /* sentences */
	/* A chart: a bar for each of these keys in each row, labelled by the first column. */
	const char *bars[2];
	bool sorted; /* from the highest down, so that both ends tell most */
};

typedef void section_printer(const struct section *section, FILE *stream);

void plan_sections(json_t *plan, section_printer *print, FILE *stream);
