#include "base/report.h"

#include <stdarg.h>

#include "base/text.h"

enum { MAX_PROBLEMS = 1000, SECRET_DIGITS = 16 };

/* A slip in a file can put the key, or most of it, wherever a value is quoted. */
static void hide_keys(char *text)
{
	while (*text) {
		size_t digits = strspn(text, "0123456789abcdefABCDEF");

		if (digits >= SECRET_DIGITS && strspn(text, "0123456789") < digits)
			memset(text, '*', digits);
		text += digits ?: 1;
	}
}

void report_add(struct report *report, struct place place, const char *format, ...)
{
	char reason[1024];
	va_list arguments;

	if (++report->count > MAX_PROBLEMS)
		return;
	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	if (place.line)
		hide_keys(reason);

	json_t *problem = json_object();

	if (place.line && report->file) {
		json_object_set_new(problem, "file", text_json(report->file));
		json_object_set_new(problem, "line", json_integer(place.line));
		json_object_set_new(problem, "column", json_integer(place.column));
	}
	json_object_set_new(problem, "reason", text_json(reason));
	report->problems = report->problems ?: json_array();
	json_array_append_new(report->problems, problem);
}

void report_merge(struct report *report, json_t *problems)
{
	report->problems = report->problems ?: json_array();
	report->count = MIN(report->count + json_array_size(problems), MAX_PROBLEMS);
	json_array_extend(report->problems, problems);
}

void report_clear(struct report *report)
{
	json_decref(report->problems);
	*report = (struct report){0};
}

const char *report_first(const struct report *report)
{
	return text_at(json_array_get(report->problems, 0), "reason") ?: "out of memory";
}

static json_int_t position(const json_t *problem)
{
	json_int_t line = json_integer_value(json_object_get(problem, "line")) ?: INT32_MAX;

	return line << 32 | json_integer_value(json_object_get(problem, "column"));
}

json_t *report_json(const struct report *report)
{
	json_t *sorted = json_array(), *problem;
	size_t i;

	json_array_foreach(report->problems, i, problem) {
		size_t at = json_array_size(sorted);

		while (at && position(json_array_get(sorted, at - 1)) > position(problem))
			at--;
		/* A value that aliases repeat is wrong once. */
		if (!at || !json_equal(json_array_get(sorted, at - 1), problem))
			json_array_insert(sorted, at, problem);
	}
	if (report->count > MAX_PROBLEMS)
		json_array_append_new(
			sorted,
			json_pack("{so}", "reason",
				  json_sprintf("and %u more", report->count - MAX_PROBLEMS)));
	return sorted;
}

void problems_print(const json_t *problems, const char *prefix, FILE *stream)
{
	const json_t *problem;
	size_t i;

	json_array_foreach(problems, i, problem) {
		if (text_at(problem, "file"))
			fprintf(stream, "%s:%lld:%lld: ", text_at(problem, "file"),
				integer_at(problem, "line"), integer_at(problem, "column"));
		else
			fputs(prefix, stream);
		fprintf(stream, "%s\n", text_at(problem, "reason") ?: "out of memory");
	}
}

void report_print(const struct report *report, const char *prefix, FILE *stream)
{
	json_auto_t *problems = report_json(report);

	problems_print(problems, prefix, stream);
}
