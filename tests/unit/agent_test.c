/* The grammar of an agent's line. */
#include "support.h"

#include "check/agent.h"

/* The lines, one after another, must leave "PERCENT MAXCONN [down] [drain] (REASON)". */
static void check_lines(const char *expected, const char *const *lines)
{
	struct agent_report report = AGENT_REPORT_DEFAULT;
	TEXT_BUFFER(text);

	for (; *lines; lines++)
		report = agent_parse(report, *lines);
	text_add(&text, "%u %u%s%s (%s)", report.percent, report.max_connections,
		 report.down ? " down" : "", report.drain ? " drain" : "", report.reason);
	assert_string_equal(text.bytes, expected);
}

#define leaves(expected, ...) check_lines(expected, (const char *const[]){__VA_ARGS__, NULL})

TEST(figures)
{
	leaves("75 0 ()", "75%");
	leaves("0 0 ()", "0%");
	leaves("8 0 ()", "008%");
	leaves("250 0 ()", "250%");
	leaves("6000 0 ()", "6001%");
	leaves("6000 0 ()", "18446744073709551666%");
	leaves("40 0 ()", "weight:40%");
	leaves("256 0 ()", "weight:256");
	leaves("100 30 ()", "maxconn:30");
	leaves("100 0 ()", "maxconn:30", "maxconn:0");
	leaves("100 4294967295 ()", "maxconn:4294967297");
}

TEST(states)
{
	leaves("100 0 down (down)", "down");
	leaves("100 0 down (fail)", "fail");
	leaves("100 0 down (stopped)", "stopped");
	leaves("100 0 drain (drain)", "drain");
	leaves("100 0 drain (maint)", "maint");
	leaves("100 0 ()", "stopped", "up");
	leaves("100 0 ()", "maint", "ready");
}

TEST(what_is_not_mentioned_stays)
{
	leaves("50 9 down drain (fail: disk)", "50% maxconn:9 drain fail #disk", "", "# nothing");
	leaves("20 0 down (down: disk)", "down #disk", "ready 20%");
	leaves("100 0 down drain (down: disk)", "down #disk", "maint");
	leaves("100 0 drain (drain)", "drain down #disk", "up");
	leaves("100 0 drain (maint: upgrade)", "maint #upgrade", "up");
	leaves("0 0 ()", "0%", "up ready");
}

TEST(words_come_in_any_order_case_and_spacing)
{
	leaves("5 7 down drain (fail)", " ,\tMaxConn:7,,DRAIN\t5% Fail, ");
	leaves("9 0 ()", "down 5% drain up ready WEIGHT:9%");
	leaves("5 0 ()", "5%\r\ndown");
	leaves("5 0 ()", "5%\ndown");
}

TEST(descriptions)
{
	TEXT_BUFFER(line);

	leaves("100 0 down (down: no disk, 5% up #2)", "down # no disk, 5% up #2 \r\n");
	leaves("100 0 down (stopped: by hand)", "stopped#by hand");
	leaves("100 0 down (down)", "down #");
	leaves("100 0 down (down: ?[2J?)", "down #\033[2J\xff");
	leaves("100 0 ()", "up #down");

	text_add(&line, "down #%0900d", 0);

	struct agent_report report = agent_parse(AGENT_REPORT_DEFAULT, line.bytes);

	assert_int_equal(strlen(report.reason), sizeof(report.reason) - 1);
}

TEST(unknown_words_are_skipped)
{
	leaves("50 3 ()", "50% maxconn:3",
	       "% 75 -5% +5% 7.5% 5%% 5%x x5% weight: weight:% weight:-1 weight:5x maxconn: 4 "
	       "maxconn:4% maxconn:-1 downs dow shutdown draining");
	leaves("5 0 drain (drain)", "busy 5% very drain");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(figures),
		cmocka_unit_test(states),
		cmocka_unit_test(what_is_not_mentioned_stays),
		cmocka_unit_test(words_come_in_any_order_case_and_spacing),
		cmocka_unit_test(descriptions),
		cmocka_unit_test(unknown_words_are_skipped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
