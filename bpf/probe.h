/*
 * Takes health checks along the forwarding path. The daemon connects to a backend's own address
 * from a port that it has registered. On the way out the packet is readdressed to the VIP and
 * tunnelled as a client's would be; on the way back the VIP becomes the backend again. The host's
 * stack never sees the VIP, so it does not matter whether the host holds it.
 */
#pragma once
#include <linux/pkt_cls.h>

#include "forward.h"

/* The backend that is being checked from this local port, or 0. */
INLINE __u16 probed_backend(__u8 protocol, __be16 port)
{
	return *ANCHOR(&state.probe_ports[protocol == IPPROTO_UDP][port]);
}

INLINE bool same_address(const __u32 *a, const __u32 *b)
{
	return !((a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]));
}

/* A backend that routes, and lacks the VIP, sends its check back here. Another must not answer it.
 */
INLINE bool is_returned_probe(const struct packet *packet)
{
	__u16 backend = probed_backend(packet_protocol(packet), packet->source.kind >> 16);

	return unlikely(backend) &&
	       same_address(packet->source.words, ANCHOR(&state.probes[backend].local[0]));
}

/* What replacing one address by another adds to a checksum (RFC 1624). */
INLINE __u32 address_difference(const __u32 *from, const __u32 *to)
{
	__u64 sum = 0;

	for (int i = 0; i < 4; i++)
		sum += (__u64)(__u32)~from[i] + to[i];
	return fold(sum);
}

INLINE __u16 adjusted(__u16 check, __u32 difference)
{
	return ~fold((__u16)~check + difference);
}

INLINE __u32 checksum_offset(__u8 protocol)
{
	return protocol == IPPROTO_UDP ? offsetof(struct udphdr, check)
				       : offsetof(struct tcphdr, check);
}

/* Returns the verdict. */
GLOBAL int readdress_answer(struct xdp_md *ctx, const struct packet *packet, __u32 id)
{
	if (!packet || packet->defect)
		return XDP_PASS;

	const struct probe_entry *probe = ANCHOR(&state.probes[within(id, BACKEND_IDS)]);
	const __u32 *address = ANCHOR(&state.backends[within(id, BACKEND_IDS)].address[0]);
	__u32 difference = address_difference(probe->vip.words, address);
	__u8 protocol = packet_protocol(packet);
	struct cursor network = cursor_open(ctx), transport = network;

	/* A UDP server that answers from its own address would pass the check, yet serve no client.
	 */
	if (packet->source.kind == probe->vip.kind && same_address(packet->source.words, address))
		return XDP_DROP;
	network.at += within(packet->network, MAX_HEADERS);
	transport.at += within(packet->transport + checksum_offset(protocol), MAX_HEADERS);
	if (!label_equal(&packet->source, &probe->vip) ||
	    !same_address(packet->destination.words, probe->local) ||
	    !cursor_has(&network, offsetof(struct ipv6hdr, daddr)) ||
	    !cursor_has(&transport, sizeof(__u16)))
		return XDP_PASS;

	__u16 *check = transport.at;
	struct iphdr *ip = network.at;

	if (packet_is_ipv6(packet)) {
		for (int i = 0; i < 4; i++)
			((struct ipv6hdr *)network.at)->saddr.in6_u.u6_addr32[i] = address[i];
	} else {
		ip->saddr = address[0];
		ip->check = adjusted(ip->check, difference);
	}
	/* In UDP, 0 means that there is no checksum. */
	if (*check || protocol == IPPROTO_TCP)
		*check = adjusted(*check, difference) ?: 0xffff;
	return XDP_PASS;
}

/* For a packet that is for no service. */
INLINE int pass(struct xdp_md *ctx, const struct packet *packet)
{
	__u16 backend = probed_backend(packet_protocol(packet), packet->destination.kind >> 16);

	return unlikely(backend) ? readdress_answer(ctx, packet, backend) : XDP_PASS;
}

INLINE bool readdress_probe(struct __sk_buff *skb, const struct packet *packet, const __u32 *vip,
			    bool ipv6)
{
	__u32 difference = address_difference(packet->destination.words, vip);
	__u32 at =
		ETH_HLEN + (ipv6 ? offsetof(struct ipv6hdr, daddr) : offsetof(struct iphdr, daddr));
	__u8 protocol = packet_protocol(packet);

	return !bpf_l4_csum_replace(
		       skb, packet->transport + checksum_offset(protocol), 0, difference,
		       BPF_F_PSEUDO_HDR | (protocol == IPPROTO_UDP ? BPF_F_MARK_MANGLED_0 : 0)) &&
	       (ipv6 || !bpf_l3_csum_replace(skb, ETH_HLEN + offsetof(struct iphdr, check), 0,
					     difference, 0)) &&
	       !bpf_skb_store_bytes(skb, at, vip, ipv6 ? 16 : 4, 0);
}

INLINE bool tunnel_probe(struct __sk_buff *skb, const struct packet *packet,
			 const struct backend_entry *backend, bool ipv6)
{
	__u32 outer[sizeof(struct ipv6hdr) / 4] = {0};
	__u32 size = ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr);

	if (ipv6)
		write_ipv6(outer, packet, backend, IPPROTO_IPV6);
	else
		write_ipv4(outer, packet, backend, IPPROTO_IPIP);
	return !bpf_skb_adjust_room(skb, size, BPF_ADJ_ROOM_MAC,
				    BPF_F_ADJ_ROOM_FIXED_GSO |
					    (ipv6 ? BPF_F_ADJ_ROOM_ENCAP_L3_IPV6
						  : BPF_F_ADJ_ROOM_ENCAP_L3_IPV4)) &&
	       !bpf_skb_store_bytes(skb, ETH_HLEN, outer, size, 0);
}

/* The kernel has already addressed the frame to the backend's next hop. */
INLINE int steer_probe(struct __sk_buff *skb, const bool ipv6)
{
	void *start = (void *)(long)skb->data;
	struct cursor cursor = {start, start + ETH_HLEN, (void *)(long)skb->data_end};
	struct packet packet = {0};

	if (skb->ingress_ifindex || !parse_packet(&cursor, &packet, ipv6))
		return TC_ACT_UNSPEC;

	__u16 id = probed_backend(packet_protocol(&packet), packet.source.kind >> 16);
	const struct backend_entry *backend = ANCHOR(&state.backends[id]);
	struct probe_entry *probe = ANCHOR(&state.probes[id]);

	if (!id || packet.destination.kind != probe->vip.kind ||
	    !same_address(packet.destination.words, backend->address))
		return TC_ACT_UNSPEC;
	for (int i = 0; i < 4; i++)
		probe->local[i] = packet.source.words[i];
	if (!readdress_probe(skb, &packet, probe->vip.words, ipv6) ||
	    (backend->forward != FORWARD_L2 && !tunnel_probe(skb, &packet, backend, ipv6)))
		return TC_ACT_SHOT;
	return TC_ACT_UNSPEC;
}
