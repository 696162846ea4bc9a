/* The one HTTP client: libcurl, set up alike for all its users and driven by the event loop. */
#pragma once
#include <curl/curl.h>
#include <event2/event.h>

/* A handle for HTTP/1.1 that uses no proxy and no signals. `error` has CURL_ERROR_SIZE bytes. */
CURL *http_request_new(char *error, curl_write_callback on_body, void *context);

/* Runs requests on an event loop, and belongs to that loop's thread. */
struct http_client;

struct http_client *http_client_new(struct event_base *base);

struct http_request {
	CURL *handle;
	void (*done)(struct http_request *request, CURLcode result); /* runs from the loop */
};

/* The request is borrowed until http_cancel(), which must also follow `done`. */
void http_start(struct http_client *client, struct http_request *request);
/* Frees the handle. It must not be called from one of libcurl's callbacks. */
void http_cancel(struct http_client *client, struct http_request *request);
