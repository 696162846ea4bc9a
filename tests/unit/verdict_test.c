/* From a run of probe results to a backend's health. */
#include "support.h"

#include "check/probe.h"

TEST(only_results_in_a_row_change_the_verdict)
{
	/* A letter for each result, and one for the health after it. */
	static const struct {
		enum health start;
		uint32_t rise, fall;
		const char *results, *healths;
	} cases[] = {
		{HEALTH_UNKNOWN, 2, 3, "+", "U"},
		{HEALTH_UNKNOWN, 2, 3, "---", "??D"},
		{HEALTH_UNKNOWN, 2, 3, "--+--", "??UUU"},
		{HEALTH_UP, 2, 3, "----", "UUDD"},
		{HEALTH_UP, 2, 3, "--+--+---", "UUUUUUUUD"},
		{HEALTH_UP, 2, 3, "---+-++", "UUDDDDU"},
		{HEALTH_DOWN, 2, 3, "+-+-++--", "DDDDDUUU"},
		{HEALTH_DOWN, 3, 2, "----+++--", "DDDDDDUUD"},
		{HEALTH_UP, 1, 1, "-++-", "DUUD"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct check check = {.rise = cases[i].rise, .fall = cases[i].fall};
		struct probe_status verdict = {.health = cases[i].start};
		char healths[16] = "";

		for (size_t step = 0; cases[i].results[step]; step++) {
			enum health before = verdict.health;
			bool changed =
				verdict_update(&verdict, &check, cases[i].results[step] == '+');

			assert_int_equal(changed, verdict.health != before);
			healths[step] = "?UD"[verdict.health];
		}
		assert_string_equal(healths, cases[i].healths);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_results_in_a_row_change_the_verdict),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
