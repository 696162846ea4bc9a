#include "analysis/impact.h"

struct victim {
	uint32_t row, lost, members;
	bool out, out_if_spread;
};

static void survivors_of(struct seat_set *set, const struct service *service,
			 const struct seat_set *failed)
{
	seat_set_fill(set, service);
	for (uint32_t seat = 0; seat < service->backends.count; seat++)
		if (failed->has[seat])
			seat_set_put(set, service, seat, false);
}

static int by_harm(const void *a, const void *b)
{
	const struct victim *x = a, *y = b;

	return COMPARE(y->out, x->out) ?: COMPARE(y->lost * x->members, x->lost * y->members) ?: COMPARE(x->row, y->row);
}

static json_t *list_victims(const struct population *population, struct victim *victims,
			    uint32_t count)
{
	json_auto_t *list = json_array();

	sort(victims, count, sizeof(*victims), by_harm);
	for (const struct victim *victim = victims; victim < victims + count; victim++)
		if (json_array_append_new(list,
					  json_pack("{so si si sb sb}", "tenant",
						    population_name(population, victim->row),
						    "lost", victim->lost, "members",
						    victim->members, "out", victim->out,
						    "out_if_reach_fails", victim->out_if_spread)))
			return NULL;
	return json_incref(list);
}

json_t *impact_describe(const struct population *population, const struct outage *outage)
{
	const struct service *service = population->service;
	CLEANUP(free) struct victim *victims = zeroed(population->table->rows, sizeof(*victims));
	uint32_t lost[MAX_SERVICE_BACKENDS + 1] = {0}, most = 0, count = 0;
	uint32_t tenants = 0, all = 0, out = 0, out_if_spread = 0;
	struct seat_set alive, left, left_if_spread;

	if (!victims)
		return NULL;
	seat_set_fill(&alive, service);
	survivors_of(&left, service, &outage->failed);
	survivors_of(&left_if_spread, service, &outage->spread);
	for (uint32_t i = 0; i < population->table->rows; i++) {
		const uint16_t *row = table_row(population->table, i);
		bool served = seat_set_reaches(&alive, service, row);
		struct victim victim = {i,
					seat_set_count(&outage->failed, service, row, TIER_SHARD),
					seat_set_count(&alive, service, row, TIER_SHARD),
					served && !seat_set_reaches(&left, service, row),
					served && !seat_set_reaches(&left_if_spread, service, row)};

		if (population->named && outage->culprits && outage->culprits[i])
			continue;
		tenants++;
		lost[victim.lost]++;
		most = MAX(most, MIN(victim.members, MAX(victim.lost, SMALL_GROUP)));
		all += victim.lost && victim.lost == victim.members;
		out += victim.out;
		out_if_spread += victim.out_if_spread;
		if (population->named && (victim.lost || victim.out_if_spread))
			victims[count++] = victim;
	}

	json_t *counts = json_array();

	for (uint32_t i = 0; i <= most; i++)
		json_array_append_new(counts, json_integer(lost[i]));
	return json_pack("{si so si si si so}", "tenants", tenants, "lost", counts, "all", all,
			 "out", out, "out_if_reach_fails", out_if_spread, "affected",
			 list_victims(population, victims, count));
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
