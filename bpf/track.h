/* The life of a flow: which packets keep their backend, and which are placed anew. */
#pragma once
#include "choose.h"
#include "flow.h"
#include "tenant.h"

INLINE bool backend_keeps(__u16 backend, const struct packet *packet)
{
	__u32 bit = packet_protocol(packet) == IPPROTO_TCP ? BACKEND_KEEPS_TCP : BACKEND_KEEPS_UDP;

	return READ_ONCE(state.backends[backend].state) & bit;
}

/* The usual packet: its flow is confirmed and its entry needs no change. */
INLINE bool follow(const struct flow *flow, struct packet *packet,
		   const struct listener_entry *listener)
{
	__u64 id = READ_ONCE(flow->id), life = READ_ONCE(flow->life);

	if (packet->tcp_flags & (TCP_SYN | TCP_FIN | TCP_RST) ||
	    life >> 54 != life_make(listener->epoch, FLOW_CONFIRMED, 0, 0) >> 54 ||
	    life_expires(life) < packet->now + listener->idle || !flow_matches(id, packet->hash) ||
	    !backend_keeps(id, packet))
		return false;
	packet->backend = id;
	packet->tenant = life_tenant(life);
	return true;
}

/*
 * A client that has sent FIN may wait long for the answer. Its entry soon counts as free, but
 * serves until someone needs the room.
 */
INLINE bool life_holds(__u64 life, const struct packet *packet,
		       const struct listener_entry *listener)
{
	__u32 grace = life_phase(life) == FLOW_CLOSING ? listener->idle : 0;

	return life_phase(life) != FLOW_BUSY && life_expires(life) + grace >= packet->now;
}

/* The entry's life after a packet that is not the flow's first. */
INLINE __u64 life_after(__u64 life, const struct packet *packet,
			const struct listener_entry *listener)
{
	bool closing = life_phase(life) == FLOW_CLOSING || packet->tcp_flags & (TCP_FIN | TCP_RST);
	/* The extra eighth lets follow() leave the entry's cache line clean in the meantime. */
	__u32 span = closing ? listener->brief : listener->idle + listener->idle / 8;

	return (life & LIFE_TAGGED) |
	       life_make(listener->epoch, closing ? FLOW_CLOSING : FLOW_CONFIRMED, packet->tenant,
			 packet->now + span);
}

/* Every other packet. Sets its tenant and backend, or returns why it must be dropped. */
GLOBAL int track(struct packet *packet, const struct listener_entry *listener,
		 struct flow_page *page, int index)
{
	if (!packet || !listener || !page)
		return DROP_INTERNAL;

	const struct root *root = root_at(packet->root);
	const struct service_entry *service = service_at(root, listener->service);
	struct flow *flow = &page->entries[within(index, FLOW_PAGE_ENTRIES)];
	__u64 id = 0, life = 0, tagged = packet->tag.kind == LABEL_TCP_OPTION ? LIFE_TAGGED : 0;
	bool found = false, known = false;

	if (index >= 0) {
		life = READ_ONCE(flow->life);
		id = READ_ONCE(flow->id);
		found = flow_matches(id, packet->hash) && life_phase(life) != FLOW_BUSY;
		known = found && !packet_is_syn(packet) && life_holds(life, packet, listener);
	}
	if (known)
		tagged = life & LIFE_TAGGED;

	bool stays = known && backend_keeps(id, packet);

	/* An epoch is short, so a new backend never rests on it, only on a tag that cannot be read
	 * again. */
	if (known && (tagged || (stays && life_epoch(life) == listener->epoch)))
		packet->tenant = life_tenant(life);
	else
		packet->tenant = identify(packet, root, service);
	if (stays) {
		__u64 next = life_after(life, packet, listener);

		packet->backend = id;
		if (next != life)
			__sync_val_compare_and_swap(&flow->life, life, next);
		return DROP_NONE;
	}
	if (!known && packet->tag_lost)
		return DROP_TAG_UNTRACKED;
	packet->backend = choose(packet, root, service);
	if (!packet->backend)
		return DROP_SHARD_EXHAUSTED;

	__u64 next = known ? life_after(life, packet, listener)
			   : tagged | life_make(listener->epoch, FLOW_NEW, packet->tenant,
						packet->now + listener->brief);

	/* A TCP packet without SYN is no new connection: it may come from another balancer. */
	packet->opens = packet_protocol(packet) == IPPROTO_UDP || packet_is_syn(packet);
	if (found ? flow_write(flow, life, flow_id(packet->hash, packet->backend), next)
		  : flow_insert(page, packet, next))
		return DROP_NONE;
	if (tagged)
		return DROP_TAG_UNTRACKED;
	count_event(EVENT_UNTRACKED);
	return DROP_NONE;
}

/* Gives the packet its tenant and its backend, or returns why it must be dropped. */
INLINE enum drop assign(struct packet *packet, const struct listener_entry *listener)
{
	packet->hash = mix(packet->hash);
	packet->now = bpf_jiffies64() >> TICK_SHIFT;

	struct flow_page *page = flow_page(packet->hash);

	if (!page)
		return DROP_INTERNAL;

	/* A SYN is in neither bucket, so both cache misses may as well start now. */
	if (packet->tcp_flags & TCP_SYN)
		(void)READ_ONCE(page->entries[second_bucket(packet->hash)].id);

	int index = flow_find(page, packet->hash);

	if (likely(index >= 0 &&
		   follow(&page->entries[within(index, FLOW_PAGE_ENTRIES)], packet, listener)))
		return DROP_NONE;
	return track(packet, listener, page, index);
}
