/* A plan laid out as titled tables, which the terminal and the HTML page both show. */
#pragma once
#include "cli/cli.h"

struct plan_section {
	const char *population; /* what goes before the title, such as "Named tenants: " */
	const char *title;
	json_t *rows;
	const struct column *columns;
	const char *remarks[2]; /* sentences, or NULL */
	/* A chart: a bar for each of these keys in each row, labelled by the first column. */
	const char *bars[2];
	bool sorted; /* from the highest down, so that both ends tell most */
};

typedef void section_printer(const struct plan_section *section, FILE *stream);

void plan_sections(json_t *plan, section_printer *print, FILE *stream);
void plan_page(json_t *plan, FILE *stream);
