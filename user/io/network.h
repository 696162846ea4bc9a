/* Follows the way to each backend: its route, its next hop and that hop's MAC address. */
#pragma once
#include <event2/event.h>
#include <sys/queue.h>

#include "base/report.h"
#include "io/netlink.h"

enum hop_status { HOP_PENDING, HOP_KNOWN, HOP_SILENT };

struct hop {
	struct neighbour neighbour; /* keeps the last MAC address when the kernel forgets it */
	enum hop_status status;
	int error; /* of the last attempt to resolve it */
	uint32_t references, age;
	LIST_ENTRY(hop) all;
};

struct path {
	struct label destination;
	int error; /* of the route lookup */
	struct route route;
	struct hop *hop; /* NULL without a route to another machine */
	uint32_t narrowest,
		narrow_seconds; /* the MTU that a router reported, and for how long yet */
	uint32_t references;
	LIST_ENTRY(path) all;
};

struct network;

/* Runs from the event loop when a hop has changed, or with `routes` when anything may have. */
typedef void network_listener(void *context, bool routes);

int network_open(struct event_base *base, network_listener *changed, void *context,
		 struct network **network, struct report *report);
void network_close(struct network *network);

/* The path stays current until it is released. NULL if memory ran out. */
struct path *network_hold(struct network *network, const struct label *destination);
void network_release(struct network *network, struct path *path);

/* Of the whole way, as far as it is known. */
uint32_t path_mtu(const struct path *path, const struct link *link);

/* Whether the host would take a packet for this address itself. */
bool network_is_local(const struct network *network, const struct label *address);

/* Reads links and routes again now, without waiting to hear of a change. */
void network_refresh(struct network *network);

/* Valid until the next refresh. */
const link_list *network_links(const struct network *network);
const struct link *network_link(const struct network *network, uint32_t ifindex);
