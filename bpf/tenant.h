/* Names a packet's tenant: by its tag, by the longest named prefix, or by its cut source. */
#pragma once
#include "tag.h"

enum { NO_CLAIM = -1, MAX_HALVINGS = 8 };

/* The tenant of the claim with this very label, or NO_CLAIM. */
GLOBAL int find_claim(const struct label *label, const struct extent *claims)
{
	if (!label || !claims)
		return NO_CLAIM;

	__u64 hash = mix(label_sum(&state.tag_key, label));
	const union page *page = extent_page(claims, scale(hash, claims->pages));

	if (!page)
		return NO_CLAIM;
#pragma nounroll
	for (__u32 i = 0; i < PAGE_CLAIMS; i++) {
		const struct claim_entry *claim = &page->claims[within(hash + i, PAGE_CLAIMS)];

		if (!claim->label.kind)
			break;
		if (label_equal(&claim->label, label))
			return (int)claim->tenant;
	}
	return NO_CLAIM;
}

/* A binary search on the prefix lengths in use (Waldvogel and others, 1997). 0: no match. */
GLOBAL int longest_match(const struct packet *packet)
{
	if (!packet)
		return 0;

	const struct root *root = root_at(packet->root);
	bool ipv6 = packet_is_ipv6(packet);
	const struct lengths *lengths = &root->lengths[ipv6];
	__u64 low = 0, high = lengths->count;
	int tenant = 0;

	for (int i = 0; i < MAX_HALVINGS && below(low, high); i++) {
		__u64 middle = (low + high) / 2;
		struct label prefix;

		label_cut(&prefix, &packet->source, ipv6, lengths->values[within(middle, 256)]);

		int found = find_claim(&prefix, &root->claims);

		if (found == NO_CLAIM) {
			high = middle;
		} else {
			tenant = found;
			low = middle + 1;
		}
	}
	return tenant;
}

INLINE void identify(struct packet *packet, const struct root *root,
		     const struct service_entry *service, __u32 service_id)
{
	bool ipv6 = packet_is_ipv6(packet);
	struct label label;
	int named = 0;

	if (packet->tag.kind) {
		label = packet->tag;
		named = find_claim(&label, &root->claims);
	} else {
		label_cut(&label, &packet->source, ipv6, service->prefix_lengths[ipv6]);
		if (root->lengths[ipv6].count)
			named = longest_match(packet);
	}
	packet->row = named > 0 ? (__u32)named
				: label_slot(ANCHOR(&root->slot_key), &label, service->slots);
	if (named <= 0 && unlikely(service->limits_anonymous)) {
		label.kind = limited_kind(label.kind, service_id);
		named = find_claim(&label, &root->claims);
	}
	packet->tenant = named > 0 ? (__u32)named : packet->row;
}

/* For the rare packets, which need no copy of their own. */
GLOBAL int name_tenant(struct packet *packet, const struct service_entry *service, __u32 service_id)
{
	if (packet && service)
		identify(packet, root_at(packet->root), service, service_id);
	return 0;
}
