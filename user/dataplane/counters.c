/* Reads the counters: shared totals, plus what each CPU has not yet added to them. */
#include "dataplane/internal.h"

#define for_each_cpu(cpu, dataplane)                       \
	for (struct cpu_counters *cpu = (dataplane)->cpus; \
	     cpu < (dataplane)->cpus + (dataplane)->cpu_count; cpu++)

static void totals_add(struct totals *sum, const struct totals *part)
{
	sum->packets += part->packets;
	sum->bytes += part->bytes;
	sum->flows += part->flows;
	sum->dropped += part->dropped;
}

static void add_tally(struct totals *sum, struct tally tally, uint32_t owner)
{
	if (tally.owner == owner)
		totals_add(sum, &(struct totals){tally.packets, tally.bytes, tally.flows,
						 tally.dropped});
}

uint64_t dataplane_drops(const struct dataplane *dataplane, enum drop reason)
{
	uint64_t sum = 0;

	for_each_cpu(cpu, dataplane) sum += cpu->drops[reason];
	return sum;
}

uint64_t dataplane_events(const struct dataplane *dataplane, enum event_counter event)
{
	uint64_t sum = 0;

	for_each_cpu(cpu, dataplane) sum += cpu->events[event];
	return sum;
}

struct totals dataplane_backend_totals(const struct dataplane *dataplane, uint16_t id)
{
	struct totals sum = dataplane->state->backend_totals[id];

	for_each_cpu(cpu, dataplane) add_tally(&sum, cpu->backends[id % BACKEND_TALLIES], id);
	return sum;
}

/* The tenant's totals or meter; NULL if the service has no such row. */
static void *tenant_row(const struct dataplane *dataplane, uint32_t service, uint32_t tenant,
			bool meter)
{
	const struct service_entry *entry = &live_root(dataplane)->services[service];
	struct extent extent = meter ? entry->meters : entry->totals;
	uint32_t index = tenant_totals_index(entry->slots, tenant);

	return index / PAGE_TOTALS < extent.pages
		       ? (struct totals *)extent_memory(dataplane, extent) + index
		       : NULL;
}

static void add_counts(const struct dataplane *dataplane, uint32_t service, uint32_t tenant,
		       struct tenant_counts *counts)
{
	const struct totals *totals = tenant_row(dataplane, service, tenant, false);
	const struct meter *meter = tenant_row(dataplane, service, tenant, true);

	if (totals)
		totals_add(&counts->totals, totals);
	counts->over_budget += meter ? meter->over : 0;
	for_each_cpu(cpu, dataplane)
	{
		struct tally tally = cpu->tenants[tenant_tally_index(service, tenant)];

		add_tally(&counts->totals, tally, tenant_owner(service, tenant));
		counts->over_budget +=
			tally.owner == tenant_owner(service, tenant) ? tally.over : 0;
	}
}

void release_tenant_counts(const struct release *release, const struct service *service,
			   const struct identity *tenant, struct tenant_counts *counts)
{
	const struct model *model = release->placement->model;
	const struct limit *limit =
		tenant->named ? NULL : service_limit(service, NULL, &tenant->label);
	uint32_t id = release->services.ids[service - model->services.at];

	add_counts(release->dataplane, id,
		   tenant->named
			   ? TENANT_NAMED | release->tenants.ids[tenant->named - model->tenants.at]
			   : tenant->slot,
		   counts);
	if (limit)
		add_counts(release->dataplane, id, TENANT_NAMED | limit_id(release, service, limit),
			   counts);
}

/* The data path may be giving a tally to a new owner at this very moment, hence the swaps. */
static void disown_tallies(struct cpu_counters *cpu, const struct rosters *rosters)
{
	for (struct tally *tally = cpu->backends; tally < cpu->backends + BACKEND_TALLIES;
	     tally++) {
		uint32_t owner = tally->owner;

		if (rosters->backends[owner] == ID_RETIRED)
			__sync_bool_compare_and_swap(&tally->owner, owner, 0);
	}
	for (struct tally *tally = cpu->tenants; tally < cpu->tenants + TENANT_TALLIES; tally++) {
		uint32_t owner = tally->owner;

		if (rosters->services[owner >> TENANT_BITS] == ID_RETIRED ||
		    is_retired_tenant(rosters, owner & TENANT_MASK))
			__sync_bool_compare_and_swap(&tally->owner, owner, 0);
	}
}

void counters_forget_retired(struct dataplane *dataplane)
{
	const struct rosters *rosters = dataplane->rosters;

	for_each_cpu(cpu, dataplane) disown_tallies(cpu, rosters);
	for (uint32_t id = 1; id < BACKEND_IDS; id++)
		if (rosters->backends[id] == ID_RETIRED)
			dataplane->state->backend_totals[id] = (struct totals){0};
	for (uint32_t id = 1; id < TENANT_IDS; id++) {
		for (uint32_t service = 1;
		     rosters->tenants[id] == ID_RETIRED && service < SERVICE_IDS; service++) {
			for (int meter = 0; meter < 2; meter++) {
				void *row =
					tenant_row(dataplane, service, TENANT_NAMED | id, meter);

				if (row)
					memset(row, 0, sizeof(struct totals));
			}
		}
	}
}
