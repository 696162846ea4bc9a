/* Examines the kernel and the interfaces. */
#include <sys/utsname.h>

#include "doctor/internal.h"
#include "io/device.h"
#include "model/schema.h"

/* With any driver's headroom, a frame of this MTU fits in a page. */
enum { ONE_BUFFER_MTU = 3400 };

/* The program has loaded, so the kernel is new enough for all the rest. */
struct sentence examine_kernel(struct doctor *doctor)
{
	struct utsname system;

	uname(&system);
	for_each(attachment, doctor->attachments) {
		const struct link *link = links_find(&doctor->links, attachment->ifindex);

		if (strverscmp(system.release, "6.3") < 0 && doctor->attachments.count > 1 &&
		    link && link->mtu > ONE_BUFFER_MTU && attachment->mode == XDP_NATIVE)
			FIND(doctor, WARNING,
			     SAY("Linux %s cannot hand the jumbo frames of %s to another interface, so they count as too big",
				 system.release, link->name),
			     "Upgrade to Linux 6.3, or lower the MTU on that network and here",
			     SAY("ip link set dev %s mtu %d", QUOTED(link->name), ONE_BUFFER_MTU));
	}
	return sentence_format("Linux %s", system.release);
}

static bool any_runs_native(const struct doctor *doctor)
{
	for_each(attachment, doctor->attachments)
		if (attachment->ifindex && attachment->mode == XDP_NATIVE)
			return true;
	return false;
}

struct sentence examine_attachments(struct doctor *doctor)
{
	for_each(attachment, doctor->attachments) {
		const struct link *link = links_find(&doctor->links, attachment->ifindex);
		const char *name = attachment->name;

		if (!link && !attachment->exists)
			FIND(doctor, PROBLEM, SAY("there is no interface %s", name),
			     "Bring it back, or take it out of \"interfaces\" and reload",
			     SHARDLB(doctor, "reload"));
		else if (!link)
			FIND(doctor, PROBLEM, SAY("the program is not on %s", name),
			     "The daemon's log says why. If another program took its place, remove that",
			     SAY("ip link set dev %s xdp off", QUOTED(name)));
		else if (!link->running)
			FIND(doctor, PROBLEM, SAY("%s is down, or has no carrier", name),
			     "Look at its cable or its peer, and bring it up",
			     SAY("ip link set dev %s up", QUOTED(name)));
		else if (attachment->mode == XDP_GENERIC && any_runs_native(doctor))
			FIND(doctor, PROBLEM,
			     SAY("%s runs generic XDP, and the interfaces in native mode cannot hand it packets",
				 name),
			     "Set xdp_mode: generic, detach, which stops all traffic, and start the daemon again",
			     SHARDLB(doctor, "detach"));
		else if (attachment->mode == XDP_GENERIC && doctor->model->xdp_mode == XDP_AUTO)
			FIND(doctor, WARNING, SAY("%s runs generic XDP, which is slower", name),
			     "Set xdp_mode: generic to accept that. Or mend what the daemon's log gave as the reason, detach, which stops all traffic, and start it again",
			     SHARDLB(doctor, "detach"));
	}
	return sentence_format("the program is on %u interface%s, in %s mode",
			       doctor->attachments.count, plural(doctor->attachments.count),
			       xdp_mode_names[doctor->attachments.at[0].mode]);
}

static bool carries_vlans(const struct doctor *doctor, uint32_t ifindex)
{
	for_each(link, doctor->links)
		if (link->vlan_protocol && link->parent == ifindex)
			return true;
	return false;
}

static void examine_stripping(struct doctor *doctor, const struct attachment *attachment)
{
	for_each(service, doctor->model->services) {
		bool names = service->identify.tag.from == LABEL_VLAN;

		if (names ||
		    (service_translates(service) && carries_vlans(doctor, attachment->ifindex)))
			FIND(doctor, PROBLEM,
			     SAY("%s strips VLAN tags before XDP sees them, and %s needs them to %s",
				 attachment->name, service->name,
				 names ? "tell tenants apart" : "send replies back"),
			     "Turn that off",
			     SAY("ethtool -K %s rxvlan off", QUOTED(attachment->name)));
	}
}

struct sentence examine_offloads(struct doctor *doctor)
{
	for_each(attachment, doctor->attachments) {
		struct offloads offloads = device_offloads(attachment->name);
		bool gro = offloads.gro && attachment->mode == XDP_GENERIC;

		if (offloads.strips_vlans)
			examine_stripping(doctor, attachment);
		if (offloads.lro || gro)
			FIND(doctor, PROBLEM,
			     SAY("%s merges packets (%s) before XDP sees them, into ones too big to send",
				 attachment->name, gro ? "GRO" : "LRO"),
			     "Turn that off",
			     SAY("ethtool -K %s%s%s", QUOTED(attachment->name),
				 gro ? " gro off" : "", offloads.lro ? " lro off" : ""));
	}
	return sentence_format("none merges packets, or strips tags that are needed");
}

static struct sentence peer_command(const struct peer *peer, const char *setting)
{
	return sentence_format("%s%s%sethtool -K %s %s", peer->namespace[0] ? "ip netns exec " : "",
			       peer->namespace[0] ? QUOTED(peer->namespace) : "",
			       peer->namespace[0] ? " " : "", QUOTED(peer->name), setting);
}

static void examine_peer(struct doctor *doctor, const struct attachment *attachment,
			 const struct peer *peer)
{
	const char *place =
		peer->elsewhere && !peer->namespace[0] ? "in the peer's namespace" : NULL;
	bool native = attachment->mode == XDP_NATIVE;

	/* Either makes a veth poll for frames. */
	if (native && !peer->has_program && !peer->offloads.gro)
		FIND(doctor, peer->offloads.known ? PROBLEM : WARNING,
		     SAY("%s, the peer of %s, has no XDP program, so what is sent to it vanishes%s",
			 peer->name, attachment->name,
			 peer->offloads.known ? "" : " unless it has GRO on"),
		     "Give it one, or turn its GRO on", peer_command(peer, "gro on").text, place);
	if (peer->offloads.leaves_checksums && (native || model_translates(doctor->model)))
		FIND(doctor, WARNING,
		     SAY("%s, the peer of %s, offloads checksums, so packets that start on this machine are forwarded without a valid one",
			 peer->name, attachment->name),
		     "Turn that off", peer_command(peer, "tx off").text, place);
}

struct sentence examine_peers(struct doctor *doctor)
{
	bool any = false, all_seen = true;

	for_each(attachment, doctor->attachments) {
		struct peer peer;

		if (!attachment->ifindex || !device_offloads(attachment->name).veth)
			continue;

		bool seen = device_peer(doctor->netlink, attachment->ifindex, &peer);

		if (seen)
			examine_peer(doctor, attachment, &peer);
		any = true;
		all_seen &= seen && peer.offloads.known;
	}
	return any ? sentence_format("nothing is wrong with the peers%s",
				     all_seen ? "" : ", as far as they can be seen from here")
		   : NOT_APPLICABLE;
}
