/* Works out how frames get to a backend, or says why they cannot. */
#include "daemon/daemon.h"

static struct label tunnel_source(const struct member *member)
{
	for_each(source, member->service->source)
		if (label_kind(&source->label) == label_kind(&member->path->destination))
			return source->label;
	return member->path->route.source;
}

static bool find_fault(const struct member *member, const struct link *link, char *reason,
		       size_t size)
{
	const struct path *path = member->path;
	struct label source = tunnel_source(member);

	if (path->error)
		return snprintf(reason, size, "no route: %s", strerror(-path->error));
	if (!path->hop || !link)
		return snprintf(reason, size,
				"its address is this machine's own, or a broadcast address");
	if (!interfaces_include(member->daemon, link->ifindex))
		return snprintf(reason, size,
				"its route leaves by %s, which is not under \"interfaces\"",
				link->name);
	if (!link->running)
		return snprintf(reason, size, "%s has no carrier", link->name);
	if (member->service->forward == FORWARD_L2 && path->route.gateway.kind)
		return snprintf(reason, size,
				"it is behind the gateway %s, and forward: l2 needs it on the link",
				label_text(&path->route.gateway));
	if (member->service->forward != FORWARD_L2 &&
	    (!source.kind || !address_is_unicast(&source)))
		return snprintf(reason, size,
				"%s has no address for the tunnel to start from; set \"source\"",
				link->name);
	return false;
}

enum reachability delivery_find(const struct member *member, struct delivery *delivery,
				char *reason, size_t size)
{
	const struct path *path = member->path;
	const struct link *link = network_link(member->daemon->network, path->route.ifindex);
	const struct hop *hop = path->hop;

	*delivery = (struct delivery){.forward = member->service->forward,
				      .address = path->destination};
	if (find_fault(member, link, reason, size) || !hop || !link)
		return REACH_BROKEN;
	if (hop->neighbour.has_mac) {
		delivery->source = tunnel_source(member);
		delivery->ifindex = link->ifindex;
		delivery->mtu = MIN(link->mtu, path->route.mtu ?: link->mtu);
		memcpy(delivery->macs, hop->neighbour.mac, ETH_ALEN);
		memcpy(delivery->macs + ETH_ALEN, link->mac, ETH_ALEN);
	}
	if (hop->status == HOP_KNOWN)
		return REACH_READY;

	const char *protocol =
		label_is_ipv6(&hop->neighbour.address) ? "neighbour discovery" : "ARP";

	if (hop->error == -ENOBUFS)
		snprintf(reason, size,
			 "the kernel's neighbour table is full; raise its gc_thresh3");
	else
		snprintf(reason, size, "%s %s for %s on %s",
			 hop->status == HOP_SILENT ? "no answer to" : "waiting on", protocol,
			 label_text(&hop->neighbour.address), link->name);
	return hop->status == HOP_SILENT ? REACH_SILENT : REACH_PENDING;
}
