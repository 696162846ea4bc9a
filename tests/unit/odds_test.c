/* The odds against known values, a count over every hand, and the real ranker. */
#include "support.h"

#include <math.h>

#include "analysis/odds.h"
#include "placement/rank.h"

enum { SMALL_POOL = 9, SMALL_SETS = 1 << SMALL_POOL };

static struct oddsmaker maker_of(struct odds_question question)
{
	question.noisy = question.noisy ?: 1;
	question.zones = question.zones ?: 1;
	return oddsmaker_of(question);
}

static struct odds answer(uint32_t size, struct odds_question question)
{
	struct oddsmaker maker = maker_of(question);

	return odds_of(&maker, size, WITH_OVERLAP);
}

#define ANSWER __attribute__((cleanup(odds_clear))) struct odds
#define ask(size, ...) answer(size, (struct odds_question){__VA_ARGS__})

/* Relative, so an impossible event must come out as exactly 0. */
static void assert_chance(mpf_srcptr chance, double expected)
{
	assert_near(mpf_get_d(chance), expected, 1e-11 * expected);
}

static void assert_digits(mpf_srcptr chance, const char *expected)
{
	char digits[48];

	gmp_snprintf(digits, sizeof(digits), "%.10Fe", chance);
	assert_string_equal(digits, expected);
}

TEST(textbook_cases)
{
	ANSWER thirty = ask(3, .backends = 30);
	ANSWER eight = ask(2, .backends = 8);
	ANSWER zoned = ask(3, .backends = 30, .zones = 3);

	assert_int_equal(mpz_get_ui(thirty.hands), 4060);
	assert_chance(&thirty.overlap[3], 1.0 / 4060);
	assert_chance(thirty.any_overlap, 1135.0 / 4060);
	assert_int_equal(mpz_get_ui(eight.hands), 28);
	assert_int_equal(mpz_get_ui(zoned.hands), 1000);
	assert_chance(zoned.covered, 0.001);
}

