/* Who suffers when some backends are lost. */
#pragma once
#include "analysis/population.h"

struct outage {
	struct seat_set failed; /* without vacant seats */
	struct seat_set
		spread; /* all that fail if tenants that caused it crash their whole reach */
	bool *culprits; /* by named tenant, left out of the counts; may be NULL */
};

/*
 * A new object: "lost" (how many tenants lose 0, 1, ... members of their shard), "all" (lose every
 * member), "out" (have no backend left in reach), "out_if_reach_fails", and the "affected" named
 * tenants, worst first.
 */
json_t *impact_describe(const struct population *population, const struct outage *outage);

/* How many tenants reach one of `before` under one placement and none of `after` under the next. */
uint32_t count_stranded(const struct population *old, const struct seat_set *before,
			const struct population *new, const struct seat_set *after,
			uint32_t *example);
