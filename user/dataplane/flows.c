/* Reads and tidies the flow table while the data path uses it. */
#include "dataplane/internal.h"

#define for_each_flow(flow, dataplane, store)                                      \
	for (struct flow *flow = (dataplane)->segments[(store)->flows].memory,     \
			 *end = flow + (size_t)(store)->pages * FLOW_PAGE_ENTRIES; \
	     flow < end; flow++)

void dataplane_census(const struct dataplane *dataplane, struct census *census)
{
	uint32_t now = ticks_now();

	memset(census, 0, sizeof(*census));
	for_each_store(store, live_root(dataplane)) {
		census->tables++;
		for_each_flow(flow, dataplane, store) {
			if (life_expires(flow->life) < now)
				continue;
			census->flows[(uint16_t)flow->id] += life_phase(flow->life) != FLOW_CLOSING;
			census->total++;
		}
	}
}

bool store_is_empty(const struct dataplane *dataplane, const struct store *store)
{
	uint32_t now = ticks_now();

	for_each_flow(flow, dataplane, store)
		if (life_expires(flow->life) >= now)
			return false;
	return true;
}

static void forget_fragment(const struct rosters *rosters, struct fragment *fragment)
{
	if (rosters->backends[fragment->backend] == ID_RETIRED ||
	    is_retired_tenant(rosters, fragment->tenant))
		fragment->datagram = 0;
}

/* The entry stays, so that a flow keeps a tag that only its SYN carried. */
static void forget_flow(const struct rosters *rosters, struct flow *flow)
{
	const __u64 tenant_id = (__u64)(TENANT_NAMED - 1) << 32;
	__u64 id = flow->id, life = flow->life;

	if (rosters->backends[(uint16_t)id] == ID_RETIRED)
		__sync_bool_compare_and_swap(&flow->id, id, id & ~0xffffULL);
	while (is_retired_tenant(rosters, life_tenant(life)))
		life = __sync_val_compare_and_swap(&flow->life, life, life & ~tenant_id);
}

/* Oldest store first, which is the way that flows move. */
void flows_forget_retired(struct dataplane *dataplane)
{
	const struct rosters *rosters = dataplane->rosters;
	const struct store *stores = live_root(dataplane)->stores;

	for (int i = MAX_STORES - 1; i >= 0; i--)
		for_each_flow(flow, dataplane, &stores[i])
			forget_flow(rosters, flow);
	for (uint32_t bucket = 0; bucket < FRAGMENT_BUCKETS; bucket++)
		for (int way = 0; way < FRAGMENT_WAYS; way++)
			forget_fragment(rosters, &dataplane->state->fragments[bucket][way]);
}
