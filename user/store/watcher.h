/*
 * A thread that watches the manifest, and keeps this node's entry in etcd: `nodes/ID` stays until
 * it is deleted, and `alive/ID` goes with its lease.
 */
#pragma once
#include <event2/event.h>

#include "store/etcd.h"

struct watcher;

/* Runs from the event loop, at each change and every few seconds. `trouble` is NULL if etcd
 * answered. */
typedef void watcher_listener(void *context, int64_t revision, const char *trouble);

/* NULL if memory ran out. */
struct watcher *watcher_new(struct event_base *base, const struct etcd_settings *settings,
			    const char *id, watcher_listener *listener, void *context);
void watcher_free(struct watcher *watcher);

void watcher_set_entry(struct watcher *watcher, const json_t *entry);

/* A new object: each node's entry by its id, with "alive". */
int nodes_list(struct etcd *etcd, json_t **nodes, struct report *report);
int nodes_forget(struct etcd *etcd, const char *id, struct report *report);
