/* Serves /metrics. No client can hold the event loop up, or take more than its share of it. */
#include "daemon/metrics.h"

#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netinet/in.h>

#include "base/clock.h"
#include "model/listen.h"

enum {
	CLIENT_SECONDS = 30,
	BACKLOG = 128,
	MAX_HEADER_BYTES = 8192,
	MAX_UNREAD_BYTES = 4 * MAX_HEADER_BYTES,
	/* Each may hold a page of its own, so large pages allow fewer. */
	MAX_CLIENTS = 64,
	MAX_HELD_BYTES = 256 << 20,
	/* A page is served again for this many times as long as it took to write. */
	PAGE_REUSE = 20,
};

/* libevent closes connections without telling. The cookie tells the socket from a later one. */
struct scraper {
	int fd;
	uint64_t cookie;
};

struct server {
	struct daemon *daemon;
	struct label address;
	struct evhttp *http;
	struct evconnlistener *listener; /* http's */
	struct event *admit;
	struct bufferevent *newcomer;
	struct scraper clients[MAX_CLIENTS]; /* the oldest first */
	uint32_t client_count;
};

struct metrics {
	struct server *server, *next;
	struct evbuffer *page;
	uint64_t page_until, generation;
	struct readings readings;
};

DEFINE_CLEANUP(struct evbuffer, evbuffer_free)

static struct evbuffer *current_page(struct daemon *daemon)
{
	struct metrics *metrics = daemon->metrics;
	uint64_t start = now_milliseconds();

	if (start < metrics->page_until)
		return metrics->page;

	CLEANUP(evbuffer_free) struct evbuffer *page = evbuffer_new();

	if (!page || !metrics_write(daemon, &metrics->readings, page))
		return NULL;
	evbuffer_free_at(&metrics->page);
	metrics->page = TAKE(page);
	metrics->page_until = start + (now_milliseconds() - start) * (1 + PAGE_REUSE);
	return metrics->page;
}

static void on_scrape(struct evhttp_request *request, void *data)
{
	struct daemon *daemon = data;
	struct evbuffer *page = daemon->detached ? NULL : current_page(daemon);

	if (!page ||
	    evbuffer_add_buffer_reference(evhttp_request_get_output_buffer(request), page)) {
		evhttp_send_error(request, HTTP_SERVUNAVAIL, NULL);
		return;
	}
	evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

static void on_other_path(struct evhttp_request *request, void *data UNUSED)
{
	evhttp_send_error(request, HTTP_NOTFOUND, "Not Found: try /metrics");
}

/* libevent goes on reading while it answers, and keeps all that it reads. */
static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *info, void *stream)
{
	if (info->n_added && evbuffer_get_length(input) > MAX_UNREAD_BYTES)
		shutdown(bufferevent_getfd(stream), SHUT_RDWR);
}

static uint64_t cookie_of(int fd)
{
	uint64_t cookie = 0;

	getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){sizeof(cookie)});
	return cookie;
}

/* The oldest go, so that idle clients can never lock a new one out. libevent sees them end. */
static void make_room(struct server *server)
{
	const struct evbuffer *page = server->daemon->metrics->page;
	size_t most = MIN(MAX_CLIENTS, 1 + MAX_HELD_BYTES / (page ? evbuffer_get_length(page) : 1));
	uint32_t open = 0, evicted = 0;

	for (uint32_t i = 0; i < server->client_count; i++)
		if (cookie_of(server->clients[i].fd) == server->clients[i].cookie)
			server->clients[open++] = server->clients[i];
	while (open - evicted >= most)
		shutdown(server->clients[evicted++].fd, SHUT_RDWR);
	server->client_count = open - evicted;
	memmove(server->clients, server->clients + evicted,
		server->client_count * sizeof(struct scraper));
}

static void on_admit(evutil_socket_t unused UNUSED, short what UNUSED, void *data)
{
	struct server *server = data;
	int fd = server->newcomer ? bufferevent_getfd(server->newcomer) : -1;

	if (cookie_of(fd)) {
		make_room(server);
		server->clients[server->client_count++] = (struct scraper){fd, cookie_of(fd)};
	}
	if (server->newcomer)
		bufferevent_decref(TAKE(server->newcomer));
	evconnlistener_enable(server->listener);
}

/*
 * The stream gets its socket only after this returns, hence on_admit(). The listener pauses until
 * then, or it would accept for as long as clients keep coming.
 */
static struct bufferevent *on_connect(struct event_base *base, void *data)
{
	struct server *server = data;
	struct bufferevent *stream = bufferevent_socket_new(base, -1, 0);

	evconnlistener_disable(server->listener);
	event_active(server->admit, 0, 0);
	if (stream) {
		evbuffer_add_cb(bufferevent_get_input(stream), on_input, stream);
		bufferevent_incref(stream);
		server->newcomer = stream;
	}
	return stream;
}

