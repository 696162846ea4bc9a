/* A backend's end of an IP-in-IP tunnel, in any two families, for kernels without tunnel devices.
 */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

struct frame {
	struct ethhdr ethernet;
	union {
		struct iphdr ipv4;
		struct ipv6hdr ipv6;
	};
} __attribute__((packed));

SEC("xdp")
int decapsulate(struct xdp_md *ctx)
{
	struct frame frame;
	int protocol, size;

	if (bpf_xdp_load_bytes(ctx, 0, &frame, sizeof(frame)))
		return XDP_PASS;
	if (frame.ethernet.h_proto == bpf_htons(ETH_P_IP)) {
		protocol = frame.ipv4.protocol;
		size = frame.ipv4.ihl * 4;
	} else if (frame.ethernet.h_proto == bpf_htons(ETH_P_IPV6)) {
		protocol = frame.ipv6.nexthdr;
		size = sizeof(frame.ipv6);
	} else {
		return XDP_PASS;
	}
	if (protocol != IPPROTO_IPIP && protocol != IPPROTO_IPV6)
		return XDP_PASS;

	frame.ethernet.h_proto = bpf_htons(protocol == IPPROTO_IPIP ? ETH_P_IP : ETH_P_IPV6);
	if (bpf_xdp_adjust_head(ctx, size) ||
	    bpf_xdp_store_bytes(ctx, 0, &frame, sizeof(frame.ethernet)))
		return XDP_DROP;
	return XDP_PASS;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
