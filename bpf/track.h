/* The life of a flow: which packets keep their backend, and which are placed anew. */
#pragma once
#include "admit.h"
#include "choose.h"
#include "inherit.h"
#include "open.h"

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
	packet->usual = true;
	return true;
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

/* A flow's entry as it was read. */
struct sighting {
	struct flow *flow;
	__u64 life;
	__u16 backend;
	bool found; /* the entry is this tuple's */
	bool known; /* and the packet belongs to its flow */
	bool tagged;
};

INLINE enum drop stay(struct packet *packet, const struct listener_entry *listener,
		      const struct sighting *seen)
{
	__u64 next = life_after(seen->life, packet, listener);

	packet->backend = seen->backend;
	if (next != seen->life &&
	    __sync_val_compare_and_swap(&seen->flow->life, seen->life, next) == seen->life &&
	    life_phase(next) == FLOW_CLOSING && life_phase(seen->life) != FLOW_CLOSING)
		pressure_close(seen->backend);
	return DROP_NONE;
}

/* The backend that got this SYN's last try, if the client never followed that up. */
INLINE __u16 unanswered_by(const struct packet *packet, const struct sighting *seen)
{
	return seen->found && packet_is_syn(packet) && life_phase(seen->life) == FLOW_NEW &&
			       life_expires(seen->life) >= packet->now
		       ? seen->backend
		       : 0;
}

INLINE enum drop place(struct packet *packet, const struct listener_entry *listener,
		       const struct service_entry *service, struct flow_page *page,
		       const struct sighting *seen)
{
	__u16 previous = service->retry_syn ? unanswered_by(packet, seen) : 0;

	packet->backend = choose(packet, service, previous);
	if (!packet->backend)
		return DROP_SHARD_EXHAUSTED;
	if (previous && previous != packet->backend)
		count_event(EVENT_RETRIED);

	__u64 next = seen->known ? life_after(seen->life, packet, listener)
				 : (seen->tagged ? LIFE_TAGGED : 0) |
					   life_make(listener->epoch, FLOW_NEW, packet->tenant,
						     packet->now + listener->brief);

	if (seen->found ? flow_write(seen->flow, seen->life, flow_id(packet->hash, packet->backend),
				     next)
			: flow_insert(page, packet, next)) {
		if (packet->opens)
			pressure_open(packet->backend);
		return DROP_NONE;
	}
	if (seen->tagged)
		return DROP_TAG_UNTRACKED;
	if (forward_translates(state.backends[packet->backend].forward))
		return DROP_NAT_UNTRACKED;
	packet->entry = NO_ENTRY;
	count_event(EVENT_UNTRACKED);
	if (!packet->opens || !service->watches)
		return DROP_NONE;
	/* The flow's next packets will go by hash alone, so this one must too. */
	packet->opens = false;
	packet->backend = choose(packet, service, 0);
	packet->opens = true;
	return packet->backend ? DROP_NONE : DROP_SHARD_EXHAUSTED;
}

/* Every other packet. Sets its tenant and backend, or returns why it must be dropped. */
GLOBAL int track(struct packet *packet, const struct listener_entry *listener,
		 struct flow_page *page)
{
	if (!packet || !listener || !page)
		return DROP_INTERNAL;

	const struct root *root = root_at(packet->root);
	const struct service_entry *service = service_at(root, listener->service);
	struct sighting seen = {.flow = &page->entries[within(packet->entry, FLOW_PAGE_ENTRIES)]};

	if (packet->entry != NO_ENTRY) {
		seen.life = READ_ONCE(seen.flow->life);

		__u64 id = READ_ONCE(seen.flow->id);

		seen.backend = id;
		seen.found = flow_matches(id, packet->hash) && life_phase(seen.life) != FLOW_BUSY;
		seen.known = seen.found && !packet_is_syn(packet) &&
			     life_holds(seen.life, packet, listener);
	}
	seen.tagged = seen.known ? seen.life & LIFE_TAGGED : packet->tag.kind == LABEL_TCP_OPTION;

	bool stays = seen.known && backend_keeps(seen.backend, packet);

	/* Epochs repeat, so a new backend rests on the entry only for a tag that is gone. */
	if (seen.known && (seen.tagged || (stays && life_epoch(seen.life) == listener->epoch)))
		packet->row = packet->tenant = life_tenant(seen.life);
	else
		identify(packet, root, service, listener->service);
	if (!seen.known && packet->tag_lost)
		return DROP_TAG_UNTRACKED;
	/* A TCP packet without SYN is no new connection: it may come from another balancer. */
	packet->opens =
		!seen.known && (packet_protocol(packet) == IPPROTO_UDP || packet_is_syn(packet));
	if (packet->opens && is_returned_probe(packet))
		return DROP_CHECK_LOOP;
	return admit(packet, listener)
		       ?: stays ? stay(packet, listener, &seen)
				: place(packet, listener, service, page, &seen);
}

/* Gives the packet its tenant and its backend, or returns why it must be dropped. */
INLINE enum drop assign(struct packet *packet, const struct listener_entry *listener)
{
	packet->hash = mix(packet->hash);
	packet->now = ticks();

	const struct store *store = store_at(packet->root, 0);
	struct flow_page *page = flow_page(store, packet->hash);

	if (!page)
		return DROP_INTERNAL;

	if (unlikely(packet->tcp_flags == TCP_SYN) && listener->plain && !store[1].pages) {
		int reason = open_plain(packet, listener, page);

		if (likely(reason != NOT_PLAIN))
			return reason;
	}

	touch(&page->entries[first_bucket(packet->hash)]);
	touch_tally(cpu_counters(), packet, listener);

	int index = flow_find(page, packet->hash);

	packet->entry = (__s16)index;
	if (likely(index >= 0 &&
		   follow(&page->entries[within(index, FLOW_PAGE_ENTRIES)], packet, listener)))
		return admit(packet, listener);
	if (index < 0 && unlikely(store[1].pages) && inherit(packet))
		page = flow_page(packet_store(packet), packet->hash);
	return track(packet, listener, page);
}
