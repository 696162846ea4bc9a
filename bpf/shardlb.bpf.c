/* The data path: find the service, then the flow or else the tenant's shard, then forward. */
#include "forward.h"
#include "track.h"

/* Compiled once for each family, so that IPv4 does not pay for long addresses. */
INLINE int balance(struct xdp_md *ctx, struct cursor *cursor, const bool ipv6)
{
	struct packet packet = {.root = READ_ONCE(state.live)};

	if (!parse_packet(cursor, &packet, ipv6))
		return XDP_PASS;

	const struct listener_entry *listener = find_listener(root_at(packet.root), &packet, ipv6);

	if (!listener)
		return pass(ctx, &packet);
	if (unlikely(packet.defect))
		return refuse(packet.defect);
	if (unlikely(listener->tag_from))
		read_tag(ctx, &packet, listener);

	enum drop reason = assign(&packet, listener, ipv6);
	const struct backend_entry *backend = ANCHOR(&state.backends[packet.backend]);

	if (likely(!reason))
		reason = rewrite(ctx, &packet, backend, ipv6);
	count(&packet, listener->service, reason);
	return likely(!reason) ? transmit(ctx, backend) : refuse(reason);
}

SEC("xdp")
int shardlb(struct xdp_md *ctx)
{
	struct cursor cursor = cursor_open(ctx);
	__be16 type = parse_link(&cursor);

	if (type == bpf_htons(ETH_P_IP))
		return balance(ctx, &cursor, false);
	if (type == bpf_htons(ETH_P_IPV6))
		return balance(ctx, &cursor, true);
	return XDP_PASS;
}

/* On the way out of the host. */
SEC("tc")
int shardlb_probe(struct __sk_buff *skb)
{
	if (skb->protocol == bpf_htons(ETH_P_IP))
		return steer_probe(skb, false);
	return skb->protocol == bpf_htons(ETH_P_IPV6) ? steer_probe(skb, true) : TC_ACT_UNSPEC;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
