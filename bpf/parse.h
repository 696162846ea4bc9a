/* From a frame to a packet, and from a packet to its listener. Nothing here changes the frame. */
#pragma once
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include "maps.h"

enum { TCP_FIN = 0x01, TCP_SYN = 0x02, TCP_RST = 0x04, TCP_ACK = 0x10 };
enum { IP_DF = 0x4000, IP_MF = 0x2000, IP_OFFSET = 0x1fff, IPV6_OFFSET = 0xfff8, IPV6_MF = 1 };
enum { MAX_VLANS = 2, MAX_EXTENSIONS = 4 };

/* Every header that the parser walks fits in this much of the frame. */
enum { MAX_HEADERS = 16384 };

/* All that the stages know of a packet. */
struct packet {
	__u64 hash; /* of the flow, for this machine's table only */
	struct label source, destination;
	struct label tag;	  /* kind 0: none */
	__u16 network, transport; /* offsets in the frame */
	__u32 length;		  /* from the IP header on, without padding */
	__u8 traffic_class, tcp_flags;
	__u8 defect;   /* a drop reason that applies if the packet is for a service */
	bool tag_lost; /* a SYN from this source may have carried a tag that this packet lacks */
	__u32 tenant;
	__u32 row; /* the tenant whose shard it has: its slot, for an anonymous one with a limit */
	__u16 backend;
	bool opens; /* the first packet of a flow */
	__u32 now;
	__u32 root;
};

struct vlan_header {
	__be16 control, protocol;
};

struct extension_header {
	__u8 next, length;
	__be16 fragment;
	__u32 rest;
};

struct cursor {
	void *start, *at, *end;
};

INLINE struct cursor cursor_open(const struct xdp_md *ctx)
{
	void *start = (void *)(long)ctx->data;

	return (struct cursor){start, start, (void *)(long)ctx->data_end};
}

INLINE bool cursor_has(const struct cursor *cursor, __u32 size)
{
	return cursor->at + size <= cursor->end;
}

INLINE __u8 packet_protocol(const struct packet *packet)
{
	return packet->destination.kind >> 8;
}

INLINE bool packet_is_ipv6(const struct packet *packet)
{
	return (__u8)packet->destination.kind == LABEL_IPV6;
}

INLINE bool packet_is_syn(const struct packet *packet)
{
	return (packet->tcp_flags & (TCP_SYN | TCP_ACK | TCP_RST)) == TCP_SYN;
}

/* A switch floods frames meant for others. Forwarding those would double them, or loop. */
INLINE bool is_our_mac(const void *frame)
{
	__u64 mac = *(const __u64 *)frame & 0xffffffffffff;
	__u64 ours = mac == state.macs[0];

	if (likely(ours))
		return true;
#pragma nounroll
	for (int i = 1; i < MAX_MACS && state.macs[i]; i++)
		if (state.macs[i] == mac)
			return true;
	return false;
}

