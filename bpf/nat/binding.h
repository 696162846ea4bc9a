/* NAT's tables: a flow's binding, and the slot by which its replies find it. */
#pragma once
#include "conntrack/flow.h"

/* The ends of a packet. */
struct tuple {
	struct label source, destination;
};

INLINE struct binding *binding_at(const struct flow_table *flow_table, __u32 index)
{
	union page *page =
		flow_table->nat ? segment_page(flow_table->nat, index / PAGE_BINDINGS) : NULL;

	return page ? &page->bindings[mask(index, PAGE_BINDINGS)] : NULL;
}

/* Whether the binding was made for the flow with this id, and for its present backend. */
INLINE bool binding_serves(const struct binding *binding, __u64 id)
{
	return binding->mark == id >> 32 && binding->backend == (__u16)id && binding->backend;
}

INLINE __u32 binding_kind(const struct binding *binding, bool ipv6, __be16 port)
{
	return endpoint_kind(ipv6, binding->udp ? IPPROTO_UDP : IPPROTO_TCP, port);
}

INLINE const struct source_entry *source_of(const struct binding *binding)
{
	return ANCHOR(&state.sources[mask(binding->source, SOURCE_IDS)]);
}

/* The ends of a reply as the backend sends it. */
INLINE void backend_tuple(const struct packet *packet, const struct binding *binding,
			  struct tuple *tuple, bool ipv6)
{
	const struct backend_entry *backend = backend_at(packet->tables, binding->backend);

	copy_address(tuple->source.words, backend->address);
	tuple->source.kind = binding_kind(binding, ipv6, backend->port ?: binding->vip_port);
	if (!binding->source) {
		copy_address(tuple->destination.words, binding->client);
		tuple->destination.kind = binding_kind(binding, ipv6, binding->client_port);
		return;
	}
	copy_address(tuple->destination.words, source_of(binding)->words);
	if (ipv6)
		tuple->destination.words[3] |= (__u32)binding->host << 16;
	else
		tuple->destination.words[0] |= (__u32)binding->host << 16;
	tuple->destination.kind = binding_kind(binding, ipv6, binding->port);
}

/* The hash that a packet with the ends of backend_tuple() has, without room for those. */
GLOBAL __u64 reply_hash(const struct binding *binding, __u32 tables)
{
	if (!binding)
		return 0;

	const struct backend_entry *backend = backend_at(tables, binding->backend);
	const struct source_entry *source = source_of(binding);
	const struct label_key *key = ANCHOR(&state.flow_key.source);
	bool ipv6 = backend->ipv6;
	__u64 sum = key->kind * binding_kind(binding, ipv6, backend->port ?: binding->vip_port);

	for (int i = 0; i < 4; i++)
		sum = barrier_var(sum + key->words[i] * backend->address[i]);
	key = ANCHOR(&state.flow_key.destination);
	if (!binding->source) {
		for (int i = 0; i < 4; i++)
			sum = barrier_var(sum + key->words[i] * binding->client[i]);
		return mix(sum + key->kind * binding_kind(binding, ipv6, binding->client_port));
	}
	for (int i = 0; i < 4; i++)
		sum = barrier_var(sum + key->words[i] * source->words[i]);
	sum += (ipv6 ? key->words[3] : key->words[0]) * ((__u32)binding->host << 16);
	return mix(sum + key->kind * binding_kind(binding, ipv6, binding->port));
}

INLINE __u32 slot_fingerprint(__u64 hash)
{
	return (__u32)(hash >> 8) | 1;
}

INLINE __u64 *slot_line(const struct flow_table *flow_table, __u64 hash)
{
	union page *page = flow_table->nat ? segment_page(flow_table->nat,
							  flow_table->pages * BINDING_PAGES +
								  scale(hash, flow_table->pages))
					   : NULL;

	return page ? page->lines[mask(hash, PAGE_LINES)] : NULL;
}

