/* Works out how frames get to a backend, or says why they cannot. */
#include "daemon/daemon.h"
#include "io/ports.h"

static struct label source_towards(const struct member *member)
{
	for_each(source, member->service->source)
		if (label_kind(&source->label) == label_kind(&member->path->destination))
			return source->label;
	return member->path->route.source;
}

/* From the route's link down through any VLAN devices, to the one that has the program. */
static const struct link *find_port(const struct daemon *daemon, const struct link *link,
				    uint16_t *vlans)
{
	for (int i = 0; link && !interfaces_include(daemon, link->ifindex); i++) {
		if (!link->vlan_protocol || i == MAX_VLANS)
			return NULL;
		vlans[i] = VLAN_TAGGED | link->vlan_id |
			   (link->vlan_protocol == ETH_P_8021AD ? VLAN_SERVICE : 0);
		link = network_link(daemon->network, link->parent);
	}
	return link;
}

static bool find_fault(const struct member *member, const struct link *link,
		       const struct link *port, char *reason, size_t size)
{
	const struct path *path = member->path;
	enum forward forward = backend_forward(member->service, member->backend);
	struct label source = source_towards(member);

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
	if (forward == FORWARD_SNAT && !member->daemon->ports.count)
		return snprintf(
			reason, size,
			"the host's own connections may take any port, which leaves snat none; narrow net.ipv4.ip_local_port_range");
	if (path_mtu(path, link) <
	    ETH_MIN_MTU + forward_overhead(forward, label_is_ipv6(&path->destination)))
		return snprintf(reason, size, "an MTU of %u leaves no room inside the tunnel",
				path_mtu(path, link));
	return false;
}

enum reachability delivery_find(const struct member *member, struct delivery *delivery,
				char *reason, size_t size)
{
	const struct path *path = member->path;
	const struct link *link = network_link(member->daemon->network, path->route.ifindex);
	const struct hop *hop = path->hop;

	*delivery = (struct delivery){.forward = backend_forward(member->service, member->backend),
				      .address = path->destination};
	delivery->port = delivery->forward == FORWARD_GUE ? member->service->gue_port
							  : member->backend->port;

	const struct link *port = find_port(member->daemon, link, delivery->vlans);

	if (find_fault(member, link, port, reason, size) || !hop || !link || !port)
		return REACH_BROKEN;
	if (hop->neighbour.has_mac) {
		delivery->source = source_towards(member);
		delivery->ifindex = port->ifindex;
		delivery->mtu = path_mtu(path, link);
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

bool ports_update(struct daemon *daemon)
{
	struct port_range old = daemon->ports;

	ports_spare(&daemon->ports.first, &daemon->ports.count);
	dataplane_set_ports(daemon->dataplane, daemon->ports);
	return memcmp(&old, &daemon->ports, sizeof(old));
}

void vips_update(struct daemon *daemon)
{
	struct label last = {0};

	for_each(service, daemon_model(daemon)->services) {
		for_each(listen, service->listen) {
			struct label address = endpoint_address(&listen->label);

			if (!label_equal(&address, &last))
				dataplane_set_held(daemon->dataplane, &listen->label,
						   network_is_local(daemon->network, &address));
			last = address;
		}
	}
}
