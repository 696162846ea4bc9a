#include "analysis/plan.h"

#include "analysis/ledger.h"
#include "analysis/warnings.h"

static json_t *describe_population(const struct population *population)
{
	bool pairs = !population->named || population->table->rows > 1;

	if (!population->table->rows)
		return json_null();
	return json_pack("{si so so so so}", "tenants", population->table->rows, "shards",
			 pairs ? overlap_describe(population, SPAN_SHARD) : json_null(), "reaches",
			 pairs ? overlap_describe(population, SPAN_REACH) : json_null(), "backends",
			 load_describe(population, &(struct ratios){0}), "failures",
			 failures_describe(population));
}

/* What the tenants of one shape have between them. */
struct usage {
	uint32_t tenants[2]; /* slots, named */
	double weight;	     /* of their shards, summed */
	bool touched[TIERS][MAX_SERVICE_BACKENDS];
};

static void add_usage(struct usage *usage, const struct population *population,
		      const struct shape *shape)
{
	const struct service *service = population->service;
	double weight = 0;

	for (uint32_t i = 0; i < population->table->rows; i++) {
		const uint16_t *row = table_row(population->table, i);

		if (row_shape(service, row) != shape)
			continue;

		bool first = !usage->tenants[population->named]++;

		for (enum tier tier = 0; tier < TIERS; tier++) {
			struct members members = members_of(service, row, tier);

			if (!members.listed && !first)
				continue;
			if (tier == TIER_SHARD)
				weight = 0;
			for (uint32_t j = 0; j < members.count; j++) {
				uint32_t seat = members_at(members, j);

				usage->touched[tier][seat] = !service->backends.at[seat].vacant;
				if (tier == TIER_SHARD && usage->touched[tier][seat])
					weight += service->backends.at[seat].weight;
			}
		}
		usage->weight += weight;
	}
}

static json_t *describe_shape(const struct placement *placement, const struct service *service,
			      const struct shape *shape)
{
	struct usage usage = {0};
	uint32_t footprint = 0, reached = 0;
	double pool = 0;

	for (int named = shape->policy->class != NULL; named < 2; named++) {
		struct population population = population_of(placement, service, named);

		add_usage(&usage, &population, shape);
	}
	for (uint32_t seat = 0; seat < service->backends.count; seat++) {
		const struct backend *backend = &service->backends.at[seat];

		pool += backend->vacant || backend->backup ? 0 : backend->weight;
		footprint += usage.touched[TIER_SHARD][seat];
		reached += usage.touched[TIER_SHARD][seat] || usage.touched[TIER_SPILL][seat] ||
			   usage.touched[TIER_BACKUPS][seat];
	}

	double tenants = usage.tenants[0] + usage.tenants[1];

	return json_pack("{ss? ss si si si si si so? si si}", "class", shape->policy->class, "cell",
			 shape->cell->name, "slots", usage.tenants[0], "named", usage.tenants[1],
			 "shard", shape->sizes[TIER_SHARD], "spill", shape->sizes[TIER_SPILL],
			 "backups", shape->sizes[TIER_BACKUPS], "peak_capacity",
			 tenants > 0 ? json_real(share(usage.weight / tenants, pool)) : NULL,
			 "footprint", footprint, "reach_footprint", reached);
}

json_t *plan_describe(const struct placement *placement, const struct service *service)
{
	struct population anonymous = population_of(placement, service, false);
	struct population named = population_of(placement, service, true);
	CLEANUP(free) violation_list violations = violations_find(&named, VIOLATIONS_LISTED);
	json_t *classes = json_array(), *pairs = json_array();
	TEXTS(warnings);

	for_each(shape, service->shapes)
		if (shape->cell)
			json_array_append_new(classes, describe_shape(placement, service, shape));
	for_each(pair, violations)
		json_push(pairs, "{s[ss] si si}", "tenants", pair->first->name, pair->second->name,
			  "overlap", pair->overlap, "max_overlap", pair->bound);
	warnings_of_service(placement, service, &warnings);
	return json_pack("{ss si so so so so so}", "service", service->name, "backends",
			 service->by_name.count, "classes", classes, "anonymous",
			 describe_population(&anonymous), "named", describe_population(&named),
			 "violations", pairs, "warnings", texts_json(&warnings));
}
