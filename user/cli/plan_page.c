/* A plan as one HTML page that needs no script and no other file. */
#include "cli/plan.h"

enum {
	WIDTH = 880,
	HEIGHT = 200,
	LEFT = 64,
	TOP = 12,
	BOTTOM = 28,
	GRID_LINES = 4,
	LETTER = 7, /* the width of one, roughly */
	LABEL_GAP = 16,
	OPEN_ROWS = 12
};

static const char style[] =
	":root{color-scheme:light dark;--line:#8884;--a:#2f6fde;--b:#e8963a}"
	"body{font:15px/1.5 system-ui,sans-serif;max-width:880px;margin:2em auto;padding:0 1em}"
	"h2{margin-top:2em;font-size:1.15em}"
	"table{border-collapse:collapse;font-variant-numeric:tabular-nums}"
	"th,td{padding:.2em 1.2em .2em 0;text-align:left;border-bottom:1px solid var(--line)}"
	"th{font-size:.8em}.number{text-align:right}summary{cursor:pointer}"
	".warning{border-left:4px solid var(--b);padding:.3em .8em;background:#e8963a22}"
	"svg{width:100%}svg text{font-size:12px;fill:currentColor}svg line{stroke:var(--line)}"
	"span.bar1{margin-left:1em}"
	".bar0{fill:var(--a);color:var(--a)}.bar1{fill:var(--b);color:var(--b)}";

static void print_escaped(const char *before, const char *text, const char *after, FILE *stream)
{
	fputs(before, stream);
	for (; *text; text++)
		fprintf(stream, strchr("<>&\"'", *text) ? "&#%d;" : "%c", *text);
	fputs(after, stream);
}

static void print_entry(json_t *row, const struct column *column, FILE *stream)
{
	CLEANUP(free) char *text = column_text(row, column);

	print_escaped("", *text ? text : "-", "", stream);
}

static const char *bar_title(const struct plan_section *section, int bar)
{
	const struct column *column = section->columns;

	while (strcmp(column->key, section->bars[bar]) != 0)
		column++;
	return column->title;
}

static void print_bars(const struct plan_section *section, size_t index, double top, FILE *stream)
{
	json_t *row = json_array_get(section->rows, index);
	size_t count = json_array_size(section->rows);
	double step = (double)(WIDTH - LEFT) / (double)count, width = MIN(0.4 * step, 48);
	double middle = LEFT + ((double)index + 0.5) * step;

	for (int bar = 0; bar < 2; bar++) {
		double value = number_at(row, section->bars[bar]), height = HEIGHT * value / top;

		fprintf(stream,
			"<rect class=\"bar%d\" x=\"%.2f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\"><title>",
			bar, middle + (bar - 1) * width, TOP + HEIGHT - height, width, height);
		print_entry(row, section->columns, stream);
		fprintf(stream, ": %s</title></rect>", percent_text(value));
	}
}

/* As many as fit. Where some are left out, the others start at their bars. */
static void print_labels(const struct plan_section *section, FILE *stream)
{
	size_t count = json_array_size(section->rows), widest = 0;
	double step = (double)(WIDTH - LEFT) / (double)count;

	for (size_t i = 0; i < count; i++) {
		CLEANUP(free)
		char *text = column_text(json_array_get(section->rows, i), section->columns);

		widest = MAX(widest, LETTER * strlen(text) + LABEL_GAP);
	}

	size_t every = howmany(widest * count, WIDTH - LEFT);

	for (size_t i = 0; i + every <= count; i += every) {
		fprintf(stream, "<text x=\"%.2f\" y=\"%d\" text-anchor=\"%s\">",
			LEFT + ((double)i + (every > 1 ? 0 : 0.5)) * step, TOP + HEIGHT + 18,
			every > 1 ? "start" : "middle");
		print_entry(json_array_get(section->rows, i), section->columns, stream);
		fputs("</text>\n", stream);
	}
}

