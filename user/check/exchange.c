#include "check/exchange.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/quantity.h"
#include "check/schedule.h"
#include "check/tls.h"

enum {
	STEERED_SEGMENT = 1200,	   /* leaves room for a tunnel's header */
	TLS_RECORD = 16 << 10,	   /* reading whole records leaves nothing unseen inside OpenSSL */
	TLS_ALLOWANCE = 128 << 10, /* for the handshake and the framing */
};

static void on_ready(evutil_socket_t fd, short what, void *data);

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static bool is_stream(const struct exchange *exchange)
{
	return exchange->request.protocol == IPPROTO_TCP;
}

void exchange_cancel(struct exchange *exchange)
{
	struct request *request = &exchange->request;

	if (exchange->stage == STAGE_IDLE)
		return;
	exchange->stage = STAGE_IDLE;
	event_del(exchange->ready);
	event_del(exchange->deadline);
	SSL_free(TAKE(request->tls));
	free(TAKE(exchange->outgoing));
	if (exchange->fd < 0)
		return;
	/* A reset leaves no TIME_WAIT, and nothing to send once the steering has ended. */
	setsockopt(exchange->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
		   sizeof(struct linger));
	close(exchange->fd);
	if (exchange->steered_port)
		request->steer(request->context, request->protocol, exchange->steered_port, false);
}

static void end(struct exchange *exchange, enum ending ending, const char *finding)
{
	exchange_cancel(exchange);
	exchange->request.ended(exchange->request.context, ending, finding);
}

static enum ending failure(const struct exchange *exchange)
{
	return exchange->stage == STAGE_CONNECT || !is_stream(exchange) ? ENDED_UNREACHED
									: ENDED_BADLY;
}

static void end_with_error(struct exchange *exchange, int error)
{
	bool local = exchange->fd < 0 || error == EADDRNOTAVAIL || error == EADDRINUSE ||
		     error == ENOBUFS || error == ENOMEM || error == EAGAIN;

	end(exchange, local ? ENDED_LOCALLY : failure(exchange), strerror(error));
}

static void await(struct exchange *exchange, short what)
{
	event_assign(exchange->ready, event_get_base(exchange->deadline), exchange->fd, what,
		     on_ready, exchange);
	if (event_add(exchange->ready, NULL))
		end_with_error(exchange, ENOMEM);
}

/* After a call that got nowhere: waits until it is worth repeating, or gives up. */
static void stall(struct exchange *exchange, int result, short what)
{
	SSL *tls = exchange->request.tls;
	int error = tls ? SSL_get_error(tls, result) : errno;
	char finding[FINDING_BYTES];

	if (!tls && error == EAGAIN) {
		await(exchange, what);
	} else if (!tls) {
		end_with_error(exchange, error);
	} else if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) {
		await(exchange, error == SSL_ERROR_WANT_READ ? EV_READ : EV_WRITE);
	} else {
		tls_explain(tls, finding, sizeof(finding));
		end(exchange, ENDED_BADLY, finding);
	}
}

/* One piece for each turn of the event loop, so that a flood delays nobody. */
static void receive(struct exchange *exchange)
{
	const struct request *request = &exchange->request;
	char piece[MAX_ANSWER];
	size_t room = is_stream(exchange) ? MIN(TLS_RECORD, MAX_ANSWER - exchange->received)
					  : sizeof(piece);
	int size = request->tls ? SSL_read(request->tls, piece, (int)room)
				: (int)recv(exchange->fd, piece, room, 0);

	if (size < 0 ||
	    (!size && request->tls && SSL_get_error(request->tls, 0) != SSL_ERROR_ZERO_RETURN)) {
		stall(exchange, size, EV_READ);
		return;
	}

	bool last = !size || !is_stream(exchange);

	exchange->received += size;
	if (request->hear(request->context, piece, size, last) || last)
		end(exchange, ENDED_WELL, NULL);
	else if (exchange->received == MAX_ANSWER)
		end(exchange, ENDED_BADLY, "the answer is longer than the limit of 64 KiB");
	else
		await(exchange, EV_READ);
}

/* A server may answer and hang up without reading, and what it said can still be read. */
static bool has_hung_up(int error)
{
	return error == ECONNRESET || error == EPIPE;
}

static void transmit(struct exchange *exchange)
{
	const struct request *request = &exchange->request;

	while (exchange->sent < request->size) {
		const char *rest = exchange->outgoing + exchange->sent;
		size_t left = request->size - exchange->sent;
		int size = request->tls ? SSL_write(request->tls, rest, (int)left)
					: (int)send(exchange->fd, rest, left, MSG_NOSIGNAL);

		if (size < 0 && !request->tls && request->hear && has_hung_up(errno))
			break;
		if (size <= 0) {
			stall(exchange, size, EV_WRITE);
			return;
		}
		exchange->sent += size;
	}
	exchange->stage = STAGE_RECEIVE;
	if (request->hear)
		await(exchange, EV_READ);
	else
		end(exchange, ENDED_WELL, NULL);
}