/* Returns the EtherType, or 0 for a frame that is cut short or not for this host. */
INLINE __be16 parse_link(struct cursor *cursor)
{
	const struct ethhdr *ethernet = cursor->at;

	if (!cursor_has(cursor, sizeof(*ethernet)) || !is_our_mac(ethernet))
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

/* These two return the transport protocol, or 0 where no ports follow. */
INLINE __u8 parse_ipv4(struct cursor *cursor, struct packet *packet)
{
	const struct iphdr *ip = cursor->at;

	if (!cursor_has(cursor, sizeof(*ip)) || ip->version != 4 || ip->ihl < 5)
		return 0;
	if (unlikely(ip->frag_off & bpf_htons(IP_MF | IP_OFFSET))) {
		if (ip->frag_off & bpf_htons(IP_OFFSET))
			return 0;
		packet->defect = DROP_FRAGMENT;
	}
	packet->source.words[0] = ip->saddr;
	packet->destination.words[0] = ip->daddr;
	packet->length = bpf_ntohs(ip->tot_len);
	packet->traffic_class = ip->tos;
	settle(packet);
	cursor->at += ip->ihl * 4L;
	return ip->protocol;
}

INLINE __u8 parse_ipv6(struct cursor *cursor, struct packet *packet)
{
	const struct ipv6hdr *ip = cursor->at;

	if (!cursor_has(cursor, sizeof(*ip)) || ip->version != 6)
		return 0;

	__u8 next = ip->nexthdr;

	for (int i = 0; i < 4; i++) {
		packet->source.words[i] = ip->saddr.in6_u.u6_addr32[i];
		packet->destination.words[i] = ip->daddr.in6_u.u6_addr32[i];
	}
	packet->length = bpf_ntohs(ip->payload_len) + sizeof(*ip);
	packet->traffic_class = bpf_ntohs(*(const __be16 *)ip) >> 4;
	settle(packet);
	cursor->at += sizeof(*ip);
	for (int i = 0; i < MAX_EXTENSIONS && unlikely(next != IPPROTO_TCP); i++) {
		const struct extension_header *header = cursor->at;

		if (next == IPPROTO_UDP)
			break;
		if (!cursor_has(cursor, sizeof(*header)))
			return 0;
		if (next == IPPROTO_FRAGMENT) {
			if (header->fragment & bpf_htons(IPV6_OFFSET))
				return 0;
			if (header->fragment & bpf_htons(IPV6_MF))
				packet->defect = DROP_FRAGMENT;
		} else if (next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING ||
			   next == IPPROTO_DSTOPTS) {
			cursor->at += header->length * 8L;
		} else {
			return 0;
		}
		cursor->at += sizeof(*header);
		next = header->next;
	}
	return next;
}

/* The size that the transport header claims, or more than any packet's if that is impossible. */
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

/* False unless the packet is TCP or UDP and shows its ports. */
INLINE bool parse_packet(struct cursor *cursor, struct packet *packet, bool ipv6)
{
	void *network = cursor->at;
	__u8 protocol = ipv6 ? parse_ipv6(cursor, packet) : parse_ipv4(cursor, packet);
	const struct udphdr *ports = cursor->at;

	if ((protocol != IPPROTO_TCP && protocol != IPPROTO_UDP) || !cursor_has(cursor, 4))
		return false;
	packet->source.kind = endpoint_kind(ipv6, protocol, ports->source);
	packet->destination.kind = endpoint_kind(ipv6, protocol, ports->dest);
	packet->network = network - cursor->start;
	packet->transport = cursor->at - cursor->start;
	settle(packet);

	__u32 claimed = cursor->at - network + parse_transport(cursor, packet, protocol);

	if (unlikely(claimed > packet->length || packet->length > cursor->end - network) &&
	    !packet->defect)
		packet->defect = DROP_MALFORMED;
	settle(packet);
	return true;
}

/* label_sum() without the words that IPv4 leaves zero. */
INLINE __u64 endpoint_sum(const struct label_key *key, const struct label *label, bool ipv6)
{
	return ipv6 ? label_sum(key, label)
		    : key->words[0] * label->words[0] + key->kind * label->kind;
}

INLINE bool listener_matches(const struct listener_entry *listener, const struct label *label,
			     bool ipv6)
{
	return ipv6 ? label_equal(&listener->label, label)
		    : listener->label.kind == label->kind &&
			       listener->label.words[0] == label->words[0];
}

/* Also starts the flow's hash, which shares its first half with the listener's. */
INLINE const struct listener_entry *find_listener(const struct root *root, struct packet *packet,
						  bool ipv6)
{
	__u64 sum = endpoint_sum(&state.flow_key.destination, &packet->destination, ipv6);
	__u64 index = listener_index(sum);

	packet->hash = sum + endpoint_sum(&state.flow_key.source, &packet->source, ipv6);
#pragma nounroll
	for (int i = 0; i < LISTENER_PROBES; i++) {
		const struct listener_entry *listener =
			ANCHOR(&root->listeners[within(index + i, LISTENER_ENTRIES)]);

		if (likely(listener_matches(listener, &packet->destination, ipv6)))
			return listener;
		if (!listener->service)
			break;
	}
	return NULL;
}
