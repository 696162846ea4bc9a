/* One try: connect, send and listen, under one deadline and without ever blocking. */
#pragma once
#include <event2/event.h>
#include <openssl/types.h>

#include "base/label.h"

enum { MAX_ANSWER = 64 << 10, FINDING_BYTES = 128 };

enum ending {
	ENDED_WELL,	 /* all was sent, and the listener has heard enough */
	ENDED_UNREACHED, /* no answer at all, or a refusal */
	ENDED_BADLY,
	ENDED_LOCALLY, /* this machine's trouble, which says nothing about the backend */
};

struct request {
	const struct label *address;
	uint16_t port;
	uint8_t protocol;
	uint32_t timeout;
	SSL *tls; /* or NULL; the exchange takes it */
	const char *bytes;
	size_t size;

	/* If set, it is told the local port before the first packet and after the last. */
	void (*steer)(void *context, uint8_t protocol, uint16_t local_port, bool on);
	/* If set, it gets each piece, and returns true once it has enough. None follows `last`. */
	bool (*hear)(void *context, const char *bytes, size_t size, bool last);
	/* Runs once, from the event loop, with the socket closed. `finding` says what failed. */
	void (*ended)(void *context, enum ending ending, const char *finding);
	void *context;
};

struct exchange {
	struct request request;
	struct event *ready, *deadline;
	enum { STAGE_IDLE, STAGE_CONNECT, STAGE_HANDSHAKE, STAGE_SEND, STAGE_RECEIVE } stage;
	int fd, early_error;
	uint16_t steered_port;
	char *outgoing;
	size_t sent, received;
};

/* False if memory ran out. It must be cleared either way. */
bool exchange_init(struct exchange *exchange, struct event_base *base);
void exchange_clear(struct exchange *exchange);

/* Copies the request's bytes. */
void exchange_start(struct exchange *exchange, const struct request *request);

/* Without a call of `ended`. Harmless when idle. */
void exchange_cancel(struct exchange *exchange);
