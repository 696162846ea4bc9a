/*
 * By inclusion and exclusion, m shards cover another with the probability
 *
 *     sum over sets J of (-1)^|J| P(a shard holds J) P(a shard misses J)^m.
 *
 * The terms add up to as much as 2^size, so resolving a result of 2^-depth takes size + depth bits.
 */
#include <math.h>

#include "analysis/odds_internal.h"

enum { FIRST_DEPTH = 64 };

/* For each number of shards in the crowd. */
struct outcomes {
	mpf_ptr covered, untouched;
};

struct sum {
	const struct crowd *crowd;
	uint32_t size;
	mp_bitcnt_t depth;
	struct outcomes outcomes;
	mpf_ptr term;
};

static struct outcomes outcomes_new(struct numbers *numbers, const struct crowd *crowd,
				    mp_bitcnt_t bits)
{
	return (struct outcomes){numbers_new(numbers, crowd->count, bits),
				 numbers_new(numbers, crowd->count, bits)};
}

static void add_terms(const struct subset *subset, void *context)
{
	struct sum *sum = context;
	mpf_ptr term = sum->term, covered = sum->outcomes.covered;
	mpf_ptr untouched = sum->outcomes.untouched;

	mpf_pow_ui(term, subset->missed, sum->crowd->fewest);
	mpf_mul(term, term, subset->held);
	mpf_mul(term, term, subset->alike);
	for (uint32_t i = 0; i < sum->crowd->count; i++) {
		if (i)
			mpf_mul(term, term, subset->missed);
		if (number_is_below(term, sum->depth + BASE_BITS))
			break;
		(subset->members % 2 ? mpf_sub : mpf_add)(&covered[i], &covered[i], term);
		if (subset->members == sum->size)
			mpf_add(&untouched[i], &untouched[i], term);
	}
}

/* Collisions put a floor under the result. Otherwise it is at least the chance of one hand. */
static mp_bitcnt_t greatest_depth(const struct deal *deal, const struct crowd *crowd)
{
	return crowd->collision ? FIRST_DEPTH : deal_rarest_bits(deal);
}

static void sum_at_depth(const struct deal *deal, const struct crowd *crowd, mp_bitcnt_t depth,
			 struct outcomes out)
{
	NUMBERS(numbers);
	mp_bitcnt_t bits = deal->size + depth + BASE_BITS;
	struct sum sum = {crowd, deal->size, depth, outcomes_new(&numbers, crowd, bits),
			  numbers_new(&numbers, 1, bits)};

	subsets_walk(deal, bits, add_terms, &sum);
	for (uint32_t i = 0; i < crowd->count; i++) {
		mpf_set(&out.covered[i], &sum.outcomes.covered[i]);
		mpf_set(&out.untouched[i], &sum.outcomes.untouched[i]);
	}
}

/* A large crowd makes each term dear but the result large, so there a shallow try pays. */
static void sum_subsets(const struct deal *deal, const struct crowd *crowd, struct outcomes out)
{
	mp_bitcnt_t greatest = greatest_depth(deal, crowd);
	mp_bitcnt_t depth = deal->extras ? greatest : FIRST_DEPTH + deal->size;

	for (;; depth *= 2) {
		sum_at_depth(deal, crowd, MIN(depth, greatest), out);
		if (depth >= greatest || !number_is_below(out.covered, depth))
			return;
	}
}

static void times_power(mpf_ptr product, mpf_ptr base, uint32_t exponent)
{
	mpf_pow_ui(base, base, exponent);
	mpf_mul(product, product, base);
}

/* Without extras the zones are independent. */
static void multiply_zones(const struct deal *deal, const struct crowd *crowd, struct outcomes out)
{
	NUMBERS(numbers);
	struct outcomes part = outcomes_new(&numbers, crowd, BASE_BITS);

	for (uint32_t i = 0; i < crowd->count; i++) {
		mpf_set_ui(&out.covered[i], 1);
		mpf_set_ui(&out.untouched[i], 1);
	}
	for (enum zone_kind kind = 0; kind < ZONE_KINDS; kind++) {
		struct deal zone = deal_of(deal->groups[kind].backends, deal->each, 1);
		uint32_t zones = deal->groups[kind].zones;

		if (zones)
			sum_subsets(&zone, crowd, part);
		for (uint32_t i = 0; zones && i < crowd->count; i++) {
			times_power(&out.covered[i], &part.covered[i], zones);
			times_power(&out.untouched[i], &part.untouched[i], zones);
		}
	}
}

/* Averages over the crowd, and counts a collision as certain harm. Spends the chances. */
static void mix_crowd(const struct crowd *crowd, mpf_ptr chances, mpf_ptr result)
{
	mpf_t weight;

	mpf_init2(weight, BASE_BITS);
	number_set(result, crowd->collision);
	for (uint32_t i = 0; i < crowd->count; i++) {
		number_set(weight, (1 - crowd->collision) * crowd->chances[i]);
		mpf_mul(&chances[i], &chances[i], weight);
		mpf_add(result, result, &chances[i]);
	}
	if (mpf_cmp_ui(result, 1) > 0)
		mpf_set_ui(result, 1);
	mpf_clear(weight);
}

void odds_cover(const struct deal *deal, const struct crowd *crowd, mpf_ptr covered,
		mpf_ptr touched)
{
	NUMBERS(numbers);
	struct outcomes outcomes = outcomes_new(&numbers, crowd, BASE_BITS);

	(deal->extras ? sum_subsets : multiply_zones)(deal, crowd, outcomes);
	mix_crowd(crowd, outcomes.covered, covered);
	for (uint32_t i = 0; i < crowd->count; i++)
		mpf_ui_sub(&outcomes.untouched[i], 1, &outcomes.untouched[i]);
	mix_crowd(crowd, outcomes.untouched, touched);
}

double odds_cover_work(const struct deal *deal, const struct crowd *crowd)
{
	return deal->extras
		       ? subsets_work(deal, deal->size + greatest_depth(deal, crowd) + BASE_BITS,
				      1.5 * log2(crowd->fewest) + 2 * crowd->count)
		       : 0;
}
