/*
 * A thread that watches the manifest, and keeps this node's entry in etcd: `nodes/ID` stays until
 * it is deleted, and `alive/ID` goes with its lease.
 */
#pragma once
#include "store/etcd.h"

struct watcher;

/* Runs on that thread, at each change and every few seconds. `trouble` is NULL if etcd answered. */
typedef void watcher_listener(void *context, int64_t mod_revision, const char *trouble);

/* Borrows the id. The caller closes it, also after an error. */
int watcher_open(const struct etcd_settings *settings, const char *id, watcher_listener *listener,
		 void *context, struct watcher **watcher, struct report *report);
void watcher_stop(struct watcher *watcher);

void watcher_set_entry(struct watcher *watcher, const json_t *entry);
