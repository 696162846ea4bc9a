/*
 * XDP traffic never passes the kernel's neighbour table, so the kernel would neither resolve the
 * hops nor notice that one has changed its MAC address. This asks it to do both.
 */
#include "io/network.h"

#include <linux/rtnetlink.h>
#include <search.h>

#include "io/pmtu.h"
#include "terms.h"

enum { VERIFY_SECONDS = 5, SETTLE_MICROSECONDS = 50000, EVENT_BYTES = 32768, EVENT_BATCH = 256 };

/* Reports can be forged, so none may leave a tunnel less than IPv6's minimum of 1,280 bytes. */
enum { NARROWEST_BELIEVED = 1280 + 40 + GUE_BYTES, NARROW_SECONDS = 600 };

DEFINE_CLEANUP(struct event, event_free)

struct network {
	struct mnl_socket *requests, *events;
	struct event *readable, *settled, *second;
	struct narrows *narrows;
	network_listener *changed;
	void *context;
	link_list links;
	void *path_index, *hop_index;
	LIST_HEAD(, path) paths;
	LIST_HEAD(, hop) hops;
	bool hops_changed;
};

static int by_neighbour(const void *a, const void *b)
{
	const struct neighbour *x = a, *y = b;

	return COMPARE(x->ifindex, y->ifindex) ?: label_compare(&x->address, &y->address);
}

static void *index_find(void *const *index, const void *key,
			int (*order)(const void *, const void *))
{
	void **found = tfind(key, index, order);

	return found ? *found : NULL;
}

static void hop_learn(struct network *network, struct hop *hop, const struct neighbour *news)
{
	enum hop_status status = news->has_mac		    ? HOP_KNOWN
				 : news->state & NUD_FAILED ? HOP_SILENT
							    : hop->status;

	network->hops_changed |=
		status != hop->status ||
		(news->has_mac && memcmp(news->mac, hop->neighbour.mac, ETH_ALEN) != 0);
	hop->status = status;
	hop->neighbour.state = news->state;
	hop->neighbour.flags = news->flags;
	if (news->has_mac) {
		memcpy(hop->neighbour.mac, news->mac, ETH_ALEN);
		hop->neighbour.has_mac = true;
	}
}

static void hop_read(struct network *network, struct hop *hop)
{
	struct neighbour news = hop->neighbour;

	netlink_neighbour(network->requests, &news);
	hop_learn(network, hop, &news);
}

/* Entries that an operator or a routing daemon put there are left alone. */
static void hop_tend(struct network *network, struct hop *hop)
{
	const struct neighbour *neighbour = &hop->neighbour;
	int error = 0;

	if (neighbour->state & (NUD_PERMANENT | NUD_NOARP | NUD_PROBE) ||
	    neighbour->flags & NTF_EXT_LEARNED)
		return;
	if (!(neighbour->state & (NUD_REACHABLE | NUD_STALE | NUD_DELAY)))
		error = netlink_resolve(network->requests, neighbour);
	else if (++hop->age % VERIFY_SECONDS == 0)
		netlink_verify(network->requests, neighbour);
	network->hops_changed |= error != hop->error;
	hop->error = error;
}

static struct hop *hop_hold(struct network *network, uint32_t ifindex, const struct label *address)
{
	struct neighbour wanted = {.ifindex = ifindex, .address = *address};
	struct hop *hop = index_find(&network->hop_index, &wanted, by_neighbour);

	if (!hop) {
		hop = calloc(1, sizeof(*hop));
		if (!hop)
			return NULL;
		hop->neighbour = wanted;
		hop->age = arc4random_uniform(VERIFY_SECONDS);
		if (!tsearch(hop, &network->hop_index, by_neighbour)) {
			free(hop);
			return NULL;
		}
		LIST_INSERT_HEAD(&network->hops, hop, all);
		hop_read(network, hop);
		/* A failure from before it was needed says nothing about now. */
		hop->status = hop->neighbour.has_mac ? HOP_KNOWN : HOP_PENDING;
		hop_tend(network, hop);
	}
	hop->references++;
	return hop;
}

static void hop_release(struct network *network, struct hop *hop)
{
	if (!hop || --hop->references)
		return;
	tdelete(hop, &network->hop_index, by_neighbour);
	LIST_REMOVE(hop, all);
	free(hop);
}

static void path_read(struct network *network, struct path *path)
{
	const struct route *route = &path->route;
	struct hop *old = TAKE(path->hop);

	path->error = netlink_route(network->requests, &path->destination, &path->route);
	if (!path->error && !route->local) {
		path->hop = hop_hold(network, route->ifindex,
				     route->gateway.kind ? &route->gateway : &path->destination);
		path->error = path->hop ? 0 : -ENOMEM;
	}
	hop_release(network, old);
}

struct path *network_hold(struct network *network, const struct label *destination)
{
	struct path *path = index_find(&network->path_index, destination, by_label);

	if (!path) {
		path = calloc(1, sizeof(*path));
		if (!path)
			return NULL;
		path->destination = *destination;
		if (!tsearch(path, &network->path_index, by_label)) {
			free(path);
			return NULL;
		}
		LIST_INSERT_HEAD(&network->paths, path, all);
		path_read(network, path);
	}
	path->references++;
	return path;
}

void network_release(struct network *network, struct path *path)
{
	if (!path || --path->references)
		return;
	hop_release(network, path->hop);
	tdelete(path, &network->path_index, by_label);
	LIST_REMOVE(path, all);
	free(path);
}

