/* The flow table: finding an entry, and finding room for one. */
#pragma once
#include "observe/count.h"

enum { ALL_WAYS = (1 << FLOW_WAYS) - 1 };

/* No tenant takes a bucket's last entry, so no tenant can fill the table. */
enum { TENANT_WAYS = FLOW_WAYS - 1 };

/* The page comes from the hash's top bits and the buckets from its low ones. */
INLINE struct flow_page *flow_page(const struct flow_table *flow_table, __u64 hash)
{
	return (struct flow_page *)segment_page(flow_table->flows, scale(hash, flow_table->pages));
}

INLINE const struct flow_table *packet_table(const struct packet *packet)
{
	return flow_table_at(packet->tables, packet->flow_table);
}

/* The place of the packet's entry in its whole store. */
INLINE __u32 packet_index(const struct packet *packet)
{
	return scale(packet->hash, packet_table(packet)->pages) * FLOW_PAGE_ENTRIES + packet->entry;
}

INLINE struct flow *flow_at(const struct flow_table *flow_table, __u32 index)
{
	union page *page = segment_page(flow_table->flows, index / FLOW_PAGE_ENTRIES);

	return page ? &page->flows.entries[mask(index, FLOW_PAGE_ENTRIES)] : NULL;
}

INLINE __u64 first_bucket(__u64 hash)
{
	return mask(hash, FLOW_PAGE_BUCKETS) * FLOW_WAYS;
}

INLINE __u64 second_bucket(__u64 hash)
{
	return mask(hash ^ (hash >> 6 | 1), FLOW_PAGE_BUCKETS) * FLOW_WAYS;
}

INLINE __u64 flow_id(__u64 hash, __u16 backend)
{
	return hash << 16 | backend;
}

INLINE bool flow_matches(__u64 id, __u64 hash)
{
	return (id ^ hash << 16) <= 0xffff;
}

/* The index of the flow's entry, live or not, or NO_ENTRY. */
INLINE int flow_find(const struct flow_page *page, __u64 hash)
{
#pragma unroll
	for (int second = 0; second < 2; second++) {
		__u64 bucket = second ? second_bucket(hash) : first_bucket(hash);
		const struct flow *entries = &page->entries[bucket];

#pragma unroll
		for (int way = 0; way < FLOW_WAYS; way++)
			if (flow_matches(READ_ONCE(entries[way].id), hash))
				return (int)bucket + way;
	}
	return NO_ENTRY;
}

GLOBAL int find_in_table(struct packet *packet)
{
	if (!packet)
		return false;

	const struct flow_table *flow_table = packet_table(packet);
	const struct flow_page *page =
		flow_table->pages ? flow_page(flow_table, packet->hash) : NULL;

	packet->entry = (__s16)(page ? flow_find(page, packet->hash) : NO_ENTRY);
	return packet->entry != NO_ENTRY;
}

/* Sets the packet's store and entry. Oldest first, so that an entry on the move is not missed. */
INLINE bool flow_locate(struct packet *packet)
{
#pragma nounroll
	for (int flow_table = MAX_FLOW_TABLES - 1; flow_table >= 0; flow_table--) {
		packet->flow_table = flow_table;
		if (find_in_table(packet))
			return true;
	}
	return false;
}

/*
 * A client that has sent FIN may wait long for the answer. Its entry soon counts as free, but
 * serves until someone needs the room.
 */
INLINE bool state_holds(__u64 flow_state, const struct packet *packet,
			const struct listener_entry *listener)
{
	__u32 grace = state_phase(flow_state) == FLOW_CLOSING ? listener->idle : 0;

	return state_phase(flow_state) != FLOW_BUSY &&
	       state_expires(flow_state) + grace >= packet->now;
}

INLINE void flow_end(struct flow *flow)
{
	WRITE_ONCE(flow->id, 0);
	WRITE_ONCE(flow->flow_state, 0);
}

