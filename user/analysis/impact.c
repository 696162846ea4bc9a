#include "analysis/impact.h"

#include "placement/identity.h"

void outage_add_tenant(struct outage *outage, const char *text, struct report *report)
{
	const struct model *model = outage->placement->model;
	struct identity tenant;

	if (identify(model, outage->service, text, &tenant, report))
		return;

	const uint16_t *row = placement_row(outage->placement, outage->service, &tenant);

	if (tenant.named)
		outage->culprits[tenant.named - model->tenants.at] = true;
	seat_set_put_tier(&outage->failed, outage->service, row, TIER_SHARD);
	seat_set_put_reach(&outage->spread, outage->service, row);
}

static void fail_seat(struct outage *outage, const struct backend *backend)
{
	uint32_t seat = backend - outage->service->backends.at;

	seat_set_put(&outage->failed, outage->service, seat, true);
	seat_set_put(&outage->spread, outage->service, seat, true);
}

void outage_add_backend(struct outage *outage, const char *name, struct report *report)
{
	const struct backend *backend = service_need_backend(outage->service, name, report);

	if (backend)
		fail_seat(outage, backend);
}

void outage_add_zone(struct outage *outage, const char *zone, struct report *report)
{
	if (service_need_zone(outage->service, zone, report))
		for_each(backend, outage->service->backends)
			if (!text_compare(backend->zone, zone))
				fail_seat(outage, backend);
}

struct victim {
	uint32_t row, lost, members;
	bool out, out_if_spread;
};

static int by_harm(const void *a, const void *b)
{
	const struct victim *x = a, *y = b;

	return COMPARE(y->out, x->out) ?: COMPARE(y->lost * x->members, x->lost * y->members) ?: COMPARE(x->row, y->row);
}

static json_t *describe_population(const struct outage *outage, bool named)
{
	const struct service *service = outage->service;
	struct population population = population_of(outage->placement, service, named);
	CLEANUP(free) LIST(struct victim) victims = {0};
	uint32_t lost[MAX_SERVICE_BACKENDS + 1] = {0}, most = 0;
	uint32_t tenants = 0, all = 0, out = 0, out_if_spread = 0;
	struct seat_set alive = seats_alive(service, NULL);
	struct seat_set left = seats_alive(service, &outage->failed);
	struct seat_set left_if_spread = seats_alive(service, &outage->spread);
	json_t *counts = json_array(), *affected = json_array();

	for (uint32_t i = 0; i < population.table->rows; i++) {
		const uint16_t *row = table_row(population.table, i);
		bool served = seat_set_reaches(&alive, service, row);
		struct victim victim = {i,
					seat_set_count(&outage->failed, service, row, TIER_SHARD),
					seat_set_count(&alive, service, row, TIER_SHARD),
					served && !seat_set_reaches(&left, service, row),
					served && !seat_set_reaches(&left_if_spread, service, row)};

		if (named && outage->culprits[i])
			continue;
		tenants++;
		lost[victim.lost]++;
		most = MAX(most, MIN(victim.members, MAX(victim.lost, SMALL_GROUP)));
		all += victim.lost && victim.lost == victim.members;
		out += victim.out;
		out_if_spread += victim.out_if_spread;
		if (named && (victim.lost || victim.out_if_spread))
			list_push(victims, victim);
	}
	list_sort(victims, by_harm);
	for_each(victim, victims)
		json_push(affected, "{so si si sb sb}", "tenant",
			  population_name(&population, victim->row), "lost", victim->lost,
			  "members", victim->members, "out", victim->out, "out_if_reach_fails",
			  victim->out_if_spread);
	for (uint32_t i = 0; i <= most; i++)
		json_array_append_new(counts, json_integer(lost[i]));
	return json_pack("{si so si si si so}", "tenants", tenants, "lost", counts, "all", all,
			 "out", out, "out_if_reach_fails", out_if_spread, "affected", affected);
}

static json_t *name_failed(const struct service *service, struct seat_set *failed)
{
	json_t *names = json_array();

	for (uint32_t seat = 0; seat < service->backends.count; seat++) {
		if (service->backends.at[seat].vacant)
			seat_set_put(failed, service, seat, false);
		if (failed->has[seat])
			json_array_append_new(names, json_string(service->backends.at[seat].name));
	}
	return names;
}

json_t *impact_describe(struct outage *outage)
{
	json_t *failed = name_failed(outage->service, &outage->failed);
	json_t *reach = name_failed(outage->service, &outage->spread);

	return json_pack("{ss so so so so}", "service", outage->service->name, "backends", failed,
			 "reach", reach, "anonymous", describe_population(outage, false), "named",
			 describe_population(outage, true));
}

uint32_t count_stranded(const struct population *old, const struct seat_set *before,
			const struct population *new, const struct seat_set *after,
			uint32_t *example)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < new->table->rows; i++)
		if (!seat_set_reaches(after, new->service, table_row(new->table, i)) &&
		    seat_set_reaches(before, old->service, table_row(old->table, i)) && !count++)
			*example = i;
	return count;
}
