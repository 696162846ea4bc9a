/*
 * The usual SYN, which is what a flood consists of: a new tuple, in a service where the lots alone
 * choose, and whose best lot is usable. It gets what track() would give it, in one call.
 */
#pragma once
#include "admit.h"
#include "choose.h"
#include "flow.h"
#include "probe.h"
#include "tenant.h"

enum { NOT_PLAIN = -1 };

/* The shard's member with the lowest lot, whatever its state; 0 if the row does not list it. */
INLINE __u32 lowest_lot(const struct packet *packet, const struct root *root,
			const struct service_entry *service, const union page *page, __u32 cell)
{
	__u32 number = page->cells[within(cell, PAGE_CELLS)];

	if (!number)
		return 0;

	__u64 seed = bucket_seed(packet_bucket(packet, root, service->balance)), best = NO_RANK;
	__u32 size = shape_at(root, service, number)->sizes[TIER_SHARD];
	const struct member_entry *members =
		ANCHOR(&root->members[within(service->first_member, MAX_BACKENDS)]);

	if (size > SMALL_GROUP || !size)
		return 0;
#pragma unroll
	for (__u32 i = 0; i < SMALL_GROUP; i++) {
		if (!below(i, size))
			break;

		__u64 at =
			within(page->cells[within(cell + 1 + i, PAGE_CELLS)], MAX_SERVICE_BACKENDS);
		__u64 lot = draw(seed, members[at].seat_low, members[at].seat_high);

		best = least(best, lot << MEMBER_BITS | at);
	}
	return members[within(best, MAX_SERVICE_BACKENDS)].backend;
}

/* Like track(), or else NOT_PLAIN, with nothing changed. */
GLOBAL int open_plain(struct packet *packet, const struct listener_entry *listener,
		      struct flow_page *page)
{
	if (!packet || !listener || !page)
		return DROP_INTERNAL;

	const struct root *root = root_at(packet->root);
	const struct service_entry *service = service_at(root, listener->service);

	identify(packet, root, service, listener->service);

	__u32 cell;
	const union page *row = row_page(packet, service, &cell);

	if (!row)
		return NOT_PLAIN;
	/* Four cache misses, in the time of one. */
	touch(&page->entries[first_bucket(packet->hash)]);
	touch(&row->cells[within(cell, PAGE_CELLS)]);
	touch_tally(cpu_counters(), packet, listener);
	touch(&page->entries[second_bucket(packet->hash)]);
	packet->backend = lowest_lot(packet, root, service, row, cell);
	if (!(READ_ONCE(state.backends[packet->backend].state) & BACKEND_USABLE) ||
	    is_returned_probe(packet) || flow_find(page, packet->hash) != NO_ENTRY)
		return NOT_PLAIN;
	packet->opens = true;

	enum drop reason = admit(packet, listener);

	if (reason)
		packet->backend = 0;
	else if (!flow_insert(page, packet,
			      life_make(listener->epoch, FLOW_NEW, packet->tenant,
					packet->now + listener->brief)))
		count_event(EVENT_UNTRACKED);
	return reason;
}