/* Replaces the entry if it still has the life that the caller saw. */
INLINE bool flow_write(struct flow *flow, __u64 seen, __u64 id, __u64 flow_state)
{
	__u64 busy = state_make(0, FLOW_BUSY, 0, state_expires(flow_state));

	if (__sync_val_compare_and_swap(&flow->flow_state, seen, busy) != seen)
		return false;
	WRITE_ONCE(flow->id, id);
	WRITE_ONCE(flow->flow_state, flow_state);
	return true;
}

/* Sets of a bucket's ways, a bit each. */
INLINE __u64 ways_count(__u64 ways)
{
	return 0x4332322132212110 >> ways * 4 & 7;
}

INLINE __u64 ways_first(__u64 ways)
{
	return 0x12131210 >> ways * 2 & 3;
}

INLINE __u64 free_ways(const struct flow *bucket, __u32 now)
{
	__u64 ways = 0;

#pragma unroll
	for (int way = 0; way < FLOW_WAYS; way++)
		ways |= below(state_expires(bucket[way].flow_state), now) << way;
	return ways;
}

/* The ways that a tenant may take: free ones, its own unconfirmed, and others' unconfirmed. */
struct room {
	__u64 free, own, others;
};

INLINE struct room find_room(const struct flow *bucket, const struct packet *packet)
{
	__u64 free = free_ways(bucket, packet->now), own = 0, weak = 0;

#pragma unroll
	for (int way = 0; way < FLOW_WAYS; way++) {
		__u64 flow_state = bucket[way].flow_state;

		own |= below(state_tenant(flow_state) ^ packet->tenant, 1) << way;
		weak |= below(state_phase(flow_state) ^ FLOW_NEW, 1) << way;
	}

	__u64 may_grow = -below(ways_count(own & ~free), TENANT_WAYS);

	return (struct room){free & may_grow, weak & own & ~free, weak & ~own & ~free & may_grow};
}

/* The entry to take when the first bucket is nearly full, or NO_ENTRY. */
GLOBAL int crowded_entry(const struct flow_page *page, const struct packet *packet)
{
	if (!page || !packet)
		return NO_ENTRY;

	__u64 first = first_bucket(packet->hash), second = second_bucket(packet->hash);
	struct room a = find_room(&page->entries[first], packet);
	struct room b = find_room(&page->entries[second], packet);

	if (ways_count(b.free) > ways_count(a.free))
		return (int)(second + ways_first(b.free));
	if (a.free)
		return (int)(first + ways_first(a.free));

	/* A flood displaces its own flows before anyone else's. */
	bool own = a.own | b.own;
	__u64 in_first = own ? a.own : a.others, in_second = own ? b.own : b.others;
	__u64 ways = in_first ?: in_second, turn = packet->hash >> 12 & 3;

	if (!ways)
		return NO_ENTRY;
	/* Always taking the first way would always evict the newest flow. */
	ways = (ways | ways << FLOW_WAYS) >> turn & ALL_WAYS;
	return (int)((in_first ? first : second) + (ways_first(ways) + turn) % FLOW_WAYS);
}

/* Sets the packet's entry. */
INLINE bool flow_insert(struct flow_page *page, struct packet *packet, __u64 flow_state)
{
	__u64 first = first_bucket(packet->hash);
	__u64 free = free_ways(&page->entries[first], packet->now);
	int index = ways_count(free) > 1 ? (int)(first + ways_first(free))
					 : crowded_entry(page, packet);

	if (index < 0)
		return false;

	struct flow *flow = &page->entries[mask(index, FLOW_PAGE_ENTRIES)];
	__u64 seen = READ_ONCE(flow->flow_state);
	bool live = state_expires(seen) >= packet->now;

	/* Another CPU may have taken or confirmed the entry since it was picked. */
	if ((live && state_phase(seen) != FLOW_NEW) ||
	    !flow_write(flow, seen, flow_id(packet->hash, packet->backend), flow_state))
		return false;
	if (live)
		count_event(EVENT_EVICTED);
	packet->entry = (__s16)index;
	return true;
}
