/* Reads and tidies the flow table while the data path uses it. */
#include "dataplane/internal.h"

#define for_each_flow(flow, dataplane, flow_table)                                      \
	for (struct flow *flow = (dataplane)->segments[(flow_table)->flows].memory,     \
			 *end = flow + (size_t)(flow_table)->pages * FLOW_PAGE_ENTRIES; \
	     flow < end; flow++)

/* A change waits for one stretch of a scan at most. */
enum { STRETCH_PAGES = 512 };

/* False if the table has gone meanwhile. */
static bool scan_stretch(struct dataplane *dataplane, const struct flow_table *table,
			 uint32_t first, struct flow_scan *scan)
{
	READING(dataplane);

	uint32_t now = ticks_now();
	bool live = false;

	for_each_flow_table(other, live_tables(dataplane))
		live |= other->flows == table->flows && other->pages == table->pages;
	if (!live)
		return false;

	const struct flow_page *pages = dataplane->segments[table->flows].memory;

	for (uint32_t page = first; page < MIN(table->pages, first + STRETCH_PAGES); page++) {
		for_each_in(flow, pages[page].entries) {
			if (state_expires(flow->flow_state) < now)
				continue;
			scan->flows[(uint16_t)flow->id] +=
				state_phase(flow->flow_state) != FLOW_CLOSING;
			scan->total++;
		}
	}
	return true;
}

void dataplane_scan(struct dataplane *dataplane, struct flow_scan *scan)
{
	struct flow_table tables[MAX_FLOW_TABLES] = {0};

	memset(scan, 0, sizeof(*scan));
	{
		READING(dataplane);
		for_each_flow_table(table, live_tables(dataplane))
			tables[scan->tables++] = *table;
	}
	for (const struct flow_table *table = tables; table < tables + scan->tables; table++)
		for (uint32_t page = 0;
		     page < table->pages && scan_stretch(dataplane, table, page, scan);)
			page += STRETCH_PAGES;
}

bool flow_table_is_empty(const struct dataplane *dataplane, const struct flow_table *flow_table)
{
	uint32_t now = ticks_now();

	for_each_flow(flow, dataplane, flow_table)
		if (state_expires(flow->flow_state) >= now)
			return false;
	return true;
}

static void forget_fragment(const struct dataplane *dataplane, struct fragment *fragment)
{
	if (dataplane->holders->backends[fragment->backend] == ID_RETIRED ||
	    is_retired_tenant(dataplane, fragment->tenant))
		fragment->datagram = 0;
}

/* The entry stays, so that a flow keeps a tag that only its SYN carried. */
static void forget_flow(const struct dataplane *dataplane, struct flow *flow)
{
	const __u64 tenant_id = (__u64)(TENANT_NAMED - 1) << 32;
	__u64 id = flow->id, flow_state = flow->flow_state;

	if (dataplane->holders->backends[(uint16_t)id] == ID_RETIRED)
		__sync_bool_compare_and_swap(&flow->id, id, id & ~0xffffULL);
	while (is_retired_tenant(dataplane, state_tenant(flow_state)))
		flow_state = __sync_val_compare_and_swap(&flow->flow_state, flow_state,
							 flow_state & ~tenant_id);
}

/* Oldest table first, which is the way that flows move. */
void flows_forget_retired(struct dataplane *dataplane)
{
	const struct flow_table *flow_tables = live_tables(dataplane)->flow_tables;

	for (int i = MAX_FLOW_TABLES - 1; i >= 0; i--)
		for_each_flow(flow, dataplane, &flow_tables[i])
			forget_flow(dataplane, flow);
	for (uint32_t bucket = 0; bucket < FRAGMENT_BUCKETS; bucket++)
		for (int way = 0; way < FRAGMENT_WAYS; way++)
			forget_fragment(dataplane, &dataplane->state->fragments[bucket][way]);
}