void network_refresh(struct network *network)
{
	link_list links = {0};
	struct path *path;
	struct hop *hop;

	if (netlink_links(network->requests, &links)) {
		free(links.at);
	} else {
		free(network->links.at);
		network->links = links;
	}
	LIST_FOREACH(path, &network->paths, all)
		path_read(network, path);
	LIST_FOREACH(hop, &network->hops, all)
		hop_read(network, hop);
}

uint32_t path_mtu(const struct path *path, const struct link *link)
{
	uint32_t mtu = MIN(link->mtu, path->route.mtu ?: link->mtu);

	return path->narrow_seconds ? MIN(mtu, path->narrowest) : mtu;
}

bool network_is_local(const struct network *network, const struct label *address)
{
	struct route route;

	return !netlink_route(network->requests, address, &route) && route.local;
}

const link_list *network_links(const struct network *network)
{
	return &network->links;
}

const struct link *network_link(const struct network *network, uint32_t ifindex)
{
	for_each(link, network->links)
		if (link->ifindex == ifindex)
			return link;
	return NULL;
}

static void announce_hops(struct network *network)
{
	if (network->hops_changed)
		network->changed(network->context, false);
	network->hops_changed = false;
}

static void on_settled(evutil_socket_t fd UNUSED, short what UNUSED, void *data)
{
	struct network *network = data;

	network_refresh(network);
	network->hops_changed = false;
	network->changed(network->context, true);
}

static void on_second(evutil_socket_t fd UNUSED, short what UNUSED, void *data)
{
	struct network *network = data;
	struct path *path;
	struct hop *hop;

	LIST_FOREACH(hop, &network->hops, all)
		hop_tend(network, hop);
	LIST_FOREACH(path, &network->paths, all)
		network->hops_changed |= path->narrow_seconds && !--path->narrow_seconds;
	announce_hops(network);
}

static void on_narrow(void *context, const struct label *destination, uint32_t mtu)
{
	struct network *network = context;
	struct path *path = index_find(&network->path_index, destination, by_label);

	mtu = MAX(mtu, NARROWEST_BELIEVED);
	if (!path || !path->route.gateway.kind || (path->narrow_seconds && mtu >= path->narrowest))
		return;
	path->narrowest = mtu;
	path->narrow_seconds = NARROW_SECONDS;
	network->changed(network->context, false);
}

/* Routes change in bursts, so one refresh follows each burst. */
static void refresh_soon(struct network *network)
{
	if (!evtimer_pending(network->settled, NULL))
		evtimer_add(network->settled, &((struct timeval){0, SETTLE_MICROSECONDS}));
}

static int on_message(const struct nlmsghdr *message, void *data)
{
	struct network *network = data;
	struct neighbour news;

	if (message->nlmsg_type != RTM_NEWNEIGH && message->nlmsg_type != RTM_DELNEIGH) {
		refresh_soon(network);
	} else if (neighbour_parse(message, &news)) {
		struct hop *hop = index_find(&network->hop_index, &news, by_neighbour);

		/* A flush marks entries as failed, but unlike a real failure it has a sender. */
		if (hop && news.state & NUD_FAILED && message->nlmsg_pid)
			news.state = NUD_NONE;
		if (hop)
			hop_learn(network, hop, &news);
	}
	return MNL_CB_OK;
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *data)
{
	_Alignas(struct nlmsghdr) char buffer[EVENT_BYTES];
	struct network *network = data;

	for (int i = 0; i < EVENT_BATCH; i++) {
		ssize_t size = mnl_socket_recvfrom(network->events, buffer, sizeof(buffer));

		if (size < 0 && errno == EAGAIN)
			break;
		if (size < 0) /* events were lost */
			refresh_soon(network);
		else
			mnl_cb_run(buffer, size, 0, 0, on_message, network);
	}
	announce_hops(network);
}

DEFINE_CLEANUP(struct network, network_close)

int network_open(struct event_base *base, network_listener *changed, void *context,
		 struct network **out, struct report *report)
{
	CLEANUP(network_close) struct network *network = calloc(1, sizeof(*network));

	if (!network)
		return out_of_memory(report);
	network->changed = changed;
	network->context = context;
	network->requests = netlink_open(false);
	network->events = netlink_open(true);
	if (!network->requests || !network->events)
		return fail(report, -errno, "cannot open a netlink socket");
	network->narrows = narrows_open(base, on_narrow, network);
	if (!network->narrows)
		return fail(report, -errno, "cannot listen for ICMP%s",
			    errno == EPERM ? ", which takes root" : "");
	network->readable = event_new(base, mnl_socket_get_fd(network->events),
				      EV_READ | EV_PERSIST, on_readable, network);
	network->settled = evtimer_new(base, on_settled, network);
	network->second = event_new(base, -1, EV_PERSIST, on_second, network);
	if (!network->readable || !network->settled || !network->second ||
	    event_add(network->readable, NULL) ||
	    event_add(network->second, &(struct timeval){1, 0}))
		return out_of_memory(report);
	network_refresh(network);
	*out = TAKE(network);
	return 0;
}

void network_close(struct network *network)
{
	if (!network)
		return;
	narrows_close(network->narrows);
	event_free_at(&network->readable);
	event_free_at(&network->settled);
	event_free_at(&network->second);
	mnl_socket_close_at(&network->requests);
	mnl_socket_close_at(&network->events);
	free(network->links.at);
	free(network);
}