static void shake_hands(struct exchange *exchange)
{
	int result = exchange->request.tls ? SSL_do_handshake(exchange->request.tls) : 1;

	if (result != 1) {
		stall(exchange, result, EV_READ);
		return;
	}
	exchange->stage = STAGE_SEND;
	transmit(exchange);
}

static void finish_connecting(struct exchange *exchange)
{
	int error = 0;

	getsockopt(exchange->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
	if (error && !has_hung_up(error)) {
		end_with_error(exchange, error);
		return;
	}
	exchange->stage = STAGE_HANDSHAKE;
	shake_hands(exchange);
}

static void on_ready(evutil_socket_t fd UNUSED, short what UNUSED, void *data)
{
	static void (*const steps[])(struct exchange *) = {
		[STAGE_CONNECT] = finish_connecting,
		[STAGE_HANDSHAKE] = shake_hands,
		[STAGE_SEND] = transmit,
		[STAGE_RECEIVE] = receive,
	};
	struct exchange *exchange = data;

	/* OpenSSL tells its failures apart by what is left in these two. */
	if (exchange->request.tls)
		ERR_clear_error();
	errno = 0;
	steps[exchange->stage](exchange);
}

static void on_deadline(evutil_socket_t fd UNUSED, short what UNUSED, void *data)
{
	struct exchange *exchange = data;
	char finding[FINDING_BYTES];

	if (exchange->early_error) {
		end_with_error(exchange, exchange->early_error);
		return;
	}
	snprintf(finding, sizeof(finding), "%s in %s",
		 failure(exchange) == ENDED_UNREACHED ? "no answer"
		 : exchange->stage == STAGE_HANDSHAKE ? "connected, but no TLS handshake"
		 : exchange->received		      ? "the answer was not complete"
						      : "connected, but no answer",
		 duration_text(exchange->request.timeout));
	end(exchange, failure(exchange), finding);
}

static int steer(struct exchange *exchange)
{
	const struct request *request = &exchange->request;
	/* The port is at the same offset in both families. */
	struct sockaddr_in6 local = {.sin6_family = label_family(request->address)};
	socklen_t length = sizeof(local);
	int fd = exchange->fd;

	/* Steering goes by port alone, so the port must be ours in both families. */
	if ((label_is_ipv6(request->address) && set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) ||
	    (is_stream(exchange) && set_option(fd, IPPROTO_TCP, TCP_MAXSEG, STEERED_SEGMENT)) ||
	    bind(fd, (struct sockaddr *)&local, length) ||
	    getsockname(fd, (struct sockaddr *)&local, &length))
		return errno;
	exchange->steered_port = ntohs(local.sin6_port);
	request->steer(request->context, request->protocol, exchange->steered_port, true);
	return 0;
}

/* Zero or a positive errno. */
static int dial(struct exchange *exchange)
{
	const struct request *request = &exchange->request;
	struct sockaddr_storage peer;
	socklen_t length = address_socket(request->address, request->port, &peer);
	int type = is_stream(exchange) ? SOCK_STREAM : SOCK_DGRAM;

	exchange->fd = socket(peer.ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (exchange->fd < 0)
		return errno;
	if (request->size) {
		exchange->outgoing = malloc(request->size);
		if (!exchange->outgoing)
			return ENOMEM;
		memcpy(exchange->outgoing, request->bytes, request->size);
	}
	if (request->tls) {
		if (!tls_attach(request->tls, exchange->fd, MAX_ANSWER + TLS_ALLOWANCE))
			return ENOMEM;
		/* The request follows the handshake's last message at once. */
		set_option(exchange->fd, IPPROTO_TCP, TCP_NODELAY, 1);
	}

	int error = request->steer ? steer(exchange) : 0;

	if (error)
		return error;
	if (connect(exchange->fd, (struct sockaddr *)&peer, length) && errno != EINPROGRESS)
		return errno;
	event_assign(exchange->ready, event_get_base(exchange->deadline), exchange->fd, EV_WRITE,
		     on_ready, exchange);
	return event_add(exchange->ready, NULL) ? ENOMEM : 0;
}

void exchange_start(struct exchange *exchange, const struct request *request)
{
	exchange_cancel(exchange);
	*exchange = (struct exchange){
		.request = *request,
		.ready = exchange->ready,
		.deadline = exchange->deadline,
		.stage = STAGE_CONNECT,
	};
	exchange->early_error = dial(exchange);
	timer_start(exchange->deadline, exchange->early_error ? 0 : request->timeout);
}

bool exchange_init(struct exchange *exchange, struct event_base *base)
{
	*exchange = (struct exchange){
		.ready = evtimer_new(base, on_ready, exchange),
		.deadline = evtimer_new(base, on_deadline, exchange),
	};
	return exchange->ready && exchange->deadline;
}

void exchange_clear(struct exchange *exchange)
{
	exchange_cancel(exchange);
	if (exchange->ready)
		event_free(exchange->ready);
	if (exchange->deadline)
		event_free(exchange->deadline);
}
