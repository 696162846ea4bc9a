/* Examines the way to each backend, and what its check found there. */
#include "daemon/doctor.h"
#include "model/schema.h"

#define ABOUT(member, format, ...) \
	SAY("%s: %s: " format, (member)->service->name, (member)->backend->name, __VA_ARGS__)

static enum forward forward_of(const struct member *member)
{
	return backend_forward(member->service, member->backend);
}

static const struct link *link_of(const struct member *member)
{
	return network_link(member->daemon->network, member->path->route.ifindex);
}

static enum reachability reach_of(const struct member *member, struct sentence *reason)
{
	return delivery_find(member, &(struct delivery){0}, reason->text, sizeof(reason->text));
}

static bool leaves_by_program(const struct daemon *daemon, const struct link *link)
{
	while (link && link->vlan_protocol && !interfaces_include(daemon, link->ifindex))
		link = network_link(daemon->network, link->parent);
	return link && interfaces_include(daemon, link->ifindex);
}

static struct sentence setup_command(const struct doctor *doctor, const struct member *member)
{
	return sentence_format("%s | ssh root@%s sh", backend_command(doctor, "setup", member).text,
			       label_text(&member->backend->address.label));
}

static void explain_broken(struct doctor *doctor, const struct member *member, const char *fault)
{
	const struct path *path = member->path;
	const struct link *link = link_of(member);

	if (path->error)
		FIND(doctor, PROBLEM, fault,
		     "Add a route; if it is behind a router, with `via` that",
		     SAY("ip route replace %s dev %s", label_text(&path->destination),
			 QUOTED(doctor->daemon->attachments[0].name)));
	else if (!path->hop || !link)
		FIND(doctor, PROBLEM, fault, "Give it another address, or remove it",
		     backend_command(doctor, "remove", member).text);
	else if (!leaves_by_program(doctor->daemon, link))
		FIND(doctor, PROBLEM, fault,
		     SAY("Add %s to \"interfaces\", and reload", link->name),
		     SAY("%s reload", doctor->shardlb));
	else if (!link->running)
		FIND(doctor, PROBLEM, fault, "Look at its cable or its peer, and bring it up",
		     SAY("ip link set dev %s up", QUOTED(link->name)));
	else if (forward_of(member) == FORWARD_L2 && path->route.gateway.kind)
		FIND(doctor, PROBLEM, fault, "Reach it through a tunnel, and set it up for that",
		     SAY("%s --forward ipip && %s", backend_command(doctor, "set", member).text,
			 setup_command(doctor, member).text));
	else if (forward_of(member) != FORWARD_SNAT || doctor->daemon->ports.count)
		FIND(doctor, PROBLEM, fault, "Mend that in the file or on the link, and reload",
		     SAY("%s reload", doctor->shardlb));
}

struct sentence examine_routes(struct doctor *doctor)
{
	struct sentence reason;

	for_each_member(member, doctor->daemon)
		if (reach_of(member, &reason) == REACH_BROKEN)
			explain_broken(doctor, member, ABOUT(member, "%s", reason.text));
	return sentence_format("every backend has one that XDP can take");
}

struct sentence examine_neighbours(struct doctor *doctor)
{
	struct sentence reason;
	uint32_t known = 0, all = 0;

	for_each_member(member, doctor->daemon) {
		enum reachability reach = reach_of(member, &reason);

		all++;
		known += reach == REACH_READY;
		if (reach == REACH_READY || reach == REACH_BROKEN)
			continue;
		if (member->path->hop->error == -ENOBUFS)
			FIND(doctor, PROBLEM, ABOUT(member, "%s", reason.text),
			     "Make room for all backends",
			     SAY("sysctl -w net.ipv%d.neigh.default.gc_thresh3=%d",
				 label_is_ipv6(&member->path->hop->neighbour.address) ? 6 : 4,
				 2 * MAX_BACKENDS));
		else if (reach == REACH_SILENT && member->path->route.gateway.kind)
			FIND(doctor, PROBLEM, ABOUT(member, "%s", reason.text),
			     "Bring that gateway back, or route the backend by another");
		else if (reach == REACH_SILENT)
			FIND(doctor, PROBLEM, ABOUT(member, "%s", reason.text),
			     "Bring that machine back, or remove it if it is gone for good",
			     backend_command(doctor, "remove", member).text);
	}
	return known ? sentence_format("the next hop answers for %u of %u backends", known, all)
		     : NOT_APPLICABLE;
}