static void print_chart(const struct plan_section *section, FILE *stream)
{
	double highest = 0, line = 1e-6;
	json_t *row;
	size_t i;

	json_array_foreach(section->rows, i, row)
		highest = MAX(highest, MAX(number_at(row, section->bars[0]),
					   number_at(row, section->bars[1])));
	/* Grid lines at 1, 2.5 or 5 times a power of ten. */
	for (int step = 0; line * GRID_LINES < highest; step++)
		line *= step % 3 ? 2 : 2.5;
	fprintf(stream,
		"<p><span class=\"bar0\">&#9632;</span> %s <span class=\"bar1\">&#9632;</span> %s</p>\n",
		bar_title(section, 0), bar_title(section, 1));
	fprintf(stream, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n", WIDTH,
		TOP + HEIGHT + BOTTOM, section->title);
	for (int n = 0; n <= GRID_LINES; n++) {
		int y = TOP + HEIGHT - n * HEIGHT / GRID_LINES;

		fprintf(stream,
			"<line x1=\"%d\" x2=\"%d\" y1=\"%d\" y2=\"%d\"/><text x=\"%d\" y=\"%d\" text-anchor=\"end\">%g%%</text>\n",
			LEFT, WIDTH, y, y, LEFT - 6, y + 4, 100 * n * line);
	}
	for (i = 0; i < json_array_size(section->rows); i++)
		print_bars(section, i, line * GRID_LINES, stream);
	print_labels(section, stream);
	fputs("</svg>\n", stream);
}

/* Row 0 holds the titles. */
static void print_table(const struct plan_section *section, FILE *stream)
{
	enum column_form forms[MAX_COLUMNS] = {0};

	for (size_t c = 0; section->columns[c].title; c++)
		forms[c] = column_form(section->rows, &section->columns[c]);
	fputs("<table>\n", stream);
	for (size_t i = 0; i <= json_array_size(section->rows); i++) {
		fputs("<tr>", stream);
		for (size_t c = 0; section->columns[c].title; c++) {
			if (forms[c] == COLUMN_HIDDEN)
				continue;
			fprintf(stream, "<%s%s>", i ? "td" : "th",
				forms[c] == COLUMN_NUMBERS ? " class=\"number\"" : "");
			if (i)
				print_entry(json_array_get(section->rows, i - 1),
					    &section->columns[c], stream);
			else
				fputs(section->columns[c].title, stream);
			fputs(i ? "</td>" : "</th>", stream);
		}
		fputs("</tr>\n", stream);
	}
	fputs("</table>\n", stream);
}

static void print_section(const struct plan_section *section, FILE *stream)
{
	bool folded = json_array_size(section->rows) > OPEN_ROWS;

	fprintf(stream, "<h2>%s%s</h2>\n", section->population, section->title);
	for_each_in(remark, section->remarks)
		if (*remark)
			print_escaped("<p>", *remark, "</p>\n", stream);
	if (section->bars[0])
		print_chart(section, stream);
	if (folded)
		fprintf(stream, "<details><summary>All %zu rows</summary>\n",
			json_array_size(section->rows));
	print_table(section, stream);
	if (folded)
		fputs("</details>\n", stream);
}

void plan_page(json_t *plan, FILE *stream)
{
	const char *service = text_at(plan, "service");

	fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
	      "<meta name=\"viewport\" content=\"width=device-width\">\n",
	      stream);
	print_escaped("<title>shardlb plan: ", service, "</title>\n", stream);
	fprintf(stream, "<style>%s</style>\n</head>\n<body>\n", style);
	print_escaped("<h1>Isolation of the service ", service, "</h1>\n", stream);
	for_each_item(warning, json_object_get(plan, "warnings"))
		print_escaped("<p class=\"warning\">", json_string_value(warning), "</p>\n",
			      stream);
	plan_sections(plan, print_section, stream);
	fputs("</body>\n</html>\n", stream);
}
