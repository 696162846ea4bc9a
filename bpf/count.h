/* Counts packets for their tenant, their backend and their fate, without sharing a cache line. */
#pragma once
#include "packet.h"

INLINE struct cpu_counters *cpu_counters(void)
{
	__u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&counters, &cpu);
}

INLINE void count_event(enum event_counter event)
{
	struct cpu_counters *cpu = cpu_counters();

	if (cpu)
		cpu->events[within(event, COUNTER_ROOM)]++;
}

/* The only way out for a packet that is for a service and is not forwarded. */
INLINE int refuse(enum drop reason)
{
	struct cpu_counters *cpu = cpu_counters();

	if (cpu) {
		cpu->drops[within(reason, COUNTER_ROOM)]++;
		cpu->last_drop = reason;
	}
	return XDP_DROP;
}

/* Empties the tally first, so that a reader can miss these counts but never sees them twice. */
INLINE void tally_flush(struct tally *tally, struct totals *totals, __u32 owner)
{
	struct tally old = *tally;

	if (old.owner == owner) {
		tally->bytes = tally->packets = tally->flows = tally->dropped = tally->over = 0;
		tally->steady = !old.over;
	} else {
		*tally = (struct tally){.owner = owner};
	}
	if (!totals || !old.owner)
		return;
	__sync_fetch_and_add(&totals->packets, old.packets);
	__sync_fetch_and_add(&totals->bytes, old.bytes);
	if (old.flows)
		__sync_fetch_and_add(&totals->flows, old.flows);
	if (old.dropped)
		__sync_fetch_and_add(&totals->dropped, old.dropped);
}

INLINE struct meter *tenant_meter(const struct service_entry *service, __u32 tenant)
{
	__u32 index = tenant_totals_index(service->slots, tenant);
	union page *page = extent_page(&service->meters, index / PAGE_TOTALS);

	return page ? &page->meters[within(index, PAGE_TOTALS)] : NULL;
}

GLOBAL int flush_tenant(struct tally *tally, __u32 owner, __u32 root, const struct label *sender)
{
	if (!tally || !sender)
		return 0;
	if (sender->kind)
		*ANCHOR(&state.witnesses[within(owner_tally_index(owner), TENANT_TALLIES)]) =
			(struct witness){owner, *sender};

	__u32 old = tally->owner, over = tally->over;
	const struct service_entry *service = service_at(root_at(root), old >> TENANT_BITS);
	__u32 index = tenant_totals_index(service->slots, old & TENANT_MASK);
	union page *page = extent_page(&service->totals, index / PAGE_TOTALS);

	tally_flush(tally, page ? &page->totals[within(index, PAGE_TOTALS)] : NULL, owner);

	struct meter *meter = over ? tenant_meter(service, old & TENANT_MASK) : NULL;

	if (meter)
		__sync_fetch_and_add(&meter->over, over);
	return 0;
}

GLOBAL int flush_backend(struct tally *tally, __u32 owner)
{
	if (tally)
		tally_flush(tally, &state.backend_totals[within(tally->owner, BACKEND_IDS)], owner);
	return 0;
}

/* These two take either kind of tally. */
#define tally_is_due(tally, wanted) \
	unlikely((tally)->owner != (wanted) || (tally)->bytes >= TALLY_FLUSH)
#define tally_add(tally, length) ((tally)->packets++, (tally)->bytes += (length))

/* Of kind 0 where the tenant came from a tag that only the SYN carried. */
INLINE const struct label *packet_sender(const struct packet *packet)
{
	return unlikely(packet->tag.kind || packet->tag_lost) && packet->form < FORM_LATER_FRAGMENT
		       ? (const void *)packet + offsetof(struct packet, tag)
		       : &packet->source;
}

INLINE struct tally *tenant_tally(struct cpu_counters *cpu, __u32 owner, __u32 root,
				  const struct label *sender)
{
	struct tally *tally =
		ANCHOR(&cpu->tenants[within(owner_tally_index(owner), TENANT_TALLIES)]);

	if (tally_is_due(tally, owner))
		flush_tenant(tally, owner, root, sender);
	return tally;
}

