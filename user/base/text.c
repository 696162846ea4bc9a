#include "base/text.h"

#include <ctype.h>
#include <stdio.h>

enum { MAX_GUESSED = 64, MAX_TYPOS = 2 };

/* C0, DEL, or the first byte of a C1 control in UTF-8. */
static bool is_control(const char *at)
{
	const unsigned char *bytes = (const unsigned char *)at;

	return bytes[0] < 0x20 || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0);
}

bool text_has_control(const char *text)
{
	for (; *text; text++)
		if (is_control(text))
			return true;
	return false;
}

char *text_clean(char *text)
{
	bool ascii = true;

	for (char *at = text; at && *at; at++) {
		ascii &= isascii(*at);
		if (is_control(at))
			*at = '?';
	}

	/* jansson takes only valid UTF-8. */
	json_auto_t *valid = ascii ? json_null() : json_string(text);

	for (char *at = text; !valid && at && *at; at++)
		if (!isascii(*at))
			*at = '?';
	return text;
}

json_t *text_json(const char *text)
{
	CLEANUP(free) char *copy = text_clean(strdup(text));

	return json_string(copy);
}

char *text_trim(char *text)
{
	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	return text + strspn(text, " \t\r\n");
}

/* No other string holds a control character. */
json_t *number_literal(const char *digits)
{
	return json_sprintf("\1%s", digits);
}

const char *literal_at(const json_t *value)
{
	const char *text = json_string_value(value);

	return text && text[0] == '\1' ? text + 1 : NULL;
}

void json_print(const json_t *value, FILE *stream)
{
	static const char mark[] = " \"\\u0001";
	CLEANUP(free)
	char *text = must(json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(15)));
	const char *at = text;

	for (const char *found; (found = strstr(at, mark)); at += strcspn(at, "\"") + 1) {
		fwrite(at, 1, found + 1 - at, stream);
		at = found + strlen(mark);
		fwrite(at, 1, strcspn(at, "\""), stream);
	}
	fprintf(stream, "%s\n", at);
}

static uint32_t edit_distance(const char *a, const char *b)
{
	uint32_t row[MAX_GUESSED + 1] = {0}, length = strlen(b);

	for (uint32_t j = 0; j <= length; j++)
		row[j] = j;
	for (; *a; a++) {
		uint32_t diagonal = row[0]++;

		for (uint32_t j = 1; j <= length; j++) {
			uint32_t change = diagonal + (tolower(*a) != tolower(b[j - 1]));

			diagonal = row[j];
			row[j] = MIN(change, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

void guess_consider(struct guess *guess, const char *candidate)
{
	if (strlen(candidate) > MAX_GUESSED || strlen(guess->typed) > MAX_GUESSED)
		return;

	uint32_t typos = edit_distance(guess->typed, candidate);

	if (typos > MAX_TYPOS || 2 * (size_t)typos > strlen(candidate) ||
	    MAX_TYPOS + 1 - typos <= guess->closeness)
		return;
	guess->closeness = MAX_TYPOS + 1 - typos;
	snprintf(guess->hint, sizeof(guess->hint), "; did you mean \"%s\"?", candidate);
}
