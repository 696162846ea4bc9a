#include "store/watcher.h"

#include "io/jobs.h"
#include "store/revision.h"

/*
 * Each round reads the manifest's revision anew and then watches from there. So neither a dead
 * connection, nor a member without a leader, nor a compaction can hide a change for longer.
 */
enum { ROUND_MILLISECONDS = 3000, LEASE_SECONDS = 10 };

struct watcher {
	struct etcd *etcd;
	const char *id;
	watcher_listener *listener;
	void *context;
	pthread_t thread;
	_Atomic bool closing;
	int64_t lease;

	pthread_mutex_t lock; /* of the rest */
	char *entry;
	bool entry_is_new;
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

	while (!watcher->closing) {
		json_auto_t *reply = NULL;
		REPORT(report);
		int error =
			etcd_call(watcher->etcd, "kv/range",
				  json_pack("{so sb}", "key", etcd_key(watcher->etcd, MANIFEST_KEY),
					    "keys_only", true),
				  &reply, &report);

		if (!watcher->closing)
			watcher->listener(watcher->context,
					  etcd_number(etcd_first(reply), "mod_revision"),
					  error ? report_first(&report) : NULL);
		if (!error)
			keep_entry(watcher, &report);
		etcd_wait(watcher->etcd, MANIFEST_KEY,
			  etcd_number(json_object_get(reply, "header"), "revision"),
			  ROUND_MILLISECONDS);
	}
	return NULL;
}

int watcher_open(const struct etcd_settings *settings, const char *id, watcher_listener *listener,
		 void *context, struct watcher **out, struct report *report)
{
	struct watcher *watcher = NEW(struct watcher, 1);

	*watcher = (struct watcher){.id = id,
				    .listener = listener,
				    .context = context,
				    .lock = PTHREAD_MUTEX_INITIALIZER};
	if (etcd_new(settings, &watcher->etcd, report)) {
		free(watcher);
		return -EINVAL;
	}

	watcher->thread = thread_start(watch, watcher);
	*out = watcher;
	return 0;
}

void watcher_stop(struct watcher *watcher)
{
	watcher->closing = true;
	etcd_abandon(watcher->etcd);
	pthread_join(watcher->thread, NULL);
}

void watcher_set_entry(struct watcher *watcher, const json_t *entry)
{
	CLEANUP(free) char *text = must(json_dumps(entry, JSON_COMPACT));

	LOCKED(&watcher->lock);
	if (!text_compare(text, watcher->entry))
		return;
	free(watcher->entry);
	watcher->entry = TAKE(text);
	watcher->entry_is_new = true;
	etcd_nudge(watcher->etcd);
}
