/*
 * The least that any IP-in-IP balancer must do: check the headers and wrap
 * the packet for one fixed backend. No lookup, no state, no counter.
 */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

static __always_inline int wrap_ipv6(struct xdp_md *ctx)
{
	struct ethhdr *eth = (void *)(long)ctx->data;
	struct ipv6hdr *ip = (void *)(eth + 1);

	if ((void *)(ip + 1) > (void *)(long)ctx->data_end || ip->nexthdr != IPPROTO_TCP)
		return XDP_PASS;

	__u16 length = bpf_ntohs(ip->payload_len) + sizeof(*ip);

	if (bpf_xdp_adjust_head(ctx, -(int)sizeof(*ip)))
		return XDP_DROP;
	eth = (void *)(long)ctx->data;
	ip = (void *)(eth + 1);
	if ((void *)(ip + 1) > (void *)(long)ctx->data_end)
		return XDP_DROP;
	*eth = (struct ethhdr){{2, 0, 0, 0, 0, 1}, {2, 0, 0, 0, 0, 2}, bpf_htons(ETH_P_IPV6)};
	*ip = (struct ipv6hdr){.version = 6,
			       .payload_len = bpf_htons(length),
			       .nexthdr = IPPROTO_IPV6,
			       .hop_limit = 64,
			       .saddr.in6_u.u6_addr8 = {0xfd, [15] = 2},
			       .daddr.in6_u.u6_addr8 = {0xfd, [15] = 1}};
	return XDP_TX;
}

SEC("xdp")
int floor_program(struct xdp_md *ctx)
{
	struct ethhdr *eth = (void *)(long)ctx->data;
	struct iphdr *ip = (void *)(eth + 1);

	if ((void *)(ip + 1) > (void *)(long)ctx->data_end)
		return XDP_PASS;
	if (eth->h_proto == bpf_htons(ETH_P_IPV6))
		return wrap_ipv6(ctx);
	if (eth->h_proto != bpf_htons(ETH_P_IP) || ip->protocol != IPPROTO_TCP)
		return XDP_PASS;

	__u16 length = bpf_ntohs(ip->tot_len) + sizeof(*ip);
	__u32 sum = 0x4500 + length + 0x4004 + 0xc633 + 0x64fe + 0xc633 + 0x6401;

	if (bpf_xdp_adjust_head(ctx, -(int)sizeof(*ip)))
		return XDP_DROP;
	eth = (void *)(long)ctx->data;
	ip = (void *)(eth + 1);
	if ((void *)(ip + 1) > (void *)(long)ctx->data_end)
		return XDP_DROP;
	sum = (sum & 0xffff) + (sum >> 16);
	*eth = (struct ethhdr){{2, 0, 0, 0, 0, 1}, {2, 0, 0, 0, 0, 2}, bpf_htons(ETH_P_IP)};
	*ip = (struct iphdr){.version = 4,
			     .ihl = 5,
			     .tot_len = bpf_htons(length),
			     .ttl = 64,
			     .protocol = IPPROTO_IPIP,
			     .check = bpf_htons(~(sum + (sum >> 16))),
			     .saddr = bpf_htonl(0xc63364fe),
			     .daddr = bpf_htonl(0xc6336401)};
	return XDP_TX;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
