#include "io/http.h"

#include "base/base.h"
#include "base/clock.h"

struct http_client {
	CURLM *multi;
	struct event *timer;
};

CURL *http_request_new(char *error, curl_write_callback on_body, void *context)
{
	CURL *handle = must(curl_easy_init());

	curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(handle, CURLOPT_PROXY, "");
	curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	/* Without this, cancelling a request waits for its name lookup to end. */
	curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
	curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, error);
	curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(handle, CURLOPT_WRITEDATA, context);
	return handle;
}

/* A timer's descriptor is -1, which is also CURL_SOCKET_TIMEOUT. */
static void on_event(evutil_socket_t fd, short what, void *data)
{
	struct http_client *client = data;
	int ready =
		(what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0);
	int count;

	curl_multi_socket_action(client->multi, fd, ready, &count);
	for (const CURLMsg *message; (message = curl_multi_info_read(client->multi, &count));) {
		struct http_request *request;

		curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &request);
		request->done(request, message->data.result);
	}
}

static int watch_socket(CURL *handle UNUSED, curl_socket_t fd, int wanted, void *data, void *old)
{
	struct http_client *client = data;
	int what = (wanted & CURL_POLL_IN ? EV_READ : 0) | (wanted & CURL_POLL_OUT ? EV_WRITE : 0);
	struct event *event = NULL;

	if (old)
		event_free(old);
	if (what) {
		event = must(event_new(event_get_base(client->timer), fd,
				       (short)(what | EV_PERSIST), on_event, client));
		event_add(event, NULL);
	}
	curl_multi_assign(client->multi, fd, event);
	return 0;
}

static int set_timer(CURLM *multi UNUSED, long milliseconds, void *data)
{
	struct http_client *client = data;

	if (milliseconds < 0)
		return event_del(client->timer);
	return event_add(client->timer, TIMEVAL(milliseconds));
}

struct http_client *http_client_new(struct event_base *base)
{
	struct http_client *client = NEW(struct http_client, 1);

	client->multi = must(curl_multi_init());
	client->timer = must(evtimer_new(base, on_event, client));
	curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
	curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
	curl_multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, set_timer);
	curl_multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
	return client;
}

void http_start(struct http_client *client, struct http_request *request)
{
	curl_easy_setopt(request->handle, CURLOPT_PRIVATE, request);
	curl_multi_add_handle(client->multi, request->handle);
}

void http_cancel(struct http_client *client, struct http_request *request)
{
	curl_multi_remove_handle(client->multi, request->handle);
	curl_easy_cleanup(TAKE(request->handle));
}
