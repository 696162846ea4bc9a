/* Turns budgets and limits into the prices that the data path charges. */
#include <time.h>

#include "dataplane/internal.h"

/* All CPUs together hold at most this part of a burst as credit. */
enum { DEFAULT_BURST = 1000, LEASED_PART = 64 };

#define SECOND (1000000000ULL << METER_SHIFT)

static struct budget_entry price(const struct dataplane *dataplane, const struct budget *budget)
{
	uint64_t burst = (budget->burst == UNSET ? DEFAULT_BURST : budget->burst) * 1000000ULL;
	/* The clock moves in jiffies, and what a shorter burst cannot hold would be lost. */
	struct budget_entry entry = {.burst = MAX(burst, 2 * jiffy_nanoseconds()) << METER_SHIFT,
				     .observe = budget->observe == true};
	bool any = false;

	for (enum resource resource = 0; resource < RESOURCES; resource++) {
		uint64_t rate = budget->rates[resource], bits = resource == RESOURCE_BYTES ? 8 : 1;

		if (!rate || rate == UNLIMITED)
			continue;
		entry.costs[resource] = howmany(bits * SECOND, rate);
		entry.leases[resource] = MIN(entry.burst / entry.costs[resource] / LEASED_PART /
						     dataplane->cpu_count,
					     UINT16_MAX);
		any = true;
	}
	return any ? entry : (struct budget_entry){0};
}

/* The entry's index, or -E2BIG. */
static int add_entry(struct root *root, uint32_t *count, struct budget_entry entry)
{
	for (uint32_t i = 0; i < *count; i++)
		if (!memcmp(&root->budgets[i], &entry, sizeof(entry)))
			return (int)i;
	if (*count == MAX_BUDGETS)
		return -E2BIG;
	root->budgets[*count] = entry;
	return (int)(*count)++;
}

/* A limit is enforced even where the service only observes, so it takes over no such rates. */
static struct budget_entry price_limit(const struct dataplane *dataplane, const struct limit *limit,
				       const struct budget *usual, uint16_t afterwards)
{
	struct budget budget =
		usual->observe == true ? limit->budget : budget_inherit(&limit->budget, usual);
	struct budget_entry entry = price(dataplane, &budget);
	uint64_t now = time(NULL),
		 left = MIN(limit->until - MIN(limit->until, now), INT32_MAX / 16);

	entry.block = limit->block;
	if (limit->until) {
		entry.until = ticks_now() + milliseconds_to_ticks(1000 * left);
		entry.afterwards = afterwards;
	}
	return entry;
}

static int write_limits(const struct release *release, const struct service *service,
			uint32_t *count, const uint16_t *usual, struct budget_table *table)
{
	const struct model *model = release->placement->model;

	for_each(limit, service->limits) {
		const struct tenant *named = list_find(model->tenants, limit->name);
		const struct policy *policy = service_policy(service, named);
		int index = add_entry(idle_root(release->dataplane), count,
				      price_limit(release->dataplane, limit, &policy->budget,
						  usual[policy - service->policies.at]));

		if (index < 0)
			return index;
		table->by_id[named ? release->tenants.ids[named - model->tenants.at]
				   : limit_id(release, service, limit)] = index;
		table->limits_anonymous |= !named;
	}
	return 0;
}

int budgets_write(const struct release *release, const struct service *service, uint32_t *count,
		  struct budget_table *table)
{
	const struct model *model = release->placement->model;
	struct root *root = idle_root(release->dataplane);
	uint16_t usual[MAX_CLASSES + 1] = {0};
	bool metered = service->limits.count;

	add_entry(root, count, (struct budget_entry){0});
	for (uint32_t i = 0; i < service->policies.count; i++) {
		int index = add_entry(root, count,
				      price(release->dataplane, &service->policies.at[i].budget));

		if (index < 0)
			return index;
		usual[i] = index;
		metered |= index;
	}
	if (!metered)
		return 0;
	table->anonymous = usual[0];
	table->by_id = zeroed(release->tenants.highest + 1, sizeof(uint16_t));
	if (!table->by_id)
		return -ENOMEM;
	/* Flows whose tenant has been removed still hold its id. */
	for (uint32_t id = 0; id <= release->tenants.highest; id++)
		table->by_id[id] = usual[0];
	for (uint32_t i = 0; i < model->tenants.count; i++)
		table->by_id[release->tenants.ids[i]] =
			usual[service_policy(service, &model->tenants.at[i]) -
			      service->policies.at];
	return write_limits(release, service, count, usual, table);
}
