/*
 * By inclusion and exclusion, m shards cover another with the probability
 *
 *     sum over sets J of (-1)^|J| P(a shard holds J) P(a shard misses J)^m.
 *
 * The terms add up to as much as 2^size, so resolving a result of 2^-depth takes size + depth bits.
 */
#include "analysis/odds_cover.h"

#include <math.h>

#include "analysis/odds_walk.h"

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
		if (number_is_below(term, sum->depth + PLAIN_BITS))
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

static int sum_at_depth(const struct deal *deal, const struct crowd *crowd, mp_bitcnt_t depth,
			struct outcomes out)
{
	NUMBERS(numbers);
	mp_bitcnt_t bits = deal->size + depth + PLAIN_BITS;
	struct sum sum = {crowd, deal->size, depth, outcomes_new(&numbers, crowd, bits),
			  numbers_new(&numbers, 1, bits)};

	if (numbers.failed || subsets_walk(deal, bits, add_terms, &sum))
		return -ENOMEM;
	for (uint32_t i = 0; i < crowd->count; i++) {
		mpf_set(&out.covered[i], &sum.outcomes.covered[i]);
		mpf_set(&out.untouched[i], &sum.outcomes.untouched[i]);
	}
	return 0;
}

/* A large crowd makes each term dear but the result large, so there a shallow try pays. */
static int sum_subsets(const struct deal *deal, const struct crowd *crowd, struct outcomes out)
{
	mp_bitcnt_t greatest = greatest_depth(deal, crowd);
	mp_bitcnt_t depth = deal->extras ? greatest : FIRST_DEPTH + deal->size;

	for (;; depth *= 2) {
		int error = sum_at_depth(deal, crowd, MIN(depth, greatest), out);

		if (error || depth >= greatest || !number_is_below(out.covered, depth))
			return error;
	}
}

static struct deal zone_deal(const struct deal *deal, enum zone_kind kind)
{
	return deal_of(deal->groups[kind].backends, deal->each, 1);
}

static void times_power(mpf_ptr product, mpf_ptr base, uint32_t exponent)
{
	mpf_pow_ui(base, base, exponent);
	mpf_mul(product, product, base);
}

/* Without extras the zones are independent. */
static int multiply_zones(const struct deal *deal, const struct crowd *crowd, struct outcomes out)
{
	NUMBERS(numbers);
	struct outcomes part = outcomes_new(&numbers, crowd, PLAIN_BITS);

	if (numbers.failed)
		return -ENOMEM;
	for (uint32_t i = 0; i < crowd->count; i++) {
		mpf_set_ui(&out.covered[i], 1);
		mpf_set_ui(&out.untouched[i], 1);
	}
	for (enum zone_kind kind = 0; kind < ZONE_KINDS; kind++) {
		struct deal zone = zone_deal(deal, kind);
		uint32_t zones = deal->groups[kind].zones;

		if (zones && sum_subsets(&zone, crowd, part))
			return -ENOMEM;
		for (uint32_t i = 0; zones && i < crowd->count; i++) {
			times_power(&out.covered[i], &part.covered[i], zones);
			times_power(&out.untouched[i], &part.untouched[i], zones);
		}
	}
	return 0;
}

/* Averages over the crowd, and counts a collision as certain harm. Spends the chances. */
static void mix_crowd(const struct crowd *crowd, mpf_ptr chances, mpf_ptr result)
{
	mpf_t weight;

	mpf_init2(weight, PLAIN_BITS);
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

int odds_cover(const struct deal *deal, const struct crowd *crowd, mpf_ptr covered, mpf_ptr touched)
{
	NUMBERS(numbers);
	struct outcomes outcomes = outcomes_new(&numbers, crowd, PLAIN_BITS);

	if (numbers.failed || (deal->extras ? sum_subsets : multiply_zones)(deal, crowd, outcomes))
		return -ENOMEM;
	mix_crowd(crowd, outcomes.covered, covered);
	for (uint32_t i = 0; i < crowd->count; i++)
		mpf_ui_sub(&outcomes.untouched[i], 1, &outcomes.untouched[i]);
	mix_crowd(crowd, outcomes.untouched, touched);
	return 0;
}

double odds_cover_work(const struct deal *deal, const struct crowd *crowd)
{
	return deal->extras
		       ? subsets_work(deal, deal->size + greatest_depth(deal, crowd) + PLAIN_BITS,
				      1.5 * log2(crowd->fewest) + 2 * crowd->count)
		       : 0;
}
