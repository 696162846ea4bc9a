/* Works out how frames get to a backend, or says why they cannot. */
#include "backend/internal.h"

static struct label source_towards(const struct monitor *monitor)
{
	for_each(source, monitor->service->source)
		if (label_kind(&source->label) == label_kind(&monitor->path->destination))
			return source->label;
	return monitor->path->route.source;
}

const struct link *find_port(const struct pool *pool, const struct link *link, uint16_t *vlans)
{
	for (int i = 0; link && !is_attached(interfaces_attached(pool->interfaces), link->ifindex);
	     i++) {
		if (!link->vlan_protocol || i == MAX_VLANS)
			return NULL;
		vlans[i] = VLAN_TAGGED | link->vlan_id |
			   (link->vlan_protocol == ETH_P_8021AD ? VLAN_SERVICE : 0);
		link = network_link(pool->network, link->parent);
	}
	return link;
}

static bool find_fault(const struct monitor *monitor, const struct link *link,
		       const struct link *port, char *reason, size_t size)
{
	const struct path *path = monitor->path;
	enum forward forward = backend_forward(monitor->service, monitor->backend);
	struct label source = source_towards(monitor);

	if (path->error)
		return snprintf(reason, size, "no route: %s", strerror(-path->error));
	if (!path->hop || !link)
		return snprintf(reason, size,
				"its address is this machine's own, or a broadcast address");
	if (!port)
		return snprintf(reason, size,
				"its route leaves by %s, which is not under \"interfaces\"",
				link->name);
	if (!link->running)
		return snprintf(reason, size, "%s has no carrier", link->name);
	if (forward == FORWARD_L2 && path->route.gateway.kind)
		return snprintf(reason, size,
				"it is behind the gateway %s, and forward: l2 needs it on the link",
				label_text(&path->route.gateway));
	if (forward_has_source(forward) && (!source.kind || !address_is_unicast(&source)))
		return snprintf(reason, size,
				"%s has no address for %s to start from; set \"source\"",
				link->name, forward == FORWARD_SNAT ? "snat" : "the tunnel");
	if (forward == FORWARD_SNAT && !monitor->pool->ports.count)
		return snprintf(
			reason, size,
			"the host's own connections may take any port, which leaves snat none; narrow net.ipv4.ip_local_port_range");
	if (path_mtu(path, link) <
	    ETH_MIN_MTU + forward_overhead(forward, label_is_ipv6(&path->destination)))
		return snprintf(reason, size, "an MTU of %u leaves no room inside the tunnel",
				path_mtu(path, link));
	return false;
}

enum reachability next_hop_find(const struct monitor *monitor, struct next_hop *next, char *reason,
				size_t size)
{
	const struct path *path = monitor->path;
	const struct link *link = network_link(monitor->pool->network, path->route.ifindex);
	const struct hop *hop = path->hop;

	*next = (struct next_hop){.forward = backend_forward(monitor->service, monitor->backend),
				  .address = path->destination};
	next->port =
		next->forward == FORWARD_GUE ? monitor->service->gue_port : monitor->backend->port;

	const struct link *port = find_port(monitor->pool, link, next->vlans);

	if (find_fault(monitor, link, port, reason, size) || !hop || !link || !port)
		return REACH_BROKEN;
	if (hop->neighbour.has_mac) {
		next->source = source_towards(monitor);
		next->ifindex = port->ifindex;
		next->mtu = path_mtu(path, link);
		memcpy(next->macs, hop->neighbour.mac, ETH_ALEN);
		memcpy(next->macs + ETH_ALEN, link->mac, ETH_ALEN);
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
