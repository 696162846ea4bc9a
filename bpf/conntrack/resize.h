/*
 * After a change of `max_flows`. An entry holds too little of its hash to be placed in a table of
 * another size, so each flow moves with its next packet. One that finds no room stays where it is.
 */
#pragma once
#include "nat/binding.h"

/* False if the flow has a binding that cannot follow it. The packet has its new entry. */
GLOBAL int move_binding(const struct packet *packet, const struct binding *old)
{
	struct binding *new =
		packet ? binding_at(packet_table(packet), packet_index(packet)) : NULL;

	if (!old || !new)
		return false;
	for (__u32 i = 0; i < sizeof(*new) / sizeof(__u32); i++)
		WRITE_ONCE(((__u32 *)new)[i], READ_ONCE(((const __u32 *)old)[i]));
	return slot_claim(packet, reply_hash(new, packet->tables), false);
}

/* Only a live flow moves: an expired one has no right to its port. */
INLINE bool move_flow(struct packet *packet, const struct flow_table *former, __u32 index)
{
	struct flow_page *page = flow_page(packet_table(packet), packet->hash);
	struct flow *old = flow_at(former, index);

	if (!page || !old)
		return false;

	__u64 id = READ_ONCE(old->id), flow_state = READ_ONCE(old->flow_state);
	const struct binding *binding = binding_at(former, index);

	packet->backend = id;
	packet->tenant = state_tenant(flow_state);
	if (!flow_matches(id, packet->hash) || state_expires(flow_state) < packet->now ||
	    !flow_insert(page, packet, flow_state))
		return false;
	if (binding && binding_serves(binding, id) && !move_binding(packet, binding)) {
		flow_end(&page->entries[mask(packet->entry, FLOW_PAGE_ENTRIES)]);
		return false;
	}
	flow_end(old);
	return true;
}

/* For a flow that the first store lacks. True if it stays in a former one. */
GLOBAL int inherit(struct packet *packet)
{
	if (!packet || !flow_locate(packet) || !packet->flow_table)
		return false;

	__u32 flow_table = packet->flow_table, index = packet_index(packet);

	packet->flow_table = 0;
	if (move_flow(packet, flow_table_at(packet->tables, flow_table), index))
		return false;
	packet->flow_table = flow_table;
	packet->entry = (__s16)(index % FLOW_PAGE_ENTRIES);
	return true;
}