/* The ways with the hash's fingerprint, a bit each. */
INLINE __u64 slot_ways(const __u64 *line, __u64 hash)
{
	__u64 ways = 0;

#pragma unroll
	for (int way = 0; way < SLOT_WAYS; way++)
		ways |= below(READ_ONCE(line[way]) >> 32 ^ slot_fingerprint(hash), 1) << way;
	return ways;
}

INLINE __u64 *first_slot(__u64 *line, __u64 ways)
{
	__u64 high = below(ways & 15, 1) * 4;

	return &line[mask(high + ways_first(ways >> high & 15), SLOT_WAYS)];
}

/* A claim tries the ways in this order. */
INLINE __u64 *nth_slot(__u64 *line, __u64 hash, int n)
{
	return &line[mask((hash >> 6) + n, SLOT_WAYS)];
}

/* 0 if there is none for the hash. */
INLINE __u64 slot_find(const struct flow_table *flow_table, __u64 hash)
{
	__u64 *line = slot_line(flow_table, hash);

	if (!line)
		return 0;

	__u64 slot = READ_ONCE(*nth_slot(line, hash, 0));

	if (likely(slot >> 32 == slot_fingerprint(hash)))
		return slot;

	__u64 ways = slot_ways(line, hash);

	return ways ? READ_ONCE(*first_slot(line, ways)) : 0;
}

/* A slot is held if it leads to a live flow whose replies still need it; firmly, if confirmed. */
enum hold { HOLD_NONE, HOLD_WEAK, HOLD_FIRM };

GLOBAL int slot_hold(const struct flow_table *flow_table, __u64 slot, __u32 now, __u32 tables)
{
	if (!flow_table || !slot)
		return HOLD_NONE;

	const struct binding *binding = binding_at(flow_table, slot);
	const struct flow *flow = flow_at(flow_table, slot);

	if (!binding || !flow)
		return HOLD_NONE;

	__u64 flow_state = READ_ONCE(flow->flow_state);

	if (state_expires(flow_state) < now || !binding_serves(binding, READ_ONCE(flow->id)) ||
	    slot_fingerprint(reply_hash(binding, tables)) != slot >> 32)
		return HOLD_NONE;
	return state_phase(flow_state) == FLOW_NEW ? HOLD_WEAK : HOLD_FIRM;
}

/*
 * Leads replies with this hash to the packet's flow, whose binding must already give that hash.
 * False if they belong to another live flow, or if the line is full. With `evict` it takes the
 * place of that flow, or in a full line of an unconfirmed one, whose next packet claims anew.
 */
GLOBAL int slot_claim(const struct packet *packet, __u64 hash, int evict)
{
	if (!packet)
		return false;

	__u64 *line = slot_line(packet_table(packet), hash);
	__u64 wanted = (__u64)slot_fingerprint(hash) << 32 | packet_index(packet);

	if (!line)
		return false;

	__u64 ways = slot_ways(line, hash);

	if (ways) {
		__u64 *slot = first_slot(line, ways), seen = READ_ONCE(*slot);

		return seen == wanted || ((evict || !slot_hold(packet_table(packet), seen,
							       packet->now, packet->tables)) &&
					  __sync_val_compare_and_swap(slot, seen, wanted) == seen);
	}
#pragma nounroll
	for (int i = 0; i < (evict ? 2 : 1) * SLOT_WAYS; i++) {
		__u64 *slot = nth_slot(line, hash, i), seen = READ_ONCE(*slot);

		if (slot_hold(packet_table(packet), seen, packet->now, packet->tables) >
			    (i < SLOT_WAYS ? HOLD_NONE : HOLD_WEAK) ||
		    __sync_val_compare_and_swap(slot, seen, wanted) != seen)
			continue;
		/* Of two CPUs that claim one tuple in different ways, at least one sees both. */
		ways = slot_ways(line, hash);
		if (!(ways & (ways - 1)))
			return true;
		__sync_val_compare_and_swap(slot, wanted, 0);
		break;
	}
	return false;
}
