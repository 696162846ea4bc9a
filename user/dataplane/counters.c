/* Reads the counters: shared totals, plus what each CPU has not yet added to them. */
#include "dataplane/internal.h"
#include "dataplane/names.h"

void move_words(void *to, void *from, size_t size)
{
	for (uint64_t *word = from, *sum = to; size; size -= sizeof(*word), word++, sum++)
		if (*word)
			__sync_fetch_and_add(sum, __sync_lock_test_and_set(word, 0));
}

void add_tally(struct totals *sum, struct tally tally, uint32_t owner)
{
	if (tally.owner == owner)
		totals_add(sum, &(struct totals){tally.packets, tally.bytes, tally.flows,
						 tally.dropped});
}

static void add_replies(struct totals *sum, struct reply_tally tally, uint32_t owner)
{
	if (tally.owner == owner)
		totals_add(sum, &(struct totals){tally.packets, tally.bytes, 0, 0});
}

void add_pending(struct totals *sum, struct pending last)
{
	totals_add(sum,
		   &(struct totals){1, last.length, last.backend && last.opens, !last.backend});
}

uint64_t dataplane_drops(const struct dataplane *dataplane, enum drop reason)
{
	uint64_t sum = 0;

	for_each_cpu(cpu, dataplane)
		sum += cpu->drops[reason];
	return sum;
}

uint64_t dataplane_events(const struct dataplane *dataplane, enum event_counter event)
{
	uint64_t sum = 0;

	for_each_cpu(cpu, dataplane)
		sum += cpu->events[event];
	return sum;
}

struct counts dataplane_backend_counts(const struct dataplane *dataplane, uint16_t id)
{
	struct counts counts = {dataplane->state->backend_totals[id],
				dataplane->state->backend_replies[id], 0};

	for_each_cpu(cpu, dataplane) {
		add_tally(&counts.totals, cpu->backends[id % BACKEND_TALLIES], id);
		if (cpu->pending.owner && cpu->pending.backend == id)
			add_pending(&counts.totals, cpu->pending);
		add_replies(&counts.replies, cpu->backend_replies[id % BACKEND_TALLIES], id);
	}
	return counts;
}

/* The tenant's totals or meter in one of its service's extents; NULL if that has no such row. */
static void *tenant_row(const struct dataplane *dataplane, const struct service_entry *service,
			struct extent extent, uint32_t tenant)
{
	uint32_t index = tenant_totals_index(service->slots, tenant);

	return index / PAGE_TOTALS < extent.pages
		       ? (struct totals *)extent_memory(dataplane, extent) + index
		       : NULL;
}

static void add_counts(const struct dataplane *dataplane, uint32_t id, uint32_t tenant,
		       struct counts *counts)
{
	const struct service_entry *service = &live_root(dataplane)->services[id];
	const struct totals *totals = tenant_row(dataplane, service, service->totals, tenant);
	const struct totals *replies = tenant_row(dataplane, service, service->replies, tenant);
	const struct meter *meter = tenant_row(dataplane, service, service->meters, tenant);
	uint32_t owner = tenant_owner(id, tenant), index = owner_tally_index(owner);

	if (totals)
		totals_add(&counts->totals, totals);
	if (replies)
		totals_add(&counts->replies, replies);
	counts->over_budget += meter ? meter->over : 0;
	for_each_cpu(cpu, dataplane) {
		struct tally tally = cpu->tenants[index];

		add_tally(&counts->totals, tally, owner);
		if (cpu->pending.owner == owner)
			add_pending(&counts->totals, cpu->pending);
		add_replies(&counts->replies, cpu->tenant_replies[index], owner);
		counts->over_budget += tally.owner == owner ? tally.over : 0;
	}
}

void release_tenant_counts(const struct release *release, const struct service *service,
			   const struct identity *tenant, struct counts *counts)
{
	const struct model *model = release->placement->model;
	uint32_t id = release->services.ids[service - model->services.at];
	uint32_t own = release_tenant_id(release, service, tenant);

	add_counts(release->dataplane, id, own, counts);
	if (!tenant->named && own != tenant->slot)
		add_counts(release->dataplane, id, tenant->slot, counts);
}

/* The data path may be giving a tally to a new owner at this very moment, hence the swaps. */
static void disown_backend(__u32 *place, const struct rosters *rosters)
{
	uint32_t owner = *place;

	if (rosters->backends[owner] == ID_RETIRED)
		__sync_bool_compare_and_swap(place, owner, 0);
}

static bool is_retired_owner(const struct rosters *rosters, uint32_t owner)
{
	return rosters->services[owner >> TENANT_BITS] == ID_RETIRED ||
	       is_retired_tenant(rosters, owner & TENANT_MASK);
}

static void disown_tenant(__u32 *place, const struct rosters *rosters)
{
	uint32_t owner = *place;

	if (is_retired_owner(rosters, owner))
		__sync_bool_compare_and_swap(place, owner, 0);
}

static void disown_pending(struct pending *last, const struct rosters *rosters)
{
	uint32_t owner = last->owner;

	if (is_retired_owner(rosters, owner) || rosters->backends[last->backend] == ID_RETIRED)
		__sync_bool_compare_and_swap(&last->owner, owner, 0);
}

static void clear_rows(const struct dataplane *dataplane, const struct service_entry *service,
		       uint32_t tenant)
{
	const struct extent extents[] = {service->totals, service->meters, service->replies};

	for (size_t i = 0; i < ARRAY_SIZE(extents); i++) {
		void *row = tenant_row(dataplane, service, extents[i], tenant);

		if (row)
			memset(row, 0, sizeof(struct totals));
	}
}

void counters_forget_retired(struct dataplane *dataplane)
{
	const struct rosters *rosters = dataplane->rosters;
	struct state *state = dataplane->state;

	for_each_cpu(cpu, dataplane) {
		disown_pending(&cpu->pending, rosters);
		for (uint32_t i = 0; i < BACKEND_TALLIES; i++) {
			disown_backend(&cpu->backends[i].owner, rosters);
			disown_backend(&cpu->backend_replies[i].owner, rosters);
		}
		for (uint32_t i = 0; i < TENANT_TALLIES; i++) {
			disown_tenant(&cpu->tenants[i].owner, rosters);
			disown_tenant(&cpu->tenant_replies[i].owner, rosters);
		}
	}
	for (uint32_t id = 1; id < BACKEND_IDS; id++) {
		if (rosters->backends[id] != ID_RETIRED)
			continue;
		state->backend_totals[id] = state->backend_replies[id] = (struct totals){0};
		state->backend_ports[id].exhausted = 0;
	}
	for (uint32_t id = 1; id < TENANT_IDS; id++)
		for (uint32_t service = 1;
		     rosters->tenants[id] == ID_RETIRED && service < SERVICE_IDS; service++)
			clear_rows(dataplane, &live_root(dataplane)->services[service],
				   TENANT_NAMED | id);
}
