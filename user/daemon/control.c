/* Serves the control socket. No client can hold the event loop up. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <grp.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/file.h"
#include "daemon/commands.h"

/* Over a limit the oldest client goes, so that idle ones can never lock a new one out. */
enum {
	CLIENT_SECONDS = 30,
	BACKLOG = 128,
	MAX_CLIENTS = 256,
	MAX_BUFFERED = 4 * MAX_REQUEST_BYTES
};

struct client {
	struct control *control;
	struct bufferevent *stream;
	struct evbuffer *request; /* so far; what comes next is searched for the newline alone */
	json_t *command;
	struct job job;
	bool running, stops_daemon;
	LIST_ENTRY(client) all;
};

struct control {
	struct daemon *daemon;
	struct evconnlistener *listener;
	LIST_HEAD(, client) clients;
};

DEFINE_CLEANUP(struct evbuffer, evbuffer_free)

static void client_free(struct client *client)
{
	worker_cancel(client->control->daemon->worker, &client->job);
	json_decref(client->command);
	LIST_REMOVE(client, all);
	bufferevent_free(client->stream);
	evbuffer_free(client->request);
	free(client);
}

static void on_written(struct bufferevent *stream UNUSED, void *data)
{
	struct client *client = data;

	/* The client of `detach` sees its socket close only when the daemon has let go of all. */
	if (client->stops_daemon)
		event_base_loopbreak(client->control->daemon->base);
	else
		client_free(client);
}

static void on_trouble(struct bufferevent *stream, short what UNUSED, void *data)
{
	on_written(stream, data);
}

static void make_room(struct control *control, const struct client *spared)
{
	size_t count = 0, bytes = 0;

	for (struct client *client = LIST_FIRST(&control->clients), *next; client; client = next) {
		size_t own = evbuffer_get_length(client->request) +
			     evbuffer_get_length(bufferevent_get_output(client->stream));

		next = LIST_NEXT(client, all);
		bytes += own;
		if ((++count > MAX_CLIENTS || (own && bytes > MAX_BUFFERED)) && client != spared &&
		    !client->running && !client->stops_daemon)
			client_free(client);
	}
}

static json_t *read_request(struct evbuffer *input, size_t length, struct report *report)
{
	json_error_t problem;

	if (length > MAX_REQUEST_BYTES) {
		report_add(report, NOWHERE, "the request is over the limit of %d bytes",
			   MAX_REQUEST_BYTES);
		return NULL;
	}

	const char *text = (const char *)evbuffer_pullup(input, (ssize_t)length + 1);
	json_auto_t *request = text ? daemon_parse(text, length, &problem) : NULL;

	if (text ? daemon_check_memory(report) : out_of_memory(report))
		return NULL;
	if (!request)
		report_add(report, NOWHERE, "the request is not JSON: %s", problem.text);
	return json_incref(request);
}

/* No answer is better than a result that lacks a part. */
static char *reply_text(const json_t *reply)
{
	if (json_object_get(reply, "errors"))
		daemon_begin_change();

	CLEANUP(free) char *text = json_dumps(reply, JSON_COMPACT);

	return daemon_fell_short() ? NULL : TAKE(text);
}

static void send_reply(struct client *client, const json_t *reply)
{
	struct bufferevent *stream = client->stream;
	CLEANUP(free) char *text = reply_text(reply);

	/* A stream that was made short of memory does not start writing by itself. */
	if (!text || bufferevent_write(stream, text, strlen(text)) ||
	    bufferevent_write(stream, "\n", 1) || bufferevent_enable(stream, EV_WRITE))
		on_written(stream, client);
}

static void answer(void *context)
{
	struct client *client = context;
	struct daemon *daemon = client->control->daemon;
	bool was_detached = daemon->detached;

	client->running = true;

	json_auto_t *reply = command_run(daemon, client->command);

	client->running = false;
	client->stops_daemon = daemon->detached && !was_detached;
	send_reply(client, reply);
}

