#include "support.h"

#include <math.h>

#include "base/text.h"

static uint64_t random_state;

void random_seed(uint64_t seed)
{
	random_state = seed;
}

/* SplitMix64, which shares no constant with the hashes under test. */
uint64_t random_next(void)
{
	uint64_t x = random_state += 0x9e3779b97f4a7c15;

	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return x ^ x >> 31;
}

uint32_t random_below(uint32_t count)
{
	return random_next() % count;
}

void text_add(struct text *text, const char *format, ...)
{
	CLEANUP(free) char *part = NULL;
	va_list arguments;

	va_start(arguments, format);
	int length = vasprintf(&part, format, arguments);
	va_end(arguments);
	if (length < 0)
		abort();
	if (text->size + length >= text->room) {
		char *grown = realloc(text->bytes, 2 * (text->size + length) + 1);

		if (!grown)
			abort();
		text->bytes = grown;
		text->room = 2 * (text->size + length) + 1;
	}
	memcpy(text->bytes + text->size, part, length + 1);
	text->size += length;
}

void text_free(struct text *text)
{
	free(text->bytes);
	*text = (struct text){0};
}

void text_open_backend(struct text *text, uint32_t number)
{
	text_add(text, "  - {name: w%u, address: 10.1.%u.%u", number, number / 256, number % 256);
}

struct model *load(const char *text)
{
	REPORT(report);
	struct model *model = NULL;

	report.file = "test.yaml";
	if (config_parse(text, strlen(text), &model, &report)) {
		report_print(&report, "", stderr);
		fail_msg("this file was refused:\n%.2000s", text);
	}
	return model;
}

struct model *load_pool(const char *settings, uint32_t count, uint32_t heaviest)
{
	TEXT_BUFFER(text);

	text_add(&text, HEAD SERVICE "  %s\n  backends:\n", settings);
	for (uint32_t i = 0; i < count; i++) {
		text_open_backend(&text, i);
		text_add(&text, ", weight: %u}\n", 1 + i % heaviest);
	}
	return load(text.bytes);
}

struct dealer *dealer_of(const struct model *model)
{
	struct dealer *dealer = dealer_new(model, model->services.at, ROW_COMPLETE);

	assert_non_null(dealer);
	return dealer;
}

const char *reach_text(const struct model *model, const char *tenant)
{
	static struct text text;
	const struct service *service = model->services.at;
	DEALER *dealer = dealer_of(model);
	struct identity identity;
	uint16_t row[MAX_ROW], *member = row + 1;
	REPORT(report);

	assert_int_equal(identify(model, service, tenant, &identity, &report), 0);
	deal_identity(dealer, service, &identity, row);
	text.size = 0;
	text_add(&text, "%s:", row_shape(service, row)->cell->name);
	for (enum tier tier = 0; tier < TIERS; tier++) {
		text_add(&text, "%s", tier == TIER_SHARD ? "" : " |");
		for (uint32_t i = 0; i < row_shape(service, row)->sizes[tier]; i++)
			text_add(&text, " %s", service->backends.at[*member++].seat);
	}
	return text.bytes;
}

void assert_near(double value, double expected, double tolerance)
{
	if (!(fabs(value - expected) <= tolerance))
		fail_msg("%g is not within %g of %g", value, tolerance, expected);
}

void assert_contains(const char *text, const char *part)
{
	if (!text || !strstr(text, part))
		fail_msg("\"%s\" lacks \"%s\"", text ?: "", part);
}

json_t *problems_of(const char *text, size_t size)
{
	struct model *model = NULL;
	REPORT(report);

	report.file = "test.yaml";
	if (config_parse(text, size, &model, &report) != -EINVAL)
		fail_msg("this file was not refused:\n%.2000s", text);
	assert_null(model);
	return report_json(&report);
}

void check_refused(const char *marked, const char *const *parts)
{
	struct place at = {1, 1};
	TEXT_BUFFER(text);
	TEXT_BUFFER(expected);
	TEXT_BUFFER(found);
	const json_t *problem;
	size_t i;

	text_add(&text, "%s", "");
	for (const char *c = marked; *c; c++) {
		if (*c == '^') {
			text_add(&expected, "%u:%u ", at.line, at.column);
			continue;
		}
		text_add(&text, "%c", *c);
		at = *c == '\n' ? (struct place){at.line + 1, 1}
				: (struct place){at.line, at.column + 1};
	}

	json_auto_t *problems = problems_of(text.bytes, text.size);

	json_array_foreach(problems, i, problem)
		text_add(&found, "%lld:%lld ", integer_at(problem, "line"),
			 integer_at(problem, "column"));
	if (text_compare(found.bytes, expected.bytes) != 0) {
		json_dumpf(problems, stderr, JSON_INDENT(1));
		fail_msg("expected problems at %sin:\n%s", expected.bytes, marked);
	}
	json_array_foreach(problems, i, problem)
		assert_contains(text_at(problem, "reason"), parts[i]);
}