static void server_free(struct server *server)
{
	if (!server)
		return;
	if (server->http)
		evhttp_free(server->http);
	if (server->newcomer)
		bufferevent_decref(server->newcomer);
	if (server->admit)
		event_free(server->admit);
	free(server);
}

DEFINE_CLEANUP(struct server, server_free)

static void share_port(int fd, int on)
{
	setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof(on));
}

/* The old server may have the same port on an overlapping address, so both share it briefly. */
static int bind_beside(int fd, const struct label *endpoint, const struct server *old)
{
	bool shares = old && endpoint_port(&old->address) == endpoint_port(endpoint);
	const int both[] = {fd, shares ? evconnlistener_get_fd(old->listener) : -1};
	struct label address = endpoint_address(endpoint);
	struct sockaddr_storage name;
	socklen_t length = address_socket(&address, endpoint_port(endpoint), &name);

	evutil_make_listen_socket_reuseable(fd);
	if (label_is_ipv6(endpoint))
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
	for (int i = 0; shares && i < 2; i++)
		share_port(both[i], true);

	int error = bind(fd, (struct sockaddr *)&name, length) || listen(fd, BACKLOG) ? -errno : 0;

	for (int i = 0; shares && i < 2; i++)
		share_port(both[i], false);
	return error;
}

static int listen_on(const struct located *address, const struct server *old, struct report *report)
{
	int fd = socket(label_family(&address->label), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
			0);
	int error = fd < 0 ? -errno : bind_beside(fd, &address->label, old);

	if (!error)
		return fd;
	close_at(&fd);
	return refuse_at(
		report, address->place, "metrics: cannot listen on %s: %s",
		listen_text(&address->label),
		error == -EADDRINUSE	  ? "the port is in use; `ss -ltnp` shows by whom"
		: error == -EADDRNOTAVAIL ? "this machine has no such address"
		: error == -EACCES
			? "a port under 1024 can be taken only as the daemon starts, so restart it"
			: strerror(-error));
}

static int server_open(struct daemon *daemon, const struct located *address, struct server **out,
		       struct report *report)
{
	CLEANUP(server_free) struct server *server = calloc(1, sizeof(*server));

	if (!server)
		return out_of_memory(report);
	server->daemon = daemon;
	server->address = address->label;
	server->http = evhttp_new(daemon->base);
	server->admit = event_new(daemon->base, -1, 0, on_admit, server);
	if (!server->http || !server->admit ||
	    evhttp_set_cb(server->http, "/metrics", on_scrape, daemon))
		return out_of_memory(report);
	evhttp_set_gencb(server->http, on_other_path, NULL);
	evhttp_set_bevcb(server->http, on_connect, server);
	evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET);
	evhttp_set_default_content_type(server->http, "text/plain; version=0.0.4; charset=utf-8");
	evhttp_set_max_headers_size(server->http, MAX_HEADER_BYTES);
	evhttp_set_max_body_size(server->http, 0);
	evhttp_set_timeout(server->http, CLIENT_SECONDS);

	int fd = listen_on(address, daemon->metrics->server, report);

	if (fd < 0)
		return fd;

	struct evhttp_bound_socket *bound = evhttp_accept_socket_with_handle(server->http, fd);

	if (!bound) {
		close(fd);
		return out_of_memory(report);
	}
	server->listener = evhttp_bound_socket_get_listener(bound);
	*out = TAKE(server);
	return 0;
}

static bool serves(const struct server *server, const struct model *model)
{
	return server && model && label_equal(&server->address, &model->metrics.label);
}

int metrics_prepare(struct daemon *daemon, const struct model *model, struct report *report)
{
	if (!model->metrics.label.kind)
		return 0;
	daemon->metrics = daemon->metrics ?: calloc(1, sizeof(*daemon->metrics));
	if (!daemon->metrics)
		return out_of_memory(report);
	if (serves(daemon->metrics->server, model) || serves(daemon->metrics->next, model))
		return 0;
	return server_open(daemon, &model->metrics, &daemon->metrics->next, report);
}

void metrics_settle(struct daemon *daemon)
{
	const struct model *model = daemon->placement ? daemon_model(daemon) : NULL;
	struct metrics *metrics = daemon->metrics;

	if (!metrics)
		return;
	if (!serves(metrics->server, model)) {
		server_free(TAKE(metrics->server));
		metrics->server = serves(metrics->next, model) ? TAKE(metrics->next) : NULL;
	}
	server_free(TAKE(metrics->next));
	if (!metrics->server) {
		evbuffer_free_at(&metrics->page);
		free(TAKE(daemon->metrics));
	} else if (metrics->generation != dataplane_generation(daemon->dataplane)) {
		metrics->generation = dataplane_generation(daemon->dataplane);
		readings_restart(&metrics->readings, daemon);
	}
}
