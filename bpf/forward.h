/* Readies the frame for its backend. Every check comes before the first byte changes. */
#pragma once
#include "parse.h"

enum { TUNNEL_HOPS = 64 };

/* A ones' complement sum below 2^40, in 16 bits. Each fold can carry again (RFC 1071). */
INLINE __u16 fold(__u64 sum)
{
	sum = (sum & 0xffff) + (sum >> 16);
	sum = (sum & 0xffff) + (sum >> 16);
	return sum + (sum >> 16);
}

INLINE void write_ipv4(void *at, const struct packet *packet, const struct backend_entry *backend,
		       __u32 protocol)
{
	__u32 *words = at;
	__u32 length = bpf_htons(packet->length + sizeof(struct iphdr));
	__u32 first = 0x45 | packet->traffic_class << 8 | length << 16;
	__u32 second = bpf_htonl(IP_DF), third = TUNNEL_HOPS | protocol << 8;
	__u32 source = backend->source[0] | ((__u32)packet->hash & backend->source_spread);
	__u32 destination = backend->address[0];
	__u32 sum = fold((__u64)first + second + third + source + destination);

	words[0] = first;
	words[1] = second;
	words[2] = third | ~sum << 16;
	words[3] = source;
	words[4] = destination;
}

INLINE void write_ipv6(void *at, const struct packet *packet, const struct backend_entry *backend,
		       __u32 protocol)
{
	__u32 *words = at;
	/* A label for each flow lets routers spread the tunnel's traffic (RFC 6438). */
	__u32 label = packet->hash >> 44;

	words[0] = bpf_htonl(6 << 28 | packet->traffic_class << 20 | label);
	words[1] = bpf_htons(packet->length) | protocol << 16 | TUNNEL_HOPS << 24;
	for (int i = 0; i < 4; i++) {
		words[2 + i] = backend->source[i];
		words[6 + i] = backend->address[i];
	}
	words[5] |= (__u32)packet->hash & backend->source_spread;
}

/* Leaves an Ethernet header and `room` bytes before the packet, which drops any VLAN tags. */
INLINE void *reframe(struct xdp_md *ctx, const struct packet *packet,
		     const struct backend_entry *backend, int room, __u16 type)
{
	int shift = packet->network - (int)sizeof(struct ethhdr) - room;

	if (shift && bpf_xdp_adjust_head(ctx, shift))
		return NULL;

	struct cursor cursor = cursor_open(ctx);
	struct ethhdr *ethernet = cursor.at;

	if (!cursor_has(&cursor, sizeof(*ethernet) + room))
		return NULL;
	*(__u64 *)cursor.at = READ_ONCE(*(const __u64 *)backend->macs);
	*(__u32 *)(cursor.at + 8) = backend->macs[2];
	ethernet->h_proto = bpf_htons(type);
	return ethernet + 1;
}

INLINE enum drop rewrite(struct xdp_md *ctx, const struct packet *packet,
			 const struct backend_entry *backend, bool ipv6)
{
	__u32 inner = ipv6 ? IPPROTO_IPV6 : IPPROTO_IPIP;
	void *outer;

	if (unlikely(!backend->ifindex))
		return DROP_NO_NEXT_HOP;
	if (backend->forward == FORWARD_L2) {
		if (packet->length > backend->mtu)
			return DROP_TOO_BIG;
		outer = reframe(ctx, packet, backend, 0, ipv6 ? ETH_P_IPV6 : ETH_P_IP);
	} else if (backend->ipv6) {
		if (packet->length + sizeof(struct ipv6hdr) > backend->mtu)
			return DROP_TOO_BIG;
		outer = reframe(ctx, packet, backend, sizeof(struct ipv6hdr), ETH_P_IPV6);
		if (outer)
			write_ipv6(outer, packet, backend, inner);
	} else {
		if (packet->length + sizeof(struct iphdr) > backend->mtu)
			return DROP_TOO_BIG;
		outer = reframe(ctx, packet, backend, sizeof(struct iphdr), ETH_P_IP);
		if (outer)
			write_ipv4(outer, packet, backend, inner);
	}
	return outer ? DROP_NONE : DROP_NO_HEADROOM;
}

INLINE int transmit(const struct xdp_md *ctx, const struct backend_entry *backend)
{
	__u32 ifindex = backend->ifindex;

	return likely(ifindex == ctx->ingress_ifindex) ? XDP_TX : (int)bpf_redirect(ifindex, 0);
}
