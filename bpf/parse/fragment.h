/* The table that leads a datagram's later fragments after its first. */
#pragma once
#include "packet.h"

/* Tenants on different VLANs may use the same addresses. */
INLINE __u64 datagram_hash(const struct xdp_md *ctx, const struct packet *packet)
{
	struct label source = packet->source, destination = packet->destination;
	__u32 vlan = packet->network > ETH_HLEN ? peek(ctx, ETH_HLEN) & VLAN_ID : 0;

	source.kind = packet->datagram;
	/* IPv6 does not tell datagrams apart by protocol, and a later fragment may not show it. */
	destination.kind =
		vlan << 16 | (packet_is_ipv6(packet) ? LABEL_IPV6 : (__u16)destination.kind);
	return mix(label_sum(&state.flow_key.source, &source) +
		   label_sum(&state.flow_key.destination, &destination));
}

INLINE struct fragment *fragment_bucket(__u64 datagram)
{
	return ANCHOR(&state.fragments[mask(datagram, FRAGMENT_BUCKETS)][0]);
}

INLINE __u32 fragment_clock(void)
{
	return bpf_ktime_get_ns() >> FRAGMENT_CLOCK_SHIFT;
}

/*
 * The datagram's own entry, or one that leads to no backend, or else the oldest. A tenant with half
 * the bucket displaces its own.
 */
INLINE struct fragment *fragment_victim(struct fragment *bucket, __u64 datagram, __u32 tenant,
					__u32 now)
{
	__u64 own = 0, best = 0;

	for (int way = 0; way < FRAGMENT_WAYS; way++)
		own += below(bucket[way].tenant ^ tenant, 1);

	__u64 crowds = below(FRAGMENT_WAYS / 2 - 1, own);

	for (int way = 0; way < FRAGMENT_WAYS; way++) {
		__u64 age = (__u32)(now - bucket[way].seen);
		__u64 rank = below((bucket[way].datagram ^ datagram) >> 1, 1) << 34 |
			     (below(FRAGMENT_LIFETIME, age) | below(bucket[way].backend, 1)) << 33 |
			     (crowds & below(bucket[way].tenant ^ tenant, 1)) << 32 | age;

		rank = rank * FRAGMENT_WAYS + way;
		best += rank - min(best, rank);
	}
	return &bucket[mask(best, FRAGMENT_WAYS)];
}

/* Notes where a first fragment went. The frame must still have its own link header. */
GLOBAL int remember_fragment(struct xdp_md *ctx, const struct packet *packet, __u32 backend)
{
	if (!packet)
		return 0;

	__u64 datagram = datagram_hash(ctx, packet);
	__u32 now = fragment_clock();
	struct fragment *entry =
		fragment_victim(fragment_bucket(datagram), datagram, packet->tenant, now);

	/* One for another port has no tenant, so it would escape the limit of half a bucket. */
	if (!backend && entry->backend && entry->datagram != datagram &&
	    now - entry->seen < FRAGMENT_LIFETIME)
		return 0;
	/* A reader checks the hash before and after, so it takes no entry that is half written. */
	WRITE_ONCE(entry->datagram, 0);
	*entry = (struct fragment){0,
				   packet->hash,
				   now,
				   packet->tenant,
				   packet->source.kind >> 16,
				   packet->destination.kind >> 16,
				   backend,
				   packet_protocol(packet)};
	barrier_data(entry);
	WRITE_ONCE(entry->datagram, datagram);
	return 0;
}

/* False if the first fragment of this later one is not known. */
GLOBAL int recall_fragment(struct xdp_md *ctx, const struct packet *packet, struct fragment *first)
{
	if (!packet || !first)
		return false;

	__u64 datagram = datagram_hash(ctx, packet);
	const struct fragment *bucket = fragment_bucket(datagram);

	for (int way = 0; way < FRAGMENT_WAYS; way++) {
		if (READ_ONCE(bucket[way].datagram) != datagram)
			continue;
		*first = bucket[way];
		barrier_data(first);
		return READ_ONCE(bucket[way].datagram) == datagram &&
		       fragment_clock() - first->seen < FRAGMENT_LIFETIME;
	}
	return false;
}
