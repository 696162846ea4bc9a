/* How many members two shards have in common. */
#include "analysis/odds_internal.h"

/* The hypergeometric distribution, from the top down. */
static void fill_zone(mpf_ptr chances, uint32_t backends, uint32_t each)
{
	mpf_set_ui(&chances[each], 1);
	for (uint32_t i = 0; i < each; i++)
		number_scale(&chances[each], &chances[each], i + 1, backends - i);
	for (uint32_t common = each; common; common--) {
		uint64_t apart = each - common, outside = backends - each;

		number_scale(&chances[common - 1], &chances[common],
			     common * (outside - MIN(outside, apart)), (apart + 1) * (apart + 1));
	}
}

/* Adds a zone's overlap to one of at most `most`. From the top down, it needs no copy. */
static void convolve(mpf_ptr overlap, uint32_t most, mpf_srcptr zone, uint32_t each,
		     mpf_ptr product)
{
	for (uint32_t i = most + 1; i--;) {
		for (uint32_t j = 1; j <= each; j++) {
			mpf_mul(product, &overlap[i], &zone[j]);
			mpf_add(&overlap[i + j], &overlap[i + j], product);
		}
		mpf_mul(&overlap[i], &overlap[i], zone);
	}
}

/* Without extras the zones are independent, and nothing needs subtracting. */
static void by_zones(const struct deal *deal, mpf_ptr overlap)
{
	NUMBERS(numbers);
	mpf_ptr zone = numbers_new(&numbers, deal->each + 1, BASE_BITS);
	mpf_ptr product = numbers_new(&numbers, 1, BASE_BITS);

	mpf_set_ui(overlap, 1);
	for (uint32_t i = 0; i < deal->zones; i++) {
		enum zone_kind kind = i < deal->groups[LARGE_ZONE].zones ? LARGE_ZONE : SMALL_ZONE;

		fill_zone(zone, deal->groups[kind].backends, deal->each);
		convolve(overlap, i * deal->each, zone, deal->each, product);
	}
}

struct moments {
	mpf_ptr sums, term; /* sums[j]: the expected number of sets of j that lie in both shards */
};

static void add_moment(const struct subset *subset, void *context)
{
	struct moments *moments = context;
	mpf_ptr sum = &moments->sums[subset->members];

	mpf_mul(moments->term, subset->held, subset->held);
	mpf_mul(moments->term, moments->term, subset->alike);
	mpf_add(sum, sum, moments->term);
}

/* The terms add up to less than 4^size, and a result is 0 or as likely as some pair of hands. */
static mp_bitcnt_t moment_bits(const struct deal *deal)
{
	return 2 * (deal->size + deal_rarest_bits(deal)) + BASE_BITS;
}

static void by_moments(const struct deal *deal, mpf_ptr overlap)
{
	NUMBERS(numbers);
	mp_bitcnt_t bits = moment_bits(deal);
	mpf_ptr sums = numbers_new(&numbers, deal->size + 1, bits);
	struct moments moments = {sums, numbers_new(&numbers, 1, bits)};

	subsets_walk(deal, bits, add_moment, &moments);
	/* The moments are the generating function's coefficients about 1. Shift it to 0. */
	for (uint32_t done = 0; done < deal->size; done++)
		for (uint32_t i = deal->size; i > done; i--)
			mpf_sub(&sums[i - 1], &sums[i - 1], &sums[i]);
	/* What is left of an impossible overlap is rounding. */
	for (uint32_t i = deal_min_overlap(deal); i <= deal->size; i++)
		mpf_set(&overlap[i], &sums[i]);
}

void odds_overlap(const struct deal *deal, mpf_ptr overlap)
{
	(deal->extras ? by_moments : by_zones)(deal, overlap);
}

double odds_overlap_work(const struct deal *deal)
{
	return deal->extras ? subsets_work(deal, moment_bits(deal), 2) : 0;
}
