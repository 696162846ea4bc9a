#include "store/watcher.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "store/revision.h"

/*
 * Each round reads the manifest's revision anew and then watches from there. So neither a dead
 * connection, nor a member without a leader, nor a compaction can hide a change for longer.
 */
enum { ROUND_MILLISECONDS = 3000, LEASE_SECONDS = 10 };

struct watcher {
	struct etcd *etcd;
	char id[192];
	watcher_listener *listener;
	void *context;
	int bell;
	struct event *rung;
	pthread_t thread;
	bool started;
	int64_t lease;

	pthread_mutex_t lock; /* of the rest */
	char *entry;
	bool entry_is_new, closing;
	int64_t revision;
	char trouble[512];
};

static int renew_lease(struct watcher *watcher, struct report *report)
{
	json_auto_t *kept = NULL, *granted = NULL;
	int error = watcher->lease
			    ? etcd_call(watcher->etcd, "lease/keepalive",
					json_pack("{so}", "ID",
						  json_sprintf("%lld", (long long)watcher->lease)),
					&kept, report)
			    : 0;

	if (error || etcd_number(json_object_get(kept, "result"), "TTL") > 0)
		return error;
	error = etcd_call(watcher->etcd, "lease/grant", json_pack("{si}", "TTL", LEASE_SECONDS),
			  &granted, report);
	watcher->lease = etcd_number(granted, "ID");
	return error ?: 1;
}

static int keep_entry(struct watcher *watcher, struct report *report)
{
	struct etcd *etcd = watcher->etcd;
	int renewed = renew_lease(watcher, report);

	if (renewed < 0)
		return renewed;
	pthread_mutex_lock(&watcher->lock);

	json_t *entry = watcher->entry && (renewed || watcher->entry_is_new)
				? etcd_bytes(watcher->entry, strlen(watcher->entry))
				: NULL;

	watcher->entry_is_new = false;
	pthread_mutex_unlock(&watcher->lock);

	int error =
		!entry ? 0
		       : etcd_call(etcd, "kv/txn",
				   json_pack("{s[{s{so so}} {s{so so}}]}", "success", "request_put",
					     "key", etcd_key(etcd, "nodes/%s", watcher->id),
					     "value", entry, "request_put", "key",
					     etcd_key(etcd, "alive/%s", watcher->id), "lease",
					     json_sprintf("%lld", (long long)watcher->lease)),
				   NULL, report);

	/* A new lease has the entry written again. */
	if (error)
		watcher->lease = 0;
	return error;
}

static void *watch(void *data)
{
	struct watcher *watcher = data;

	for (bool closing = false; !closing;) {
		json_auto_t *reply = NULL;
		REPORT(report);
		int error =
			etcd_call(watcher->etcd, "kv/range",
				  json_pack("{so sb}", "key", etcd_key(watcher->etcd, MANIFEST_KEY),
					    "keys_only", true),
				  &reply, &report);

		pthread_mutex_lock(&watcher->lock);
		watcher->revision = etcd_number(etcd_first(reply), "mod_revision");
		snprintf(watcher->trouble, sizeof(watcher->trouble), "%s",
			 error ? report_first(&report) : "");
		closing = watcher->closing;
		pthread_mutex_unlock(&watcher->lock);
		eventfd_write(watcher->bell, 1);
		if (!error)
			keep_entry(watcher, &report);
		etcd_wait(watcher->etcd, MANIFEST_KEY,
			  etcd_number(json_object_get(reply, "header"), "revision"),
			  ROUND_MILLISECONDS);
	}
	return NULL;
}

static void on_rung(evutil_socket_t fd, short what UNUSED, void *data)
{
	struct watcher *watcher = data;
	char trouble[sizeof(watcher->trouble)];

	eventfd_read(fd, &(eventfd_t){0});
	pthread_mutex_lock(&watcher->lock);

	int64_t revision = watcher->revision;

	memcpy(trouble, watcher->trouble, sizeof(trouble));
	pthread_mutex_unlock(&watcher->lock);
	watcher->listener(watcher->context, revision, trouble[0] ? trouble : NULL);
}

