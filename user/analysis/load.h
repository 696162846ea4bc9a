/* The load that backends can expect if all tenants send alike, and where it goes in a failure. */
#pragma once
#include "analysis/population.h"

/*
 * A new array, an entry for each backend: "tenants" that have it in their shard, its share of the
 * "load", the "fair" share that its weight gives it of its cell's load, and the "ratio" of the two.
 */
json_t *load_describe(const struct population *population);

/*
 * A new object with the arrays "backends" and "zones". For the failure of each: the share of load
 * "shifted", of tenants "out", and the "hottest" backend with its load's relative "rise".
 */
json_t *failures_describe(const struct population *population);
