/* NAT on the way back. A packet is a reply only if a flow has exactly its ends. */
#pragma once
#include "answer.h"
#include "fragment.h"
#include "nat.h"

enum { NO_REPLY = -1 };

/* The flow's index in the packet's store, or NO_REPLY. */
GLOBAL int find_asker(const struct packet *packet)
{
	if (!packet)
		return NO_REPLY;

	const struct store *store = packet_store(packet);
	__u64 slot = slot_find(store, mix(packet->hash));

	if (!slot)
		return NO_REPLY;

	const struct binding *binding = binding_at(store, slot);
	const struct flow *flow = flow_at(store, slot);
	struct tuple tuple;

	if (!binding || !flow || !binding_serves(binding, READ_ONCE(flow->id)))
		return NO_REPLY;
	backend_tuple(binding, &tuple);
	return label_equal(&tuple.source, &packet->source) &&
			       label_equal(&tuple.destination, &packet->destination)
		       ? (int)slot
		       : NO_REPLY;
}

/* Sets the hop, and returns its MTU; 0 if its interface has gone. */
INLINE __u32 way_back(const struct binding *binding, struct hop_entry *hop)
{
	__u16 *macs = (__u16 *)hop->macs;

#pragma nounroll
	for (int i = 0; i < MAX_INTERFACES; i++) {
		const struct link_entry *link = ANCHOR(&state.links[i]);

		if (link->ifindex != binding->ifindex)
			continue;
		for (int word = 0; word < 3; word++) {
			macs[word] = binding->mac[word];
			macs[3 + word] = link->mac[word];
		}
		hop->ifindex = binding->ifindex;
		hop->vlans[0] = binding->vlans[0];
		hop->vlans[1] = binding->vlans[1];
		return hop->vlans[0] ? link->mtus[1] : link->mtus[0];
	}
	return 0;
}

/* `ends` are those of the reply as the client gets it. Returns the verdict. */
GLOBAL int send_reply(struct xdp_md *ctx, const struct packet *packet,
		      const struct binding *binding, const struct tuple *ends, __u32 service)
{
	struct hop_entry hop __attribute__((aligned(8))) = {0};

	if (!packet || !binding || !ends)
		return XDP_ABORTED;

	__u32 room = way_back(binding, &hop);
	enum drop reason = packet->defect ?: check_size(ctx, packet, &hop, room);

	if (unlikely(reason == DROP_TOO_BIG))
		return refuse_too_big(ctx, packet, hop.ifindex, room);
	if (unlikely(packet->form == FORM_FIRST_FRAGMENT))
		remember_fragment(ctx, packet, packet->backend);
	reason = reason ?: translate(ctx, packet, &ends->source, &ends->destination);
	if (reason)
		return refuse(reason);
	if (!reframe(ctx, packet, &hop, 0, packet_is_ipv6(packet)) || !push_tags(ctx, &hop))
		return refuse(DROP_NO_HEADROOM);
	count_reply(packet, service);
	return transmit(ctx, &hop);
}

/* Once a flow has closed, its client or the host may use the port to reach the backend directly. */
INLINE bool starts_direct_connection(const struct packet *packet, const struct binding *binding)
{
	return unlikely(packet->tcp_flags & TCP_SYN) && is_closed(binding);
}

/* Returns the verdict, or NO_REPLY if the flow has ended. */
GLOBAL int pass_back(struct xdp_md *ctx, struct packet *packet, __u32 index)
{
	if (!packet)
		return NO_REPLY;

	struct binding *binding = binding_at(packet_store(packet), index);
	struct flow *flow = flow_at(packet_store(packet), index);
	struct tuple ends;

	if (!binding || !flow)
		return NO_REPLY;
	copy_address(ends.source.words, binding->vip);
	copy_address(ends.destination.words, binding->client);
	ends.source.kind = binding_kind(binding, packet_is_ipv6(packet), binding->vip_port);
	ends.destination.kind = binding_kind(binding, packet_is_ipv6(packet), binding->client_port);
	settle(&ends);

	const struct listener_entry *listener =
		search_listeners(root_at(packet->root), &ends.source,
				 label_sum(&state.flow_key.destination, &ends.source), true);
	__u64 life = READ_ONCE(flow->life);

	packet->now = ticks();
	if (!listener || !life_holds(life, packet, listener))
		return NO_REPLY;
	if (starts_direct_connection(packet, binding)) {
		binding->backend = 0;
		return NO_REPLY;
	}
	packet->tenant = life_tenant(life);
	packet->backend = binding->backend;
	if (packet->form < FORM_LATER_FRAGMENT && !packet->defect)
		tend_life(packet, listener, flow, binding, SIDE_BACKEND);
	return send_reply(ctx, packet, binding, &ends, listener->service);
}

/* For a packet with ports that matches no listener. Returns the verdict, or NO_REPLY. */
INLINE int nat_reply(struct xdp_md *ctx, struct packet *packet)
{
	int store = store_at(packet->root, 1)->pages ? MAX_STORES - 1 : 0;

	/* Oldest first, so that a flow on the move is not missed. */
#pragma nounroll
	for (; store >= 0; store--) {
		packet->store = store;

		int index = find_asker(packet);
		int verdict = index == NO_REPLY ? NO_REPLY : pass_back(ctx, packet, index);

		if (verdict != NO_REPLY)
			return verdict;
	}
	return NO_REPLY;
}