/* The expected digits come from exact fractions. */
TEST(tiny_chances_keep_their_digits)
{
	static const struct {
		uint32_t size;
		struct odds_question question;
		const char *covered;
	} cases[] = {
		{100, {.backends = 1000000}, "9.3789340861e-443"},
		{200, {.backends = 1000000, .noisy = 50}, "5.1673437026e-402"},
		{8, {.backends = 1000000000, .noisy = 10000}, "1.6765979888e-33"},
		{96, {.backends = 4096, .noisy = 7, .zones = 3}, "1.3834483471e-81"},
		{20, {.backends = 200, .noisy = 2, .zones = 3}, "4.8440834564e-17"},
		{4, {.backends = 1000, .noisy = 300, .slots = 500}, "5.2023225079e-01"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ANSWER odds = answer(cases[i].size, cases[i].question);

		assert_digits(odds.covered, cases[i].covered);
	}
}

/* The overlap and the cover come from different sums, which one noisy tenant makes agree. */
TEST(large_uneven_pools_are_consistent)
{
	static const uint32_t cases[][3] = {
		{1000000, 100, 3}, {999999998, 41, 5}, {100, 97, 3}, {1000, 30, 64}, {4097, 400, 8},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint32_t size = cases[i][1];
		ANSWER odds = ask(size, .backends = cases[i][0], .zones = cases[i][2]);

		assert_chance(odds.touched, mpf_get_d(odds.any_overlap));
		assert_near(mpf_get_d(odds.overlap) + mpf_get_d(odds.any_overlap), 1, 1e-12);
		mpf_div(odds.covered, odds.covered, &odds.overlap[size]);
		assert_chance(odds.covered, 1);
	}
}

/* Zone z has the backends z, z + zones, and so on. */
static uint32_t count_in_zone(uint32_t set, uint32_t zone, uint32_t zones)
{
	uint32_t count = 0;

	for (uint32_t backend = zone; backend < SMALL_POOL; backend += zones)
		count += set >> backend & 1;
	return count;
}

/*
 * Goes through every order of the scores, lowest first, and deals as the ranking does. A state is
 * the set of backends seen so far and the set of those that are in the shard.
 */
static void deal_every_order(uint32_t backends, uint32_t size, uint32_t zones, double *hands)
{
	double(*states)[SMALL_SETS] = calloc(SMALL_SETS, sizeof(*states));
	uint32_t all = (1 << backends) - 1, each = size / zones;

	assert_non_null(states);
	states[0][0] = 1;
	for (uint32_t seen = 0; seen < all; seen++) {
		uint32_t extras = 0, unseen = backends - __builtin_popcount(seen);

		for (uint32_t zone = 0; zone < zones; zone++)
			extras += count_in_zone(seen, zone, zones) > each;
		for (uint32_t next = 0; next < backends; next++) {
			uint32_t depth = count_in_zone(seen, next % zones, zones);
			uint32_t taken = depth < each || (depth == each && extras < size % zones);

			for (uint32_t hand = 0; !(seen >> next & 1) && hand <= seen; hand++)
				states[seen | 1 << next][hand | taken << next] +=
					states[seen][hand] / unseen;
		}
	}
	memcpy(hands, states[all], sizeof(*states));
	free(states);
}

/* From what some tenants hold together to what they hold with one more. */
static void add_hand(double *unions, const double *hands)
{
	double next[SMALL_SETS] = {0};

	for (uint32_t hand = 0; hand < SMALL_SETS; hand++)
		for (uint32_t set = 0; hands[hand] && set < SMALL_SETS; set++)
			next[set | hand] += unions[set] * hands[hand];
	memcpy(unions, next, sizeof(next));
}

/* The distribution of how many members of a shard the `noisy` others hold. */
static void count_held(const double *hands, uint32_t noisy, double *held)
{
	double unions[SMALL_SETS] = {1};

	while (noisy--)
		add_hand(unions, hands);
	for (uint32_t hand = 0; hand < SMALL_SETS; hand++)
		for (uint32_t set = 0; hands[hand] && set < SMALL_SETS; set++)
			held[__builtin_popcount(hand & set)] += hands[hand] * unions[set];
}

static void check_small_pool(uint32_t backends, uint32_t size, uint32_t zones)
{
	ANSWER odds = ask(size, .backends = backends, .zones = zones, .noisy = 3);
	double hands[SMALL_SETS], overlap[SMALL_POOL + 1] = {0}, held[SMALL_POOL + 1] = {0};
	uint32_t possible = 0;

	deal_every_order(backends, size, zones, hands);
	for (uint32_t hand = 0; hand < SMALL_SETS; hand++)
		possible += hands[hand] > 0;
	count_held(hands, 1, overlap);
	count_held(hands, 3, held);
	assert_int_equal(mpz_get_ui(odds.hands), possible);
	for (uint32_t i = 0; i <= size; i++)
		assert_chance(&odds.overlap[i], overlap[i]);
	assert_chance(odds.covered, held[size]);
	assert_chance(odds.touched, 1 - held[0]);
}

TEST(every_small_pool_matches_a_count)
{
	for (uint32_t backends = 1; backends <= SMALL_POOL; backends++)
		for (uint32_t size = 1; size <= backends; size++)
			for (uint32_t zones = 1; zones <= backends; zones++)
				check_small_pool(backends, size, zones);
}

/* Puts four noisy tenants in the slots in every way. The victim has slot 0. */
static void check_slots(uint32_t size, uint32_t zones, uint32_t slots)
{
	ANSWER odds = ask(size, .backends = 8, .zones = zones, .noisy = 4, .slots = slots);
	double hands[SMALL_SETS], held[5][SMALL_POOL + 1] = {0}, covered = 0, touched = 0;
	uint32_t ways = slots * slots * slots * slots;

	deal_every_order(8, size, zones, hands);
	for (uint32_t distinct = 1; distinct <= 4; distinct++)
		count_held(hands, distinct, held[distinct]);
	for (uint32_t way = 0; way < ways; way++) {
		uint32_t used = 0;

		for (uint32_t rest = way, i = 0; i < 4; i++, rest /= slots)
			used |= 1 << rest % slots;
		covered += used & 1 ? 1 : held[__builtin_popcount(used)][size];
		touched += used & 1 ? 1 : 1 - held[__builtin_popcount(used)][0];
	}
	assert_chance(odds.covered, covered / ways);
	assert_chance(odds.touched, touched / ways);
	for (uint32_t i = 0; i <= size; i++)
		assert_chance(&odds.overlap[i], (held[1][i] * (slots - 1) + (i == size)) / slots);
}

TEST(slots_match_a_count)
{
	for (uint32_t slots = 1; slots <= 6; slots++)
		for (uint32_t zones = 1; zones <= 3; zones++)
			for (uint32_t size = 2; size <= 4; size++)
				check_slots(size, zones, slots);
}

static uint32_t draw_shard(struct ranker *ranker, uint32_t size)
{
	uint16_t members[32];
	uint32_t set = 0;

	ranker_rank(ranker, random_next(), 0, members);
	for (uint32_t i = 0; i < size; i++)
		set |= 1U << members[i];
	return set;
}

enum { TRIALS = 200000 };

static void assert_frequency(uint32_t hits, mpf_srcptr chance)
{
	double expected = TRIALS * mpf_get_d(chance);

	assert_near(hits, expected, 4.5 * sqrt(expected * (1 - expected / TRIALS)) + 1);
}

static void check_ranker(uint32_t backends, uint32_t size, uint32_t zones)
{
	static const char *const names[] = {"a", "b", "c", "d", "e"};
	ANSWER odds = ask(size, .backends = backends, .zones = zones, .noisy = 2);
	uint32_t overlap[32] = {0}, covered = 0;
	struct candidate candidates[32];

	for (uint32_t i = 0; i < backends; i++)
		candidates[i] = (struct candidate){random_next(), 1, names[i % zones]};

	CLEANUP(ranker_free) struct ranker *ranker = ranker_new(candidates, backends, size);

	assert_non_null(ranker);
	for (int trial = 0; trial < TRIALS; trial++) {
		uint32_t victim = draw_shard(ranker, size), first = draw_shard(ranker, size);

		overlap[__builtin_popcount(victim & first)]++;
		covered += !(victim & ~first & ~draw_shard(ranker, size));
	}
	for (uint32_t i = 0; i <= size; i++)
		assert_frequency(overlap[i], &odds.overlap[i]);
	assert_frequency(covered, odds.covered);
}

TEST(the_ranker_deals_at_these_odds)
{
	random_seed(1);
	check_ranker(7, 4, 3);
	check_ranker(13, 7, 5);
	check_ranker(30, 6, 4);
}

static struct odds_advice advise(struct odds_question question, double covered, bool exclusive)
{
	struct oddsmaker maker = maker_of(question);

	return odds_advise(&maker, (struct odds_target){covered, exclusive});
}

TEST(advice_is_the_smallest_size_that_meets_the_target)
{
	struct odds_question ten = {.backends = 10};

	assert_int_equal(advise(ten, 0.1, false).size, 1);
	assert_int_equal(advise(ten, 0.1, true).size, 2);
	assert_int_equal(advise(ten, 0.005, false).size, 4);
	assert_true(advise(ten, 0.005, false).met);
}

TEST(advice_falls_back_on_the_best_size)
{
	struct odds_advice few = advise((struct odds_question){.backends = 9}, 1e-6, false);
	struct odds_advice crowded =
		advise((struct odds_question){.backends = 100, .slots = 1000}, 1e-6, false);

	assert_false(few.met || few.needs_slots);
	assert_int_equal(few.size, 4);
	assert_int_equal(few.searched, 9);
	assert_true(!crowded.met && crowded.needs_slots);
	assert_int_equal(crowded.size, 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(textbook_cases),
		cmocka_unit_test(tiny_chances_keep_their_digits),
		cmocka_unit_test(large_uneven_pools_are_consistent),
		cmocka_unit_test(every_small_pool_matches_a_count),
		cmocka_unit_test(slots_match_a_count),
		cmocka_unit_test(the_ranker_deals_at_these_odds),
		cmocka_unit_test(advice_is_the_smallest_size_that_meets_the_target),
		cmocka_unit_test(advice_falls_back_on_the_best_size),
	};

	return cmocka_run_group_tests_name("odds", tests, NULL, NULL);
}
