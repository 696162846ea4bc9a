/* A check's settings, its judgement of answers, and its schedule. */
#include "support.h"

#include "base/text.h"
#include "check/answer.h"
#include "check/schedule.h"
#include "model/payload.h"

#define BEFORE HEAD SERVICE "  backends: [10.0.0.1]\n"

enum { LAST_LINE = 8 };

/* The mapping's last entry gets a line of its own, where the one problem must be. */
static void check_is_refused(const char *opening, const char *entry, const char *part)
{
	struct model *model = NULL;
	TEXT_BUFFER(text);
	REPORT(report);

	text_add(&text, BEFORE "  %s\n    %s}\n", opening, entry);
	report.file = "test.yaml";
	assert_int_equal(config_parse(text.bytes, text.size, &model, &report), -EINVAL);
	assert_contains(report_first(&report), part);
	assert_int_equal(report.count, 1);
	assert_int_equal(integer_at(json_array_get(report.problems, 0), "line"), LAST_LINE);
}

static struct model *load_check(const char *settings)
{
	TEXT_BUFFER(text);

	text_add(&text, BEFORE "  check: {%s}\n", settings);
	return load(text.bytes);
}

TEST(keys_of_another_type_are_refused)
{
	check_is_refused("check: {", "path: /",
			 "only to http and https checks, and this one's type is tcp");
	check_is_refused("check: {type: tcp,", "host: a", "host applies only");
	check_is_refused("check: {type: udp, port: 53, send: a,", "status: 200",
			 "status applies only");
	check_is_refused("check: {type: http,", "send: a", "send applies only");
	check_is_refused("check: {type: none,", "expect: a", "expect applies only");
	check_is_refused("check: {type: http,", "sni: a", "sni applies only");
	check_is_refused("check: {type: http,", "verify: true", "verify applies only");
	check_is_refused("check: {type: http,", "ca_file: /a", "ca_file applies only");
	check_is_refused("check: {type: https, verify: false,", "ca_file: /a", "no effect");
	check_is_refused("check: {port: 53,", "type: udp", "needs \"send\"");
	check_is_refused("check: {send: a,", "type: udp", "needs \"port\"");
}

TEST(text_that_would_break_a_request_is_refused)
{
	check_is_refused("check: {type: http,", "path: health", "start with \"/\"");
	check_is_refused("check: {type: http,", "path: \"/a b\"", "percent-encode");
	check_is_refused("check: {type: http,", "path: \"/a\\r\\nX:y\"", "percent-encode");
	check_is_refused("check: {type: http,", "path: \"/\\u00e9\"", "percent-encode");
	check_is_refused("check: {type: http,", "host: \"a\\r\\nX:y\"", "control character");
	check_is_refused("check: {type: http,", "host: a b", "must be a name");
	check_is_refused("check: {type: http,", "host: \"http://a\"", "must be a name");
	check_is_refused("check: {type: http,", "host: \"a:65536\"", "must be a name");
	check_is_refused("check: {type: http,", "host: \"[::1\"", "must be a name");
	check_is_refused("check: {type: http,", "host: \"2001:db8::1\"", "must be a name");
	check_is_refused("check: {type: https,", "sni: \"a:443\"", "no port");
	check_is_refused("check: {type: https,", "sni: 192.0.2.1", "must be a name");
	check_is_refused("check: {type: https,", "ca_file: ca.pem", "absolute");
	check_is_refused("check: {", "send: \"hex:0\"", "pairs of hex digits");
	check_is_refused("check: {", "expect: \"hex:zz\"", "pairs of hex digits");
	check_is_refused("check: {", "expect: \"hex:\"", "is empty");
	check_is_refused("check: {", "expect: \"\"", "is empty");
	check_is_refused("agent: {port: 1,", "send: \"hex:0\"", "pairs of hex digits");
}

TEST(limits_are_reached_and_named)
{
	static const struct {
		const char *type, *start, *limit;
		int digits, step;
	} cases[] = {
		{"type: tcp,", "send: ", "1200 bytes", MAX_PAYLOAD, 1},
		{"type: tcp,", "expect: hex:", "1200 bytes", 2 * MAX_PAYLOAD, 2},
		{"type: http,", "path: /", "1024 bytes", 1023, 1},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		TEXT_BUFFER(longest);
		TEXT_BUFFER(opening);
		TEXT_BUFFER(entry);

		text_add(&longest, "%s %s%0*d", cases[i].type, cases[i].start, cases[i].digits, 0);
		model_release(load_check(longest.bytes));
		text_add(&opening, "check: {%s", cases[i].type);
		text_add(&entry, "%s%0*d", cases[i].start, cases[i].digits + cases[i].step, 0);
		check_is_refused(opening.bytes, entry.bytes, cases[i].limit);
	}
}

