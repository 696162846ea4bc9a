/* Checks that send some bytes and look for others in the answer. */
#include "check/exchange.h"

static void tcp_connected(struct exchange *exchange)
{
	exchange_send_payload(exchange);
	if (exchange->check->expect)
		return;
	if (exchange->send_error)
		exchange_finish(exchange, RESULT_FAILED, "%s", strerror(exchange->send_error));
	else
		exchange_finish(exchange, RESULT_PASSED, "connected");
}

static void received(struct exchange *exchange, size_t fresh, bool last)
{
	if (!exchange->check->expect)
		exchange_finish(exchange, RESULT_PASSED, "answered");
	else if (exchange_matches(exchange, 0, fresh))
		exchange_finish(exchange, RESULT_PASSED, "answered as expected");
	else if (last && (exchange->size || exchange->protocol == IPPROTO_UDP))
		exchange_reject(exchange, "the answer lacks the expected text");
}

const struct check_driver tcp_driver = {.connected = tcp_connected, .received = received};
const struct check_driver udp_driver = {.connected = exchange_send_payload, .received = received};
