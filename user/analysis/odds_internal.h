/* What the parts of the odds share. */
#pragma once
#include "analysis/odds.h"

/* Large zones have one backend more than small ones. With an even split, none is large. */
enum zone_kind { LARGE_ZONE, SMALL_ZONE, ZONE_KINDS };

/*
 * How a shard is spread over zones. It takes `each` members from every zone, and one more from the
 * `extras` zones whose next-best scores are lowest.
 */
struct deal {
	uint32_t backends, size, zones;
	uint32_t each, extras;
	struct zone_group {
		uint32_t zones, backends; /* backends: in each of them */
	} groups[ZONE_KINDS];
};

/* Splits the backends as evenly as possible. Neither `size` nor `zones` may exceed them. */
struct deal deal_of(uint32_t backends, uint32_t size, uint32_t zones);

/* The bounds on how many of the extras come from large zones. */
uint32_t deal_fewest_large(const struct deal *deal);
uint32_t deal_most_large(const struct deal *deal);

void deal_count_hands(const struct deal *deal, mpz_t hands);

/* The fewest members that two shards can have in common. They can have any number above. */
uint32_t deal_min_overlap(const struct deal *deal);

/* No hand is less likely than 2^-bits. */
mp_bitcnt_t deal_rarest_bits(const struct deal *deal);

/*
 * odds_extras.c. Sets chances[x], for x up to `extras`, to the probability that the extras come
 * from one given set of zones of which x are large. Over all sets they add up to 1 at `bits`.
 */
void deal_extra_chances(const struct deal *deal, mp_bitcnt_t bits, mpf_ptr chances);

struct subset {
	uint32_t members;
	mpf_srcptr alike;  /* how many such sets there are */
	mpf_srcptr held;   /* the chance that a shard has all of one */
	mpf_srcptr missed; /* and that it has none of it */
};

typedef void subset_visitor(const struct subset *subset, void *context);

/*
 * Visits every set of backends that can lie within a shard. Sets with the same counts per zone, in
 * any order among zones of a kind, are alike and are visited together.
 */
void subsets_walk(const struct deal *deal, mp_bitcnt_t bits, subset_visitor *visit, void *context);

/* About how many nanoseconds the walk takes, if a visit multiplies this many times. */
double subsets_work(const struct deal *deal, mp_bitcnt_t bits, double multiplications);

/* The chances that the noisy tenants together hold all of another's shard, and any of it. */
void odds_cover(const struct deal *deal, const struct crowd *crowd, mpf_ptr covered,
		mpf_ptr touched);
double odds_cover_work(const struct deal *deal, const struct crowd *crowd);

/* Sets overlap[0] to overlap[size], which must be zero, for two shards dealt independently. */
void odds_overlap(const struct deal *deal, mpf_ptr overlap);
double odds_overlap_work(const struct deal *deal);
