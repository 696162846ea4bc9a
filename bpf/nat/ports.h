/* Gives a flow of snat a source address and port that nothing else uses towards its backend. */
#pragma once
#include "classify/listener.h"
#include "nat/binding.h"

/*
 * Ports are dealt in turn, so that one is used again as late as can be. A run of long connections
 * would block that, so later tries go by chance. One who has just failed gets only a few.
 */
enum { TRIES_IN_TURN = 8, TRIES = 64, TRIES_AFTER_FAILING = 2 };

/* A quarter of the ports is closed to each tenant, so that no one can use them all up. */
INLINE bool is_open_to(const struct packet *packet, __u32 number)
{
	return mix(state.tag_key.kind + ((__u64)packet->tenant << 32 | number)) & 3;
}

/* Whether a socket of the host's, or a service, would take these replies for its own. */
GLOBAL int host_has_port(struct xdp_md *ctx, const struct packet *packet, const struct tuple *tuple)
{
	if (!packet || !tuple)
		return true;
	if (search_listeners(tables_at(packet->tables), &tuple->destination,
			     label_sum(&state.flow_key.destination, &tuple->destination), true))
		return true;

	struct bpf_sock_tuple key = {0};
	__u32 size = packet_is_ipv6(packet) ? sizeof(key.ipv6) : sizeof(key.ipv4);

	if (packet_is_ipv6(packet)) {
		copy_address(key.ipv6.saddr, tuple->source.words);
		copy_address(key.ipv6.daddr, tuple->destination.words);
		key.ipv6.sport = label_port(&tuple->source);
		key.ipv6.dport = label_port(&tuple->destination);
	} else {
		key.ipv4.saddr = tuple->source.words[0];
		key.ipv4.daddr = tuple->destination.words[0];
		key.ipv4.sport = label_port(&tuple->source);
		key.ipv4.dport = label_port(&tuple->destination);
	}

	struct bpf_sock *socket =
		packet_protocol(packet) == IPPROTO_UDP
			? bpf_sk_lookup_udp(ctx, &key, size, BPF_F_CURRENT_NETNS, 0)
			: bpf_skc_lookup_tcp(ctx, &key, size, BPF_F_CURRENT_NETNS, 0);

	if (!socket)
		return false;
	bpf_sk_release(socket);
	return true;
}

GLOBAL int is_held_elsewhere(const struct packet *packet, __u64 hash, __u32 index)
{
	if (!packet || index == packet->flow_table)
		return false;

	const struct flow_table *flow_table = flow_table_at(packet->tables, index);

	return slot_hold(flow_table, slot_find(flow_table, hash), packet->now, packet->tables) !=
	       HOLD_NONE;
}

/* Claims the binding's replies. Under nat the client has picked the port, so the latest wins. */
INLINE bool reserve(const struct packet *packet, const struct binding *binding)
{
	__u64 hash = reply_hash(binding, packet->tables);

	if (unlikely(flow_table_at(packet->tables, 1)->pages) && binding->source) {
#pragma nounroll
		for (__u32 index = 0; index < MAX_FLOW_TABLES; index++)
			if (is_held_elsewhere(packet, hash, index))
				return false;
	}
	return slot_claim(packet, hash, !binding->source);
}

GLOBAL int try_port(struct xdp_md *ctx, const struct packet *packet, struct binding *binding,
		    struct tuple *tuple, __u32 attempt)
{
	if (!packet || !binding || !tuple)
		return false;

	__u32 *next = ANCHOR(&state.backend_ports[packet->backend].next);
	__u32 bits = source_of(binding)->host_bits & 31;
	struct port_range range = *ANCHOR(&state.port_range);
	__u32 number = attempt < TRIES_IN_TURN ? READ_ONCE(*next) : mix(packet->hash + attempt);

	if (!range.count)
		return false;
	number %= (__u32)range.count << bits;
	/* CPUs that race here try one port, and the claim decides. */
	if (attempt < TRIES_IN_TURN)
		WRITE_ONCE(*next, number + 1);
	if (!is_open_to(packet, number))
		return false;
	binding->port = bpf_htons(range.first + (number >> bits));
	binding->host = bpf_htons(number & ((1 << bits) - 1));
	backend_tuple(packet, binding, tuple, packet_is_ipv6(packet));
	return !host_has_port(ctx, packet, tuple) && reserve(packet, binding);
}

/* Leaves the ends of the flow's replies in `tuple`. */
INLINE bool take_port(struct xdp_md *ctx, const struct packet *packet, struct binding *binding,
		      struct tuple *tuple)
{
	__u64 who = mix((__u64)packet->tenant << 16 | packet->backend);
	__u32 *refusal = ANCHOR(&state.refusals[mask(who, REFUSAL_NOTES)]);

#pragma nounroll
	for (__u32 attempt = 0; attempt < TRIES; attempt++) {
		if (try_port(ctx, packet, binding, tuple, attempt))
			return true;
		if (attempt >= TRIES_AFTER_FAILING - 1 &&
		    READ_ONCE(*refusal) == (__u32)(who >> 32) + packet->now)
			return false;
	}
	WRITE_ONCE(*refusal, (who >> 32) + packet->now);
	*ANCHOR(&state.backend_ports[packet->backend].exhausted) = packet->now;
	return false;
}
