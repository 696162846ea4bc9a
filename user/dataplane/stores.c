/* Sizes the flow table and NAT's tables, and lets go of former ones once their flows have left. */
#include "dataplane/internal.h"

/* At 2.2 entries a flow, a table that holds max_flows still has room for nearly any other. */
static uint32_t pages_for(uint32_t max_flows)
{
	return howmany(max_flows * 11ULL / 5, FLOW_PAGE_ENTRIES);
}

/* One of the wanted size becomes the first again. False if too many others still have flows. */
static bool list_stores(const struct dataplane *dataplane, uint32_t pages, struct store *stores)
{
	struct root *live = live_root(dataplane);
	uint32_t count = 1;

	memset(stores, 0, sizeof(live->stores));
	for_each_store(store, live) {
		if (store->pages == pages)
			stores[0] = *store;
		/* The first may get a flow at any moment until the change. */
		else if (store == live->stores || !store_is_empty(dataplane, store))
			stores[count++ % MAX_STORES] = *store;
	}
	return count <= MAX_STORES;
}

static int need_segment(struct release *release, uint32_t *id, uint32_t pages, const char *what,
			struct report *report)
{
	int added = *id ? (int)*id : segment_add(release, pages);

	if (added < 0)
		return fail(report, added,
			    "cannot make room for %s, which at this max_flows takes %llu MB", what,
			    (unsigned long long)pages * PAGE_BYTES / 1000000);
	*id = added;
	return 0;
}

int stores_place(struct release *release, struct report *report)
{
	struct dataplane *dataplane = release->dataplane;
	const struct model *model = release->placement->model;
	struct store *stores = idle_root(dataplane)->stores;
	uint32_t pages = pages_for(model->max_flows);

	if (!list_stores(dataplane, pages, stores))
		return refuse_at(
			report, node_place(model->node, "max_flows"),
			"flows are still leaving the tables of the last %d values of max_flows; try again once those have sent a packet or idled out",
			MAX_STORES - 1);
	stores->pages = pages;

	int error = need_segment(release, &stores->flows, pages, "the flow table", report);

	if (error || model_translates(model))
		return error
			       ?: need_segment(release, &stores->nat, pages * NAT_PAGES,
					       "NAT's state", report);
	for (int i = 0; i < MAX_STORES; i++)
		stores[i].nat = 0;
	return 0;
}

void dataplane_shed_stores(struct dataplane *dataplane)
{
	struct store *stores = live_root(dataplane)->stores;

	for (struct store *last = stores + MAX_STORES - 1; last > stores; last--) {
		if (!last->pages)
			continue;
		if (!store_is_empty(dataplane, last))
			return;
		last->pages = 0;
		segments_sweep(dataplane);
	}
}
