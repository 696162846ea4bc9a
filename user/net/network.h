/* Follows the way to each backend: its route, its next hop and that hop's MAC address. */
#pragma once
#include <event2/event.h>
#include <sys/queue.h>

#include "net/netlink.h"
#include "util/report.h"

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
	uint32_t references;
	LIST_ENTRY(path) all;
};

struct network;

/* `changed` runs from the event loop whenever a link, a path or a hop may have changed. */
int network_open(struct event_base *base, void (*changed)(void *context), void *context,
		 struct network **network, struct report *report);
void network_close(struct network *network);

/* The path stays current until it is released. NULL if memory ran out. */
struct path *network_hold(struct network *network, const struct label *destination);
void network_release(struct network *network, struct path *path);

/* Reads links and routes again now, without waiting to hear of a change. */
void network_refresh(struct network *network);

/* Valid until the next refresh. */
const link_list *network_links(const struct network *network);
const struct link *network_link(const struct network *network, uint32_t ifindex);
