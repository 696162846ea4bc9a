/* Packets that are related to a flow: ICMP errors about it, and later fragments. They change no
 * entry. */
#pragma once
#include "conntrack/track.h"

/* The sender of an error pays for it. Anyone can quote any client, with no need to spoof. */
INLINE enum drop charge_sender(struct xdp_md *ctx, struct packet *packet,
			       const struct listener_entry *listener,
			       const struct service_entry *service)
{
	struct label client = packet->source;
	__u32 tag = packet->tag.kind;

	load_sender(ctx, packet, packet->source.words);
	packet->tag.kind = 0;
	name_tenant(packet, service, listener->service);
	packet->source = client;
	packet->tag.kind = tag;
	return admit(packet, listener);
}

/* Without an entry, the error goes where any balancer would send the flow's next packet. */
GLOBAL int follow_error(struct xdp_md *ctx, struct packet *packet,
			const struct listener_entry *listener)
{
	if (!packet || !listener)
		return DROP_INTERNAL;

	const struct service_entry *service =
		service_at(tables_at(packet->tables), listener->service);
	enum drop reason = charge_sender(ctx, packet, listener, service);

	if (reason)
		return reason;

	const struct flow *flow =
		flow_locate(packet) ? flow_at(packet_table(packet), packet_index(packet)) : NULL;
	__u64 id = flow ? READ_ONCE(flow->id) : 0;

	if (flow && flow_matches(id, packet->hash) &&
	    state_holds(READ_ONCE(flow->flow_state), packet, listener) &&
	    backend_keeps(id, packet)) {
		packet->backend = id;
		return DROP_NONE;
	}
	packet->entry = NO_ENTRY;
	if (packet->tag_lost)
		return DROP_TAG_UNTRACKED;

	__u32 sender = packet->tenant;

	name_tenant(packet, service, listener->service);
	packet->tenant = sender;
	packet->backend = choose(packet, service, 0);
	return packet->backend ? DROP_NONE : DROP_SHARD_EXHAUSTED;
}

/* Like assign(). A later fragment already has its tenant and its backend. */
INLINE enum drop follow_related(struct xdp_md *ctx, struct packet *packet,
				const struct listener_entry *listener)
{
	packet->now = ticks();
	if (packet->form == FORM_LATER_FRAGMENT) {
		packet->hash = packet->first_hash;
		return packet->backend ? admit(packet, listener) : DROP_FRAGMENT_ORPHAN;
	}
	packet->hash = mix(packet->hash);
	return follow_error(ctx, packet, listener);
}

/* Comes once nothing more speaks against forwarding, and before the link header changes. */
INLINE void note_fate(struct xdp_md *ctx, const struct packet *packet, enum drop reason)
{
	if (packet->form == FORM_FIRST_FRAGMENT)
		remember_fragment(ctx, packet, reason ? 0 : packet->backend);
	else if (packet->form == FORM_ERROR && !reason)
		count_event(EVENT_ICMP_ERROR);
}
