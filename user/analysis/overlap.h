/* How many backends each pair of tenants has in common. */
#pragma once
#include "analysis/population.h"

enum span { SPAN_SHARD, SPAN_REACH };

/*
 * A new object: "overlap" (the share of pairs with 0, 1, ... members in common), "identical",
 * "any_overlap", "worst" and "exact". Two anonymous tenants may fall in one slot. Where counting
 * every pair would take too long it counts those of an even sample, and "exact" is false.
 */
json_t *overlap_describe(const struct population *population, enum span span);