struct watcher *watcher_new(struct event_base *base, const struct etcd_settings *settings,
			    const char *id, watcher_listener *listener, void *context)
{
	struct watcher *watcher = malloc(sizeof(*watcher));

	if (!watcher)
		return NULL;
	*watcher = (struct watcher){.etcd = etcd_new(settings),
				    .listener = listener,
				    .context = context,
				    .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
				    .lock = PTHREAD_MUTEX_INITIALIZER};
	snprintf(watcher->id, sizeof(watcher->id), "%s", id);
	watcher->rung = event_new(base, watcher->bell, EV_READ | EV_PERSIST, on_rung, watcher);
	watcher->started = watcher->etcd && watcher->rung && !event_add(watcher->rung, NULL) &&
			   !pthread_create(&watcher->thread, NULL, watch, watcher);
	if (watcher->started)
		return watcher;
	watcher_free(watcher);
	return NULL;
}

void watcher_free(struct watcher *watcher)
{
	if (!watcher)
		return;
	if (watcher->started) {
		pthread_mutex_lock(&watcher->lock);
		watcher->closing = true;
		pthread_mutex_unlock(&watcher->lock);
		etcd_abandon(watcher->etcd);
		pthread_join(watcher->thread, NULL);
	}
	if (watcher->rung)
		event_free(watcher->rung);
	close_at(&watcher->bell);
	etcd_free(watcher->etcd);
	free(watcher->entry);
	free(watcher);
}

void watcher_set_entry(struct watcher *watcher, const json_t *entry)
{
	CLEANUP(free) char *text = json_dumps(entry, JSON_COMPACT);

	if (!text || !text_compare(text, watcher->entry))
		return;
	pthread_mutex_lock(&watcher->lock);
	free(watcher->entry);
	watcher->entry = TAKE(text);
	watcher->entry_is_new = true;
	pthread_mutex_unlock(&watcher->lock);
	etcd_nudge(watcher->etcd);
}

/* Values that are no JSON objects count as empty ones. */
static int list_folder(struct etcd *etcd, const char *folder, json_t *entries,
		       struct report *report)
{
	size_t skipped = strlen(etcd_prefix(etcd)) + strlen(folder) + 2, i, size;
	json_auto_t *reply = NULL;
	json_t *pair;
	int error = etcd_call(etcd, "kv/range",
			      json_pack("{so so}", "key", etcd_key(etcd, "%s/", folder),
					"range_end", etcd_key(etcd, "%s0", folder)),
			      &reply, report);

	json_array_foreach(json_object_get(reply, "kvs"), i, pair) {
		CLEANUP(free) char *value = etcd_decode(pair, "value", &size);
		json_auto_t *entry = value ? json_loadb(value, size, 0, NULL) : NULL;
		CLEANUP(free) char *key = etcd_decode(pair, "key", &size);

		if (key && size > skipped)
			json_object_set_new(entries, key + skipped,
					    json_is_object(entry) ? json_incref(entry)
								  : json_object());
	}
	return error;
}

int nodes_list(struct etcd *etcd, json_t **nodes, struct report *report)
{
	json_auto_t *alive = json_object();
	const char *id;
	json_t *entry;

	*nodes = json_object();

	int error = list_folder(etcd, "nodes", *nodes, report)
			    ?: list_folder(etcd, "alive", alive, report);

	json_object_foreach(*nodes, id, entry)
		json_object_set_new(entry, "alive", json_boolean(json_object_get(alive, id)));
	return error;
}

int nodes_forget(struct etcd *etcd, const char *id, struct report *report)
{
	return etcd_call(etcd, "kv/deleterange",
			 json_pack("{so}", "key", etcd_key(etcd, "nodes/%s", id)), NULL, report);
}
