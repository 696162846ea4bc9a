/*
 * Visits every set of backends that can lie within a shard. Sets with the same counts per zone, in
 * any order among zones of a kind, are alike and are visited together.
 */
#pragma once
#include "analysis/odds_deal.h"

struct subset {
	uint32_t members;
	mpf_srcptr alike;  /* how many such sets there are */
	mpf_srcptr held;   /* the chance that a shard has all of one */
	mpf_srcptr missed; /* and that it has none of it */
};

typedef void subset_visitor(const struct subset *subset, void *context);

int subsets_walk(const struct deal *deal, mp_bitcnt_t bits, subset_visitor *visit, void *context);

/* About how many nanoseconds the walk takes, if a visit multiplies this many times. */
double subsets_work(const struct deal *deal, mp_bitcnt_t bits, double multiplications);
