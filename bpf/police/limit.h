/* Finds the limit or block on one tenant of one service. */
#pragma once
#include "packet.h"

INLINE struct limit_entry *limit_at(__u32 id)
{
	return ANCHOR(&state.limits[mask(id, LIMIT_IDS)]);
}

/* The limit's id, or 0. */
GLOBAL int find_limit(const struct label *key)
{
	if (!key)
		return 0;

	__u32 id = READ_ONCE(
		*ANCHOR(&state.limit_chains[mask(limit_chain(&state.tag_key, key), LIMIT_CHAINS)]));

#pragma nounroll
	for (__u32 i = 0; i < LIMIT_PROBES && id; i++) {
		if (label_equal(&limit_at(id)->key, key))
			return (int)id;
		id = READ_ONCE(limit_at(id)->next);
	}
	return 0;
}

/* The same for a tenant's id. It needs no key on the stack, which is tight where this is called. */
GLOBAL int tenant_limit(__u32 service, __u32 tenant)
{
	if (tenant_is_limited(tenant))
		return (int)(tenant % LIMIT_IDS);

	__u32 kind = limit_kind(0, service);
	__u64 sum = state.tag_key.words[0] * tenant + state.tag_key.kind * kind;
	__u32 id = READ_ONCE(*ANCHOR(&state.limit_chains[mask(mix(sum), LIMIT_CHAINS)]));

#pragma nounroll
	for (__u32 i = 0; i < LIMIT_PROBES && id; i++) {
		if (limit_at(id)->key.words[0] == tenant && limit_at(id)->key.kind == kind)
			return (int)id;
		id = READ_ONCE(limit_at(id)->next);
	}
	return 0;
}

/* 0 without a search, where the service has no limit that could be this tenant's. */
INLINE __u32 limit_of(const struct service_entry *service, __u32 service_id, __u32 tenant)
{
	return tenant_is_limited(tenant) || (tenant & TENANT_NAMED && service->limits_named)
		       ? tenant_limit(service_id, tenant)
		       : 0;
}
