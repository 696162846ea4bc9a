/* Reads the counters: shared totals, plus what each CPU has not yet added to them. */
#include "dataplane/internal.h"

#define for_each_cpu(cpu, dataplane)                       \
	for (struct cpu_counters *cpu = (dataplane)->cpus; \
	     cpu < (dataplane)->cpus + (dataplane)->cpu_count; cpu++)

void totals_add(struct totals *sum, const struct totals *part)
{
	__sync_fetch_and_add(&sum->packets, part->packets);
	__sync_fetch_and_add(&sum->bytes, part->bytes);
	__sync_fetch_and_add(&sum->flows, part->flows);
	__sync_fetch_and_add(&sum->dropped, part->dropped);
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

/* NULL if the service has no such row. */
static struct totals *tenant_totals(const struct dataplane *dataplane, uint32_t service,
				    uint32_t tenant)
{
	const struct service_entry *entry = &live_root(dataplane)->services[service];
	uint32_t index = tenant_totals_index(entry->slots, tenant);

	if (index / PAGE_TOTALS >= entry->totals.pages)
		return NULL;
	return (struct totals *)extent_memory(dataplane, entry->totals) + index;
}

struct totals release_tenant_totals(const struct release *release, const struct service *service,
				    const struct tenant *named, uint32_t slot)
{
	const struct model *model = release->placement->model;
	uint32_t id = release->services.ids[service - model->services.at];
	uint32_t tenant =
		named ? TENANT_NAMED | release->tenants.ids[named - model->tenants.at] : slot;
	const struct totals *shared = tenant_totals(release->dataplane, id, tenant);
	struct totals sum = shared ? *shared : (struct totals){0};

	for_each_cpu(cpu, release->dataplane) add_tally(
		&sum, cpu->tenants[tenant_tally_index(id, tenant)], tenant_owner(id, tenant));
	return sum;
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
			struct totals *totals =
				tenant_totals(dataplane, service, TENANT_NAMED | id);

			if (totals)
				*totals = (struct totals){0};
		}
	}
}
