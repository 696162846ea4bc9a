/* Examines the way to each backend, and what its check found there. */
#include "doctor/internal.h"
#include "model/schema.h"

static void explain_broken(struct doctor *doctor, const struct backend_status *status,
			   const char *fault)
{
	const struct link *link = link_of(status);

	if (status->route_error)
		FIND(doctor, PROBLEM, fault,
		     "Add a route; if it is behind a router, with `via` that",
		     SAY("ip route replace %s dev %s", label_text(&status->backend->address.label),
			 QUOTED(doctor->attachments.at[0].name)));
	else if (!status->has_hop || !link)
		FIND(doctor, PROBLEM, fault, "Give it another address, or remove it",
		     backend_command(doctor, "remove", status).text);
	else if (!status->leaves_by_program)
		FIND(doctor, PROBLEM, fault,
		     SAY("Add %s to \"interfaces\", and reload", link->name),
		     SHARDLB(doctor, "reload"));
	else if (!link->running)
		FIND(doctor, PROBLEM, fault, "Look at its cable or its peer, and bring it up",
		     SAY("ip link set dev %s up", QUOTED(link->name)));
	else if (forward_of(status) == FORWARD_L2 && status->route.gateway.kind)
		FIND(doctor, PROBLEM, fault, "Reach it through a tunnel, and set it up for that",
		     SAY("%s --forward ipip && %s", backend_command(doctor, "set", status).text,
			 setup_command(doctor, status, "").text));
	else if (forward_of(status) != FORWARD_SNAT || doctor->survey->ports.count)
		FIND(doctor, PROBLEM, fault, "Mend that in the file or on the link, and reload",
		     SHARDLB(doctor, "reload"));
}

struct sentence examine_routes(struct doctor *doctor)
{
	for_each(status, *doctor->survey)
		if (status->reach == REACH_BROKEN)
			explain_broken(doctor, status, ABOUT(status, "%s", status->path_fault));
	return sentence_format("every backend has one that XDP can take");
}

struct sentence examine_neighbours(struct doctor *doctor)
{
	uint32_t known = 0;

	for_each(status, *doctor->survey) {
		enum reachability reach = status->reach;

		known += reach == REACH_READY;
		if (reach == REACH_READY || reach == REACH_BROKEN)
			continue;
		if (status->hop_error == -ENOBUFS)
			FIND(doctor, PROBLEM, ABOUT(status, "%s", status->path_fault),
			     "Make room for all backends",
			     SAY("sysctl -w net.ipv%d.neigh.default.gc_thresh3=%d",
				 status->hop_is_ipv6 ? 6 : 4, 2 * MAX_BACKENDS));
		else if (reach == REACH_SILENT && status->route.gateway.kind)
			FIND(doctor, PROBLEM, ABOUT(status, "%s", status->path_fault),
			     "Bring that gateway back, or route the backend by another");
		else if (reach == REACH_SILENT)
			FIND(doctor, PROBLEM, ABOUT(status, "%s", status->path_fault),
			     "Bring that machine back, or remove it if it is gone for good",
			     backend_command(doctor, "remove", status).text);
	}
	return known ? sentence_format("the next hop answers for %u of %u backends", known,
				       doctor->survey->count)
		     : NOT_APPLICABLE;
}

static uint32_t widest_interface(const struct doctor *doctor)
{
	uint32_t widest = 0;

	for_each(link, doctor->links)
		if (is_attached(&doctor->attachments, link->ifindex))
			widest = MAX(widest, link->mtu);
	return widest;
}

static void explain_narrow(struct doctor *doctor, const struct backend_status *status,
			   uint32_t needed, const char *fault)
{
	const struct route *route = &status->route;
	const struct link *link = link_of(status);

	if (link->mtu < needed)
		FIND(doctor, WARNING, fault,
		     "If the network and the backends take larger frames, raise the MTU",
		     SAY("ip link set dev %s mtu %u", QUOTED(link->name), needed));
	else if (route->mtu && route->mtu < needed)
		FIND(doctor, WARNING, fault,
		     "If the way takes larger packets, raise the route's MTU",
		     SAY("ip route replace %s%s dev %s mtu %u",
			 label_text(&status->backend->address.label),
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
	uint32_t arriving = MIN(ETH_DATA_LEN, widest_interface(doctor));
	for_each(status, *doctor->survey) {
		if (status->reach == REACH_BROKEN || !link_of(status))
			continue;

		uint32_t mtu = status->mtu;
		uint32_t overhead = forward_overhead(
			forward_of(status), label_is_ipv6(&status->backend->address.label));
		uint32_t needed = overhead ? ETH_DATA_LEN + overhead : arriving;

		if (mtu < needed)
			explain_narrow(
				doctor, status, needed,
				ABOUT(status,
				      "an MTU of %u leaves room for packets of %u bytes under %s; larger ones are dropped, and their senders told",
				      mtu, mtu - overhead, forward_names[forward_of(status)]));
	}
	return sentence_format("packets of %u bytes fit on every way", arriving);
}

struct sentence examine_backends(struct doctor *doctor)
{
	uint32_t up = 0, unproven = 0;

	for_each(status, *doctor->survey) {
		const struct probe_status *probe = &status->probe;

		up += status->health == HEALTH_UP;
		unproven += status->health == HEALTH_UP &&
			    !forward_translates(forward_of(status)) && !probe->via_vip;
		if (!status->reachable || status->health != HEALTH_DOWN)
			continue;
		if (probe->answers_directly)
			FIND(doctor, PROBLEM, ABOUT(status, "%s", probe->reason), "Set it up",
			     setup_command(doctor, status, "").text);
		else if (!status->backend->drain)
			FIND(doctor, PROBLEM, ABOUT(status, "it is down: %s", status->reason),
			     "Mend its application, or drain it for as long as that takes",
			     backend_command(doctor, "drain", status).text);
	}
	if (unproven)
		return sentence_format("%u up; with no check via the VIP, %u may lack it unnoticed",
				       up, unproven);
	return up ? sentence_format("%u up", up) : NOT_APPLICABLE;
}
