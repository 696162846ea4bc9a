#include "check/answer.h"

#include <ctype.h>
#include <http_parser.h>
#include <stdarg.h>

#include "check/exchange.h"
#include "model/payload.h"

enum { EXCERPT_BYTES = 32 };

struct answer {
	const struct check *check;
	bool judged, passed;
	char finding[FINDING_BYTES];

	http_parser http;
	bool in_body; /* of the final response, whose status is good */
	struct payload expected;
	char window[2 * MAX_PAYLOAD]; /* the latest bytes, so that a match can span pieces */
	size_t filled;
	char excerpt[EXCERPT_BYTES + 1]; /* the first bytes, made printable */
};

/* Returns what stops the HTTP parser. */
static PRINTF(3) int judge(struct answer *answer, bool passed, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(answer->finding, sizeof(answer->finding), format, arguments);
	va_end(arguments);
	answer->judged = true;
	answer->passed = passed;
	return -1;
}

static void keep_excerpt(struct answer *answer, const char *bytes, size_t size)
{
	for (size_t at = strlen(answer->excerpt); at < EXCERPT_BYTES && size; at++, bytes++, size--)
		answer->excerpt[at] = isascii(*bytes) && isprint(*bytes) ? *bytes : '.';
}

static bool finds_expected(struct answer *answer, const char *bytes, size_t size)
{
	const struct payload *expected = &answer->expected;

	while (size) {
		size_t kept = MIN(answer->filled, expected->size - 1);
		size_t taken = MIN(size, sizeof(answer->window) - kept);

		memmove(answer->window, answer->window + answer->filled - kept, kept);
		memcpy(answer->window + kept, bytes, taken);
		answer->filled = kept + taken;
		if (memmem(answer->window, answer->filled, expected->bytes, expected->size))
			return true;
		bytes += taken;
		size -= taken;
	}
	return false;
}

static bool status_is_good(const struct check *check, uint32_t status)
{
	for_each(range, check->status)
		if (status >= range->first && status <= range->last)
			return true;
	return !check->status.count && status >= 200 && status <= 399;
}

static int on_headers(http_parser *http)
{
	struct answer *answer = http->data;
	uint32_t status = http->status_code;
	bool good = status_is_good(answer->check, status);

	/* An interim response, such as Early Hints, has no body, and the real one follows. */
	if (!good && status / 100 == 1 && status != HTTP_STATUS_SWITCHING_PROTOCOLS)
		return 1;
	if (!good || !answer->expected.size)
		return judge(answer, good, "status %u", status);
	answer->in_body = true;
	return 0;
}

static int on_body(http_parser *http, const char *bytes, size_t size)
{
	struct answer *answer = http->data;

	if (!finds_expected(answer, bytes, size))
		return 0;
	return judge(answer, true, "status %u, with the expected text", http->status_code);
}

static int on_complete(http_parser *http)
{
	struct answer *answer = http->data;

	if (!answer->in_body)
		return 0;
	return judge(answer, false, "status %u, but the body lacks the expected text",
		     http->status_code);
}

static void add_http(struct answer *answer, const char *bytes, size_t size, bool last)
{
	static const http_parser_settings callbacks = {
		.on_headers_complete = on_headers,
		.on_body = on_body,
		.on_message_complete = on_complete,
	};

	http_parser_execute(&answer->http, &callbacks, bytes, size);
	if (answer->judged)
		return;
	if (last)
		judge(answer, false, "the connection was closed in the middle of the answer");
	else if (answer->http.http_errno && !answer->http.status_code)
		judge(answer, false, "the answer is not HTTP: \"%s\"", answer->excerpt);
	else if (answer->http.http_errno)
		judge(answer, false, "the answer is malformed: %s",
		      http_errno_description(answer->http.http_errno));
}

static void add_plain(struct answer *answer, const char *bytes, size_t size, bool last)
{
	if (!answer->expected.size)
		judge(answer, true, "answered");
	else if (finds_expected(answer, bytes, size))
		judge(answer, true, "answered as expected");
	else if (last)
		judge(answer, false, "the answer lacks the expected text: \"%s\"", answer->excerpt);
}

bool answer_add(struct answer *answer, const char *bytes, size_t size, bool last)
{
	uint32_t type = answer->check->type;

	keep_excerpt(answer, bytes, size);
	if (last && !answer->excerpt[0] && type != CHECK_UDP)
		judge(answer, false, "the connection was closed without an answer");
	else if (type == CHECK_HTTP || type == CHECK_HTTPS)
		add_http(answer, bytes, size, last);
	else
		add_plain(answer, bytes, size, last);
	return answer->judged;
}

struct answer *answer_new(const struct check *check)
{
	struct answer *answer = calloc(1, sizeof(*answer));

	if (!answer)
		return NULL;
	answer->check = check;
	payload_parse(check->expect, &answer->expected);
	http_parser_init(&answer->http, HTTP_RESPONSE);
	answer->http.data = answer;
	return answer;
}

bool answer_passed(const struct answer *answer)
{
	return answer->passed;
}

const char *answer_finding(const struct answer *answer)
{
	return answer->finding;
}