/* The judgement must be the same for every size of piece. */
static void judged(const char *settings, const char *text, bool passed, const char *part)
{
	MODEL *model = load_check(settings);
	struct check check = service_check(model->services.at);
	size_t size = strlen(text);

	for (size_t piece = 1; piece <= size + 1; piece++) {
		CLEANUP(free) struct answer *answer = answer_new(&check);
		bool done = false;

		for (size_t at = 0; at < size && !done; at += piece)
			done = answer_add(answer, text + at, MIN(piece, size - at), false);
		assert_true(done || answer_add(answer, "", 0, true));
		assert_contains(answer_finding(answer), part);
		assert_int_equal(answer_passed(answer), passed);
	}
}

#define OK "HTTP/1.1 200 OK\r\n"
#define WANTS_READY "type: http, expect: ready"

TEST(http_answers)
{
	judged("type: http", "HTTP/1.0 399 X\n\n", true, "status 399");
	judged("type: http", "HTTP/1.1 400 X\r\n\r\n", false, "status 400");
	judged("type: http, status: [204, 5xx]", "HTTP/1.1 503\r\n\r\n", true, "status 503");
	judged("type: http, status: [204, 5xx]", OK "\r\n", false, "status 200");
	judged("type: http", "HTTP/1.1 101 X\r\n\r\n" OK "\r\n", false, "status 101");
	judged(WANTS_READY, "HTTP/1.1 103 X\r\nLink: a\r\n\r\n" OK "\r\nready", true, "status 200");
	judged(WANTS_READY, OK "Transfer-Encoding: chunked\r\n\r\n3\r\nrea\r\n2\r\ndy\r\n", true,
	       "expected text");
	judged(WANTS_READY, OK "State: ready\r\n\r\nread", false, "body lacks");
	judged(WANTS_READY, OK "Content-Length: 4\r\n\r\nready", false, "body lacks");
	judged(WANTS_READY, "HTTP/1.1 500 X\r\n\r\nready", false, "status 500");
	judged(WANTS_READY, OK "Content-Length: 9\r\n\r\nre", false, "in the middle");
	judged(WANTS_READY, OK "Transfer-Encoding: chunked\r\n\r\nready", false, "malformed");
	judged("type: http", OK, false, "in the middle");
	judged("type: http", "SSH-2.0\r\n", false, "not HTTP: \"S");
	judged("type: http", "", false, "without an answer");
}

TEST(plain_answers)
{
	TEXT_BUFFER(text);
	TEXT_BUFFER(settings);

	judged("expect: aab", "aaab", true, "as expected");
	judged("expect: \"hex:ff 0A\"", "a\xff\n", true, "as expected");
	judged("expect: PONG", "-ERR\033\r\n", false, "lacks the expected text: \"-ERR...\"");
	text_add(&settings, "expect: %0*d", MAX_PAYLOAD, 1);
	text_add(&text, "%0*d", 3 * MAX_PAYLOAD + 7, 1);
	judged(settings.bytes, text.bytes, true, "as expected");
}

static void never_runs(evutil_socket_t fd UNUSED, short what UNUSED, void *data UNUSED)
{
}

TEST(tries_that_start_together_spread_over_the_interval)
{
	enum { INTERVAL = 3600000, SLICES = 10, TRIES = 10000 };
	struct event_base *base = event_base_new();
	struct schedule schedule = {.timer = evtimer_new(base, never_runs, NULL)};
	uint32_t counts[SLICES] = {0};

	for (int i = 0; i < TRIES; i++) {
		schedule_start(&schedule, INTERVAL, 0);
		schedule_next(&schedule);

		uint64_t second = schedule.due;

		schedule_next(&schedule);
		assert_int_equal(schedule.due - second, INTERVAL);
		counts[second % INTERVAL * SLICES / INTERVAL]++;
	}
	/* Ten standard deviations. */
	for (int i = 0; i < SLICES; i++)
		assert_in_range(counts[i], 700, 1300);
	event_free(schedule.timer);
	event_base_free(base);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_of_another_type_are_refused),
		cmocka_unit_test(text_that_would_break_a_request_is_refused),
		cmocka_unit_test(limits_are_reached_and_named),
		cmocka_unit_test(http_answers),
		cmocka_unit_test(plain_answers),
		cmocka_unit_test(tries_that_start_together_spread_over_the_interval),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