static void on_readable(struct bufferevent *stream, void *data)
{
	struct client *client = data;
	struct daemon *daemon = client->control->daemon;
	struct evbuffer *input = bufferevent_get_input(stream);
	ssize_t end = evbuffer_search(input, "\n", 1, NULL).pos;
	size_t length = evbuffer_get_length(client->request) +
			(end < 0 ? evbuffer_get_length(input) : (size_t)end);

	evbuffer_add_buffer(client->request, input);
	make_room(client->control, client);
	if (end < 0 && length <= MAX_REQUEST_BYTES)
		return;
	bufferevent_disable(stream, EV_READ);

	REPORT(report);

	client->command = read_request(client->request, length, &report);
	client->job = (struct job){.run = answer, .context = client};
	evbuffer_drain(client->request, SIZE_MAX);
	if (!client->command) {
		json_auto_t *reply = json_pack("{so}", "errors", report_json(&report));

		send_reply(client, reply);
	} else if (command_queues(client->command)) {
		worker_submit(daemon->worker, &client->job);
	} else {
		answer(client);
	}
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd,
		      struct sockaddr *address UNUSED, int length UNUSED, void *data)
{
	const struct timeval patience = {CLIENT_SECONDS, 0};
	CLEANUP(free) struct client *new = calloc(1, sizeof(*new));
	CLEANUP(evbuffer_free) struct evbuffer *request = evbuffer_new();
	struct control *control = data;
	struct bufferevent *stream =
		new &&request ? bufferevent_socket_new(evconnlistener_get_base(listener), fd,
						       BEV_OPT_CLOSE_ON_FREE)
			      : NULL;

	if (!stream) {
		close(fd);
		return;
	}

	struct client *client = TAKE(new);

	*client = (struct client){.control = control, .stream = stream, .request = TAKE(request)};
	LIST_INSERT_HEAD(&control->clients, client, all);
	bufferevent_setcb(client->stream, on_readable, on_written, on_trouble, client);
	bufferevent_set_timeouts(client->stream, &patience, &patience);
	if (bufferevent_enable(client->stream, EV_READ))
		client_free(client);
	else
		make_room(control, client);
}

static int clear_path(const struct sockaddr_un *address, struct report *report)
{
	CLEANUP(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	const char *path = address->sun_path;
	struct sockaddr_un copy = *address;
	struct stat status;

	if (lstat(path, &status))
		return directory_make(dirname(copy.sun_path), 0755, report);
	if (!S_ISSOCK(status.st_mode))
		return refuse(report, "%s exists and is not a socket", path);
	if (!connect(fd, (const struct sockaddr *)address, sizeof(*address)) || errno == EAGAIN)
		return refuse(report, "a running shardlbd listens on %s", path);
	return unlink(path) ? fail(report, -errno, "cannot remove the old socket %s", path) : 0;
}

int control_open(struct daemon *daemon, struct report *report)
{
	const char *path = daemon->settings.socket, *name = daemon->settings.group;
	const struct group *group = name ? getgrnam(name) : NULL;
	struct sockaddr_un address;

	if (name && !group)
		return refuse(report, "there is no group \"%s\"", name);
	if (control_address(path, &address, report) || clear_path(&address, report))
		return -EINVAL;
	daemon->control = calloc(1, sizeof(*daemon->control));
	if (!daemon->control)
		return out_of_memory(report);
	daemon->control->daemon = daemon;

	/* Closed to others from its first moment. */
	mode_t mask = umask(0177);

	daemon->control->listener =
		evconnlistener_new_bind(daemon->base, on_accept, daemon->control,
					LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, BACKLOG,
					(struct sockaddr *)&address, sizeof(address));
	umask(mask);
	if (!daemon->control->listener ||
	    (group && (chown(path, -1, group->gr_gid) || chmod(path, 0660))))
		return fail(report, -errno, "cannot listen on %s", path);
	return 0;
}

void control_close(struct control *control)
{
	if (!control)
		return;
	if (control->listener) {
		unlink(control->daemon->settings.socket);
		evconnlistener_free(control->listener);
	}
	for (struct client *client = LIST_FIRST(&control->clients), *next; client; client = next) {
		next = LIST_NEXT(client, all);
		client_free(client);
	}
	free(control);
}
