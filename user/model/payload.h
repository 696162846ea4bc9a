/* The bytes that `send` and `expect` stand for: the text itself, or hex digits after "hex:". */
#pragma once
#include "base/base.h"

/* Enough for a QUIC Initial, and small enough for one tunnelled datagram. */
enum { MAX_PAYLOAD = 1200 };

struct payload {
	size_t size;
	char bytes[MAX_PAYLOAD];
};

/* NULL, or why the text is wrong. No text makes an empty payload. */
const char *payload_parse(const char *text, struct payload *payload);
