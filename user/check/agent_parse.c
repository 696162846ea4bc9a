/* The grammar of an agent's line. */
#include <ctype.h>

#include "check/agent.h"

#define SEPARATORS " \t,"
#define LINE_ENDS "\r\n"

struct word {
	const char *text;
	size_t length;
};

/* Cuts the prefix off, if the word has it. */
static bool word_skip(struct word *word, const char *prefix)
{
	size_t length = strlen(prefix);

	if (word->length < length || strncasecmp(word->text, prefix, length) != 0)
		return false;
	*word = (struct word){word->text + length, word->length - length};
	return true;
}

static bool word_is(struct word word, const char *text)
{
	return word_skip(&word, text) && !word.length;
}

/* Leaves `*value` alone unless the word is digits and then the unit. */
static void read_number(struct word word, const char *unit, uint32_t most, uint32_t *value)
{
	size_t digits = strspn(word.text, "0123456789");

	if (digits && word_is((struct word){word.text + digits, word.length - digits}, unit))
		*value = MIN(strtoull(word.text, NULL, 10), most);
}

static void read_figure(struct word word, struct agent_report *report)
{
	if (word_skip(&word, "maxconn:")) {
		read_number(word, "", UINT32_MAX, &report->max_connections);
		return;
	}
	/* An absolute weight counts against a full weight of 100. */
	if (word_skip(&word, "weight:"))
		read_number(word, "", AGENT_MAX_PERCENT, &report->percent);
	read_number(word, "%", AGENT_MAX_PERCENT, &report->percent);
}

/* Leaves `*found` alone unless the word is one of the choices. */
static void read_choice(struct word word, const char *const *choices, const char **found)
{
	for (; *choices; choices++)
		if (word_is(word, *choices))
			*found = *choices;
}

/* `rest` is what follows the line's words. */
static void write_reason(struct agent_report *report, const char *word, const char *rest)
{
	const char *description = *rest == '#' ? rest + 1 + strspn(rest + 1, " \t") : "";
	size_t length = strcspn(description, LINE_ENDS);

	while (length && isblank((unsigned char)description[length - 1]))
		length--;
	snprintf(report->reason, sizeof(report->reason), "%s%s%.*s", word, length ? ": " : "",
		 (int)length, description);
	for (char *at = report->reason; *at; at++)
		if (!isascii(*at) || !isprint(*at))
			*at = '?';
}

struct agent_report agent_parse(struct agent_report report, const char *line)
{
	/* The first of each undoes the others. */
	static const char *const states[] = {"up", "down", "fail", "stopped", NULL};
	static const char *const modes[] = {"ready", "drain", "maint", NULL};
	const char *state = NULL, *mode = NULL;
	bool was_down = report.down;

	for (;;) {
		line += strspn(line, SEPARATORS);

		struct word word = {line, strcspn(line, SEPARATORS LINE_ENDS "#")};

		if (!word.length)
			break;
		read_figure(word, &report);
		read_choice(word, states, &state);
		read_choice(word, modes, &mode);
		line += word.length;
	}
	report.down = state ? state != states[0] : report.down;
	report.drain = mode ? mode != modes[0] : report.drain;
	if (report.down && state)
		write_reason(&report, state, line);
	else if (!report.down && report.drain && (mode || was_down))
		write_reason(&report, mode ?: "drain", mode ? line : "");
	else if (!report.down && !report.drain)
		report.reason[0] = '\0';
	return report;
}
