/*
 * How a shard is spread over zones. It takes `each` members from every zone, and one more from the
 * `extras` zones whose next-best scores are lowest.
 */
#pragma once
#include "analysis/odds_numbers.h"

/* Large zones have one backend more than small ones. With an even split, none is large. */
enum zone_kind { LARGE_ZONE, SMALL_ZONE, ZONE_KINDS };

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
uint32_t deal_least_overlap(const struct deal *deal);

/* No hand is less likely than 2^-bits. */
mp_bitcnt_t deal_rarest_bits(const struct deal *deal);

/*
 * odds_extras.c. Sets chances[x], for x up to `extras`, to the probability that the extras come
 * from one given set of zones of which x are large. Over all sets they add up to 1 at `bits`.
 */
int deal_extra_chances(const struct deal *deal, mp_bitcnt_t bits, mpf_ptr chances);
