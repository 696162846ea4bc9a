/*
 * XDP traffic never passes the kernel's neighbour table, so the kernel would neither resolve the
 * hops nor notice that one has changed its MAC address. This asks it to do both.
 */
#include "io/network.h"

#include <linux/rtnetlink.h>
#include <search.h>

#include "io/pmtu.h"
#include "io/routes.h"
#include "terms.h"

enum { VERIFY_SECONDS = 5, BURST_MICROSECONDS = 50000, EVENT_BYTES = 32768, EVENT_BATCH = 256 };

/* Reports can be forged, so none may leave a tunnel less than IPv6's minimum of 1,280 bytes. */
enum { LEAST_BELIEVED = 1280 + 40 + GUE_BYTES, REPORT_SECONDS = 600 };

struct network {
	struct mnl_socket *requests, *events;
	struct event *burst;
	network_listener *changed;
	void *context;
	link_list links;
	void *path_index, *hop_index;
	LIST_HEAD(, path) paths;
	LIST_HEAD(, hop) hops;
	bool hops_changed;
	unsigned news; /* of the burst under way */
	bool all_stale;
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
		hop = NEW(struct hop, 1);
		hop->neighbour = wanted;
		hop->age = arc4random_uniform(VERIFY_SECONDS);
		must(tsearch(hop, &network->hop_index, by_neighbour));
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
	struct hop *old = path->hop;
	struct route route;
	int error = netlink_route(network->requests, &path->destination, &route);

	/* A shortage in the kernel says nothing about the route. */
	path->stale = error == -ENOMEM || error == -ENOBUFS;
	if (path->stale && old)
		return;
	path->error = error;
	path->route = route;
	path->hop = error || route.local
			    ? NULL
			    : hop_hold(network, route.ifindex,
				       route.gateway.kind ? &route.gateway : &path->destination);
	hop_release(network, old);
}

struct path *network_hold(struct network *network, const struct label *destination)
{
	struct path *path = index_find(&network->path_index, destination, by_label);

	if (!path) {
		path = NEW(struct path, 1);
		path->destination = *destination;
		must(tsearch(path, &network->path_index, by_label));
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

static void read_links(struct network *network)
{
	link_list links = {0};
	struct hop *hop;

	if (netlink_links(network->requests, &links)) {
		free(links.at);
	} else {
		free(network->links.at);
		network->links = links;
	}
	LIST_FOREACH(hop, &network->hops, all)
		hop_read(network, hop);
}

uint32_t path_mtu(const struct path *path, const struct link *link)
{
	uint32_t mtu = MIN(link->mtu, path->route.mtu ?: link->mtu);

	return path->report_seconds ? MIN(mtu, path->reported_mtu) : mtu;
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
	return links_find(&network->links, ifindex);
}

static void announce_hops(struct network *network)
{
	if (network->hops_changed)
		network->changed(network->context, NEWS_OF_PATHS);
	network->hops_changed = false;
}

static void on_burst_ended(evutil_socket_t fd UNUSED, short what UNUSED, void *data)
{
	struct network *network = data;
	unsigned news = network->news;
	struct path *path;

	if (news & NEWS_OF_LINKS)
		read_links(network);
	LIST_FOREACH(path, &network->paths, all)
		if (path->stale || network->all_stale)
			path_read(network, path);
	news |= network->hops_changed ? NEWS_OF_PATHS : 0;
	network->news = network->hops_changed = network->all_stale = false;
	if (news)
		network->changed(network->context, news);
}

static void on_second(void *data)
{
	struct network *network = data;
	struct path *path;
	struct hop *hop;

	LIST_FOREACH(hop, &network->hops, all)
		hop_tend(network, hop);
	LIST_FOREACH(path, &network->paths, all)
		network->hops_changed |= path->report_seconds && !--path->report_seconds;
	announce_hops(network);
}

static void on_too_big(void *context, const struct label *destination, uint32_t mtu)
{
	struct network *network = context;
	struct path *path = index_find(&network->path_index, destination, by_label);

	mtu = MAX(mtu, LEAST_BELIEVED);
	if (!path || !path->route.gateway.kind ||
	    (path->report_seconds && mtu >= path->reported_mtu))
		return;
	path->reported_mtu = mtu;
	path->report_seconds = REPORT_SECONDS;
	network->changed(network->context, NEWS_OF_PATHS);
}

/* Routes change in bursts, so they are read once after each. */
static void note(struct network *network, unsigned news)
{
	network->news |= news;
	if (!evtimer_pending(network->burst, NULL))
		evtimer_add(network->burst, &((struct timeval){0, BURST_MICROSECONDS}));
}

static void note_anything(struct network *network)
{
	network->all_stale = true;
	note(network, NEWS_OF_PATHS | NEWS_OF_LINKS | NEWS_OF_OWN_ROUTES);
}

static int by_covering(const void *prefix, const void *destination)
{
	return prefix_covers(prefix, destination) ? 0 : label_compare(prefix, destination);
}

/* A full BGP table changes all the time, and nearly never for a backend. */
static void note_route(struct network *network, const struct nlmsghdr *message)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	struct label prefix = route_prefix(message);
	struct path *path;

	if (header->rtm_type == RTN_LOCAL || header->rtm_table == RT_TABLE_LOCAL ||
	    header->rtm_protocol == ROUTE_PROTOCOL)
		note(network, NEWS_OF_OWN_ROUTES);
	if (!index_find(&network->path_index, &prefix, by_covering))
		return;
	LIST_FOREACH(path, &network->paths, all)
		path->stale |= prefix_covers(&prefix, &path->destination);
	note(network, NEWS_OF_PATHS);
}

static int on_message(const struct nlmsghdr *message, void *data)
{
	struct network *network = data;
	struct neighbour news;

	if (message->nlmsg_type == RTM_NEWROUTE || message->nlmsg_type == RTM_DELROUTE) {
		note_route(network, message);
	} else if (message->nlmsg_type != RTM_NEWNEIGH && message->nlmsg_type != RTM_DELNEIGH) {
		note_anything(network);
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

static void on_readable(void *data)
{
	_Alignas(struct nlmsghdr) char buffer[EVENT_BYTES];
	struct network *network = data;

	for (int i = 0; i < EVENT_BATCH; i++) {
		ssize_t size = mnl_socket_recvfrom(network->events, buffer, sizeof(buffer));

		if (size < 0 && errno == EAGAIN)
			break;
		if (size < 0) /* events were lost */
			note_anything(network);
		else
			mnl_cb_run(buffer, size, 0, 0, on_message, network);
	}
	announce_hops(network);
}

void network_catch_up(struct network *network)
{
	on_readable(network);
	if (network->news)
		on_burst_ended(-1, EV_TIMEOUT, network);
}

int network_open(struct loop *loop, network_listener *changed, void *context, struct network **out,
		 struct report *report)
{
	struct network *network = *out = NEW(struct network, 1);

	*network = (struct network){netlink_open(false), netlink_open(true), .changed = changed,
				    .context = context};
	if (!network->requests || !network->events)
		return fail(report, -errno, "cannot open a netlink socket");

	int error = pmtu_listen(loop, on_too_big, network);

	if (error)
		return fail(report, error, "cannot listen for ICMP%s",
			    error == -EPERM ? ", which takes root" : "");
	network->burst = must(evtimer_new(loop_base(loop), on_burst_ended, network));
	loop_watch(loop, mnl_socket_get_fd(network->events), on_readable, network);
	loop_repeat(loop, 1000, on_second, network);
	read_links(network);
	return 0;
}
