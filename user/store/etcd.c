#include "store/etcd.h"

#include <curl/curl.h>
#include <sodium.h>
#include <stdatomic.h>

#include "base/file.h"

enum { CONNECT_MILLISECONDS = 1000, CALL_MILLISECONDS = 4000, MAX_REPLY_BYTES = 16 << 20 };

struct etcd {
	struct arena arena;
	const char *endpoints[MAX_ENDPOINTS], *prefix;
	uint32_t count, current;
	CURLM *transfers;
	CURL *handle;
	char trouble[CURL_ERROR_SIZE];
	atomic_bool nudged, abandoned;
};

struct exchange {
	char *reply;
	size_t size;
	bool waits;
};

static size_t on_data(char *bytes, size_t size UNUSED, size_t count, void *context)
{
	struct exchange *exchange = context;
	char *grown = exchange->size + count <= MAX_REPLY_BYTES
			      ? realloc(exchange->reply, exchange->size + count + 1)
			      : NULL;

	if (!grown)
		return 0;
	exchange->reply = grown;
	memcpy(grown + exchange->size, bytes, count);
	grown[exchange->size += count] = '\0';
	/* A watch says that it was created, and then streams until it is hung up on. */
	return exchange->waits && (strstr(grown, "\"events\"") || strstr(grown, "\"canceled\""))
		       ? 0
		       : count;
}

DEFINE_CLEANUP(struct etcd, etcd_free)

static const char *without_slash(struct arena *arena, const char *text)
{
	char *copy = arena_text(arena, text);

	for (size_t length = copy ? strlen(copy) : 0; length && copy[length - 1] == '/';)
		copy[--length] = '\0';
	return copy;
}

struct etcd *etcd_new(const struct etcd_settings *settings)
{
	CLEANUP(etcd_free) struct etcd *etcd = calloc(1, sizeof(*etcd));

	if (!etcd || !(etcd->transfers = curl_multi_init()) || !(etcd->handle = curl_easy_init()) ||
	    !(etcd->prefix = without_slash(&etcd->arena, settings->prefix ?: DEFAULT_ETCD_PREFIX)))
		return NULL;
	for_each(endpoint, settings->endpoints)
		if (!(etcd->endpoints[etcd->count++] = without_slash(&etcd->arena, endpoint->name)))
			return NULL;

	CURL *handle = etcd->handle;

	curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MILLISECONDS);
	curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, etcd->trouble);
	curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_data);
	if (curl_easy_setopt(handle, CURLOPT_PROXY, "") ||
	    (settings->ca_file && (curl_easy_setopt(handle, CURLOPT_CAINFO, settings->ca_file) ||
				   curl_easy_setopt(handle, CURLOPT_CAPATH, NULL))) ||
	    curl_easy_setopt(handle, CURLOPT_SSLCERT, settings->cert_file) ||
	    curl_easy_setopt(handle, CURLOPT_SSLKEY, settings->key_file))
		return NULL;
	return TAKE(etcd);
}

void etcd_free(struct etcd *etcd)
{
	if (!etcd)
		return;
	curl_easy_cleanup(etcd->handle);
	curl_multi_cleanup(etcd->transfers);
	arena_free(&etcd->arena);
	free(etcd);
}

static CURLcode post(struct etcd *etcd, const char *method, const char *body, long milliseconds,
		     struct exchange *exchange)
{
	CURLcode result = CURLE_ABORTED_BY_CALLBACK;
	char url[512];
	int running = 1;

	snprintf(url, sizeof(url), "%s/v3/%s", etcd->endpoints[etcd->current], method);
	etcd->trouble[0] = '\0';
	curl_easy_setopt(etcd->handle, CURLOPT_POSTFIELDS, body);
	curl_easy_setopt(etcd->handle, CURLOPT_TIMEOUT_MS, milliseconds);
	curl_easy_setopt(etcd->handle, CURLOPT_WRITEDATA, exchange);
	if (curl_easy_setopt(etcd->handle, CURLOPT_URL, url) ||
	    curl_multi_add_handle(etcd->transfers, etcd->handle))
		return CURLE_OUT_OF_MEMORY;
	while (!curl_multi_perform(etcd->transfers, &running) && running && !etcd->abandoned &&
	       !(exchange->waits && atomic_exchange(&etcd->nudged, false)))
		curl_multi_poll(etcd->transfers, NULL, 0, (int)milliseconds, NULL);

	const CURLMsg *message = curl_multi_info_read(etcd->transfers, &running);

	result = message ? message->data.result : result;
	curl_multi_remove_handle(etcd->transfers, etcd->handle);
	return result;
}