/* A tenant's counters hold all that it sends, whether or not it is forwarded. */
INLINE void count_pending(struct cpu_counters *cpu, __u32 root)
{
	struct pending *last = &cpu->pending;
	__u32 owner = last->owner;

	if (unlikely(!owner))
		return;
	last->owner = 0;

	struct tally *tally = tenant_tally(cpu, owner, root, &last->sender);

	tally_add(tally, last->length);
	if (unlikely(!last->backend)) {
		tally->dropped++;
		return;
	}
	tally->flows += last->opens;
	tally = ANCHOR(&cpu->backends[within(last->backend, BACKEND_TALLIES)]);
	if (tally_is_due(tally, last->backend))
		flush_backend(tally, last->backend);
	tally_add(tally, last->length);
	tally->flows += last->opens;
}

/* Where to note the tally of the packet's source: its /24, or its /48. Any guess is safe. */
INLINE __u16 *tally_hint(struct cpu_counters *cpu, const struct packet *packet)
{
	__u32 bits = packet_is_ipv6(packet)
			     ? packet->source.words[0] + (packet->source.words[1] << 16)
			     : packet->source.words[0] << 8;

	return &cpu->hints[within(bits * 0x9e3779b1 >> 16, TENANT_TALLIES)];
}

/* Starts the load of the tally that will be needed next. A budget needs this packet's own. */
INLINE void touch_tally(struct cpu_counters *cpu, const struct packet *packet,
			const struct listener_entry *listener)
{
	if (cpu)
		touch(&cpu->tenants[within(listener->metered
						   ? *tally_hint(cpu, packet)
						   : owner_tally_index(cpu->pending.owner),
					   TENANT_TALLIES)]);
}

INLINE void count(const struct packet *packet, __u32 service, enum drop reason)
{
	struct cpu_counters *cpu = cpu_counters();

	if (!cpu)
		return;
	count_pending(cpu, packet->root);
	cpu->pending.length = packet->length;
	cpu->pending.backend = likely(!reason) ? packet->backend : 0;
	cpu->pending.opens = packet->opens;
	cpu->pending.sender = *packet_sender(packet);
	WRITE_ONCE(cpu->pending.owner, tenant_owner(service, packet->tenant));
}

INLINE void reply_flush(struct reply_tally *tally, struct totals *totals, __u32 owner)
{
	struct reply_tally old = *tally;

	*tally = (struct reply_tally){.owner = owner};
	if (!totals || !old.owner)
		return;
	__sync_fetch_and_add(&totals->packets, old.packets);
	__sync_fetch_and_add(&totals->bytes, old.bytes);
}

GLOBAL int flush_tenant_replies(struct reply_tally *tally, __u32 owner, __u32 root)
{
	if (!tally)
		return 0;

	const struct service_entry *service =
		service_at(root_at(root), tally->owner >> TENANT_BITS);
	__u32 index = tenant_totals_index(service->slots, tally->owner & TENANT_MASK);
	union page *page = extent_page(&service->replies, index / PAGE_TOTALS);

	reply_flush(tally, page ? &page->totals[within(index, PAGE_TOTALS)] : NULL, owner);
	return 0;
}

INLINE void count_reply(const struct packet *packet)
{
	struct cpu_counters *cpu = cpu_counters();
	__u32 owner = tenant_owner(packet->service, packet->tenant);

	if (!cpu)
		return;

	struct reply_tally *tally =
		ANCHOR(&cpu->tenant_replies[within(owner_tally_index(owner), TENANT_TALLIES)]);

	if (tally_is_due(tally, owner))
		flush_tenant_replies(tally, owner, packet->root);
	tally_add(tally, packet->length);
	tally = ANCHOR(&cpu->backend_replies[within(packet->backend, BACKEND_TALLIES)]);
	if (tally_is_due(tally, packet->backend))
		reply_flush(tally, &state.backend_replies[within(tally->owner, BACKEND_IDS)],
			    packet->backend);
	tally_add(tally, packet->length);
}
