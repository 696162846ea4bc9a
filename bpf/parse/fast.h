/* From a frame to a simple packet: whole, TCP or UDP, with no options. slow.h has all others. */
#pragma once
#include "packet.h"

enum { IPV4_NO_OPTIONS = 0x45, PADDED_LENGTH = ETH_ZLEN - ETH_HLEN };

/* A switch floods frames meant for others. Forwarding those would double them, or loop. */
INLINE bool is_for_us(const struct cursor *cursor)
{
	if (!cursor_has(cursor, ETH_HLEN))
		return false;

	__u64 mac = *(const __u64 *)cursor->at & 0xffffffffffff;
	__u64 ours = mac == state.macs[0];

	if (likely(ours))
		return true;
#pragma nounroll
	for (int i = 1; i < MAX_MACS && state.macs[i]; i++)
		if (state.macs[i] == mac)
			return true;
	return false;
}

/* Returns the EtherType after any tags, or 0 for a frame that is cut short. */
INLINE __be16 parse_link(struct cursor *cursor)
{
	const struct ethhdr *ethernet = cursor->at;

	if (!cursor_has(cursor, sizeof(*ethernet)))
		return 0;

	__be16 type = ethernet->h_proto;

	cursor->at += sizeof(*ethernet);
	for (int i = 0; i < MAX_VLANS; i++) {
		const struct vlan_header *vlan = cursor->at;

		if (likely(type != bpf_htons(ETH_P_8021Q) && type != bpf_htons(ETH_P_8021AD)))
			break;
		if (!cursor_has(cursor, sizeof(*vlan)))
			return 0;
		type = vlan->protocol;
		cursor->at += sizeof(*vlan);
	}
	return type;
}

/* These two return the protocol that follows the header, or 0 if the header is not simple. */
INLINE __u8 parse_ipv4(struct cursor *cursor, struct packet *packet)
{
	const struct iphdr *ip = cursor->at;

	if (!cursor_has(cursor, sizeof(*ip)) || *(const __u8 *)ip != IPV4_NO_OPTIONS ||
	    ip->frag_off & bpf_htons(IP_MF | IP_OFFSET) || !ip->ttl)
		return 0;
	packet->source.words[0] = ip->saddr;
	packet->destination.words[0] = ip->daddr;
	packet->length = bpf_ntohs(ip->tot_len);
	packet->traffic_class = ip->tos;
	barrier_data(packet);
	cursor->at += sizeof(*ip);
	return ip->protocol;
}

INLINE __u8 parse_ipv6(struct cursor *cursor, struct packet *packet)
{
	const struct ipv6hdr *ip = cursor->at;

	if (!cursor_has(cursor, sizeof(*ip)) || ip->version != 6 || !ip->hop_limit)
		return 0;
	copy_address(packet->source.words, ip->saddr.in6_u.u6_addr32);
	copy_address(packet->destination.words, ip->daddr.in6_u.u6_addr32);
	packet->length = bpf_ntohs(ip->payload_len) + sizeof(*ip);
	packet->traffic_class = bpf_ntohs(*(const __be16 *)ip) >> 4;
	barrier_data(packet);
	cursor->at += sizeof(*ip);
	return ip->nexthdr;
}

/* The size that the transport header states, or more than any packet's if that is impossible. */
INLINE __u32 parse_transport(const struct cursor *cursor, struct packet *packet, __u8 protocol)
{
	const struct tcphdr *tcp = cursor->at;
	const struct udphdr *udp = cursor->at;
	const __u32 impossible = 1 << 17;

	if (protocol == IPPROTO_TCP) {
		if (!cursor_has(cursor, sizeof(*tcp)) || tcp->doff < 5)
			return impossible;
		packet->tcp_flags = ((const __u8 *)tcp)[13];
		return tcp->doff * 4;
	}
	if (!cursor_has(cursor, sizeof(*udp)) || bpf_ntohs(udp->len) < sizeof(*udp))
		return impossible;
	return bpf_ntohs(udp->len);
}

/* False unless the headers are simple, and fit the length that the packet states. */
INLINE bool parse_headers(struct cursor *cursor, struct packet *packet, bool ipv6)
{
	packet->network = cursor->at - cursor->start;

	__u8 protocol = ipv6 ? parse_ipv6(cursor, packet) : parse_ipv4(cursor, packet);
	const struct udphdr *ports = cursor->at;

	if (!has_ports(protocol) || !cursor_has(cursor, 4))
		return false;
	packet->source.kind = endpoint_kind(ipv6, protocol, ports->source);
	packet->destination.kind = endpoint_kind(ipv6, protocol, ports->dest);
	packet->transport = cursor->at - cursor->start;
	barrier_data(packet);
	return ip_header_size(ipv6) + parse_transport(cursor, packet, protocol) <= packet->length;
}

/*
 * Whether a first buffer of so many bytes is a packet of this length, with no more than Ethernet's
 * padding. One that is over the standard size may be full, with a trailer in the next.
 */
INLINE bool fills_frame(__u64 length, __u64 bytes)
{
	return likely(length == bytes && bytes <= ETH_DATA_LEN) ||
	       (length < bytes && bytes <= PADDED_LENGTH);
}

INLINE bool parse_fast(struct cursor *cursor, struct packet *packet, bool ipv6)
{
	__u64 bytes = cursor->end - cursor->at;

	return parse_headers(cursor, packet, ipv6) && fills_frame(packet->length, bytes);
}