/* NULL, with the reason in `trouble`, unless this endpoint gave a good answer. */
static json_t *try_endpoint(struct etcd *etcd, const char *method, const char *body)
{
	struct exchange exchange = {0};
	CURLcode result = post(etcd, method, body, CALL_MILLISECONDS, &exchange);
	json_auto_t *reply =
		result ? NULL : json_loadb(exchange.reply ?: "", exchange.size, 0, NULL);
	long status = 0;

	free(exchange.reply);
	curl_easy_getinfo(etcd->handle, CURLINFO_RESPONSE_CODE, &status);
	if (json_object_get(reply, "header") || json_object_get(reply, "result"))
		return json_incref(reply);
	if (text_at(reply, "message"))
		snprintf(etcd->trouble, sizeof(etcd->trouble), "%s", text_at(reply, "message"));
	else if (!result)
		snprintf(etcd->trouble, sizeof(etcd->trouble),
			 "the answer, of status %ld, is not that of etcd 3.4 or later", status);
	else if (!etcd->trouble[0])
		snprintf(etcd->trouble, sizeof(etcd->trouble), "%s", curl_easy_strerror(result));
	return NULL;
}

int etcd_call(struct etcd *etcd, const char *method, json_t *request, json_t **reply,
	      struct report *report)
{
	CLEANUP(free) char *body = json_dumps(request, JSON_COMPACT);

	json_decref(request);
	if (!body)
		return out_of_memory(report);
	for (uint32_t tries = etcd->count;; tries--) {
		json_auto_t *answer = try_endpoint(etcd, method, body);
		const char *endpoint = etcd->endpoints[etcd->current];

		if (answer && reply)
			*reply = json_incref(answer);
		if (answer)
			return 0;
		etcd->current = (etcd->current + 1) % etcd->count;
		if (tries > 1 && !etcd->abandoned)
			continue;
		report_add(report, NOWHERE, "cannot use etcd at %s%s: %s", endpoint,
			   etcd->count > 1 ? ", nor at the other endpoints" : "", etcd->trouble);
		return ETCD_UNREACHABLE;
	}
}

void etcd_wait(struct etcd *etcd, const char *key, int64_t revision, long milliseconds)
{
	json_auto_t *request =
		json_pack("{s{so sI}}", "create_request", "key", etcd_key(etcd, "%s", key),
			  "start_revision", (json_int_t)revision + 1);
	CLEANUP(free) char *body = json_dumps(request, JSON_COMPACT);
	struct exchange exchange = {.waits = true};
	CURLcode result = body && revision ? post(etcd, "watch", body, milliseconds, &exchange)
					   : CURLE_FAILED_INIT;

	bool changed = exchange.reply && strstr(exchange.reply, "\"events\"");

	free(exchange.reply);
	/* A watch that fails or is cancelled at once must not make its caller spin. */
	if (!changed && result != CURLE_OPERATION_TIMEDOUT && result != CURLE_ABORTED_BY_CALLBACK &&
	    !etcd->abandoned)
		curl_multi_poll(etcd->transfers, NULL, 0, CONNECT_MILLISECONDS / 2, NULL);
}

void etcd_nudge(struct etcd *etcd)
{
	etcd->nudged = true;
	curl_multi_wakeup(etcd->transfers);
}

void etcd_abandon(struct etcd *etcd)
{
	etcd->abandoned = true;
	curl_multi_wakeup(etcd->transfers);
}

json_t *etcd_bytes(const void *bytes, size_t size)
{
	size_t room = sodium_base64_encoded_len(size, sodium_base64_VARIANT_ORIGINAL);
	CLEANUP(free) char *text = bytes ? malloc(room) : NULL;

	return text ? json_string(sodium_bin2base64(text, room, bytes, size,
						    sodium_base64_VARIANT_ORIGINAL))
		    : NULL;
}

json_t *etcd_key(const struct etcd *etcd, const char *format, ...)
{
	char name[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(name, sizeof(name), format, arguments);
	va_end(arguments);

	struct path_string key = path_join(etcd->prefix, name);

	return etcd_bytes(key.text, strlen(key.text));
}

const char *etcd_prefix(const struct etcd *etcd)
{
	return etcd->prefix;
}

char *etcd_decode(const json_t *object, const char *member, size_t *size)
{
	const char *text = text_at(object, member) ?: "";
	size_t length = strlen(text);
	char *bytes = calloc(1, length + 1);

	*size = 0;
	if (bytes && sodium_base642bin((unsigned char *)bytes, length, text, length, NULL, size,
				       NULL, sodium_base64_VARIANT_ORIGINAL))
		*size = 0;
	return bytes;
}
