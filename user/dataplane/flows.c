/* Reads and tidies the flow table while the data path uses it. */
#include "dataplane/internal.h"

static struct flow *flows_end(const struct dataplane *dataplane)
{
	return dataplane->flows[dataplane->flow_pages].entries;
}

void dataplane_census(const struct dataplane *dataplane, struct census *census)
{
	uint32_t now = ticks_now();

	memset(census, 0, sizeof(*census));
	for (const struct flow *flow = dataplane->flows->entries; flow < flows_end(dataplane);
	     flow++) {
		if (life_expires(flow->life) >= now) {
			census->flows[(uint16_t)flow->id] += life_phase(flow->life) != FLOW_CLOSING;
			census->total++;
		}
	}
}

static void forget_fragment(const struct rosters *rosters, struct fragment *fragment)
{
	if (rosters->backends[fragment->backend] == ID_RETIRED ||
	    is_retired_tenant(rosters, fragment->tenant))
		fragment->datagram = 0;
}

/* Entries stay, so that a flow keeps a tag that only its SYN carried. */
void flows_forget_retired(struct dataplane *dataplane)
{
	const struct rosters *rosters = dataplane->rosters;
	const __u64 tenant_id = (__u64)(TENANT_NAMED - 1) << 32;

	for (struct flow *flow = dataplane->flows->entries; flow < flows_end(dataplane); flow++) {
		__u64 id = flow->id, life = flow->life;

		if (rosters->backends[(uint16_t)id] == ID_RETIRED)
			__sync_bool_compare_and_swap(&flow->id, id, id & ~0xffffULL);
		while (is_retired_tenant(rosters, life_tenant(life)))
			life = __sync_val_compare_and_swap(&flow->life, life, life & ~tenant_id);
	}
	for (uint32_t bucket = 0; bucket < FRAGMENT_BUCKETS; bucket++)
		for (int way = 0; way < FRAGMENT_WAYS; way++)
			forget_fragment(rosters, &dataplane->state->fragments[bucket][way]);
}
