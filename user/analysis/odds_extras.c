/*
 * Which zones give a shard its extra members. A zone bids its next-best score and the lowest bids
 * win, so a large zone wins more often. A set of zones wins when its highest bid is some t and all
 * other bids are above t, which is an integral over t.
 *
 * Long doubles suffice, because the integrand is positive. Once normalised, the results describe a
 * real way to deal that is within rounding of the true one, so later cancellation does not
 * magnify their error.
 */
#include <float.h>
#include <math.h>

#include "analysis/odds_internal.h"

enum { STEPS_PER_DEVIATION = 6 };

/* A zone's bid, with scores uniform on (0, 1). The density is per unit of logit(t). */
struct bid {
	long double under, over, density;
};

struct auction {
	const struct deal *deal;
	long double log_choices[ZONE_KINDS]; /* of `each` among a zone's backends */
	long double *sums;		     /* by the number of large winners */
};

static long double log_choices(uint32_t among, uint32_t chosen)
{
	long double sum = 0;

	for (uint32_t i = 0; i < chosen; i++)
		sum += logl((long double)(among - i) / (i + 1));
	return sum;
}

/* The bid is over t if at most `each` scores are under it. The lesser tail is the one summed. */
static struct bid bid_at(const struct auction *auction, enum zone_kind kind, long double logit)
{
	uint32_t count = auction->deal->groups[kind].backends, each = auction->deal->each;
	long double ratio = expl(logit), t = ratio / (1 + ratio), tail = 0;
	long double mass = expl(auction->log_choices[kind] - each * log1pl(1 / ratio) -
				(count - each) * log1pl(ratio));
	long double density = mass * (count - each) * t;

	if ((count + 1) * t >= each + 1) {
		for (uint32_t i = each; mass > tail * LDBL_EPSILON; i--) {
			tail += mass;
			mass *= i / (ratio * (count - i + 1));
		}
		return (struct bid){1 - tail, tail, density};
	}
	for (uint32_t i = each; i < count && mass > tail * LDBL_EPSILON; i++) {
		mass *= ratio * (count - i) / (i + 1);
		tail += mass;
	}
	return (struct bid){tail, 1 - tail, density};
}

/* Adds the integrand at one point to every sum. False once it no longer changes any. */
static bool add_point(struct auction *auction, long double logit)
{
	const struct deal *deal = auction->deal;
	struct bid bids[] = {bid_at(auction, LARGE_ZONE, logit),
			     bid_at(auction, SMALL_ZONE, logit)};
	bool matters = false;

	for (uint32_t large = deal_fewest_large(deal); large <= deal_most_large(deal); large++) {
		uint32_t winners[] = {large, deal->extras - large};
		long double split = 1, rate = 0;

		for (enum zone_kind kind = 0; kind < ZONE_KINDS; kind++) {
			split *= powl(bids[kind].under, winners[kind]) *
				 powl(bids[kind].over, deal->groups[kind].zones - winners[kind]);
			rate += winners[kind] * bids[kind].density / bids[kind].under;
		}
		auction->sums[large] += split * rate;
		matters |= split * rate > auction->sums[large] * LDBL_EPSILON;
	}
	return matters;
}

/*
 * In the logit the integrand is a smooth bell, on which the trapezoid rule converges geometrically.
 * The step is left out of the sums, since they are normalised.
 */
static void integrate(const struct deal *deal, long double *sums)
{
	struct auction auction = {.deal = deal, .sums = sums};
	long double below = deal->each + 1, above = deal->groups[SMALL_ZONE].backends - deal->each;
	long double centre = logl(below / above);
	long double step = sqrtl((1 / below + 1 / above) / deal->zones) / STEPS_PER_DEVIATION;

	for (enum zone_kind kind = 0; kind < ZONE_KINDS; kind++)
		auction.log_choices[kind] = log_choices(deal->groups[kind].backends, deal->each);
	for (int i = 0; add_point(&auction, centre + i * step);)
		i++;
	for (int i = 1; add_point(&auction, centre - i * step);)
		i++;
}

void deal_extra_chances(const struct deal *deal, mp_bitcnt_t bits, mpf_ptr chances)
{
	NUMBERS(numbers);
	mpf_ptr total = numbers_new(&numbers, 1, bits), part = numbers_new(&numbers, 1, bits);
	long double sums[ODDS_MAX_ZONES] = {0};
	mpz_t sets, small_sets;

	if (deal_fewest_large(deal) == deal_most_large(deal))
		sums[deal_most_large(deal)] = 1;
	else
		integrate(deal, sums);
	mpz_inits(sets, small_sets, NULL);
	for (uint32_t large = 0; large <= deal->extras; large++) {
		number_set(&chances[large], sums[large]);
		mpz_bin_uiui(sets, deal->groups[LARGE_ZONE].zones, large);
		mpz_bin_uiui(small_sets, deal->groups[SMALL_ZONE].zones, deal->extras - large);
		mpz_mul(sets, sets, small_sets);
		mpf_set_z(part, sets);
		mpf_mul(part, part, &chances[large]);
		mpf_add(total, total, part);
	}
	mpz_clears(sets, small_sets, NULL);
	for (uint32_t large = 0; large <= deal->extras; large++)
		mpf_div(&chances[large], &chances[large], total);
}