static uint32_t widest_interface(const struct daemon *daemon)
{
	uint32_t widest = 0;

	for_each(link, *network_links(daemon->network))
		if (interfaces_include(daemon, link->ifindex))
			widest = MAX(widest, link->mtu);
	return widest;
}

static void explain_narrow(struct doctor *doctor, const struct member *member, uint32_t needed,
			   const char *fault)
{
	const struct route *route = &member->path->route;
	const struct link *link = link_of(member);

	if (link->mtu < needed)
		FIND(doctor, WARNING, fault,
		     "If the network and the backends take larger frames, raise the MTU",
		     SAY("ip link set dev %s mtu %u", QUOTED(link->name), needed));
	else if (route->mtu && route->mtu < needed)
		FIND(doctor, WARNING, fault,
		     "If the way takes larger packets, raise the route's MTU",
		     SAY("ip route replace %s%s dev %s mtu %u",
			 label_text(&member->path->destination),
			 route->gateway.kind
				 ? SAY(" via %s %s",
				       label_is_ipv6(&route->gateway) ? "inet6" : "inet",
				       label_text(&route->gateway))
				 : "",
			 QUOTED(link->name), needed));
	else
		FIND(doctor, WARNING, fault,
		     SAY("A router reported that. Raise the MTU along the way to %u", needed));
}

struct sentence examine_mtu(struct doctor *doctor)
{
	uint32_t arriving = MIN(ETH_DATA_LEN, widest_interface(doctor->daemon));
	struct sentence reason;

	for_each_member(member, doctor->daemon) {
		if (reach_of(member, &reason) == REACH_BROKEN)
			continue;

		uint32_t mtu = path_mtu(member->path, link_of(member));
		uint32_t overhead = forward_overhead(forward_of(member),
						     label_is_ipv6(&member->path->destination));
		uint32_t needed = overhead ? ETH_DATA_LEN + overhead : arriving;

		if (mtu < needed)
			explain_narrow(
				doctor, member, needed,
				ABOUT(member,
				      "an MTU of %u leaves room for packets of %u bytes under %s; larger ones are dropped, and their senders told",
				      mtu, mtu - overhead, forward_names[forward_of(member)]));
	}
	return sentence_format("packets of %u bytes fit on every way", arriving);
}

struct sentence examine_backends(struct doctor *doctor)
{
	uint32_t up = 0, unproven = 0;

	for_each_member(member, doctor->daemon) {
		const struct probe *probe = member->probe;

		up += member->health == HEALTH_UP;
		unproven += member->health == HEALTH_UP &&
			    !forward_translates(forward_of(member)) &&
			    (!probe->vip.kind || probe->check.type == CHECK_NONE);
		if (!member->reachable || member->health != HEALTH_DOWN)
			continue;
		if (probe->answers_directly)
			FIND(doctor, PROBLEM, ABOUT(member, "%s", probe->reason), "Set it up",
			     setup_command(doctor, member).text);
		else if (!member->backend->drain)
			FIND(doctor, PROBLEM,
			     ABOUT(member, "it is down: %s", member_reason(member)),
			     "Mend its application, or drain it for as long as that takes",
			     backend_command(doctor, "drain", member).text);
	}
	if (unproven)
		return sentence_format("%u up; with no check via the VIP, %u may lack it unnoticed",
				       up, unproven);
	return up ? sentence_format("%u up", up) : NOT_APPLICABLE;
}
