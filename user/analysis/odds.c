/* From a question to its odds, and to the size to choose. */
#include <math.h>

#include "analysis/odds_internal.h"
#include "bounds.h"

#define NANOSECONDS_AN_ANSWER 6e9

/* Odds this close are equal: 1/10 meets a target of 10%, however each was rounded. */
#define TIE 1e-12

/* Once slot collisions are all but this much of `covered`, a larger shard buys nothing. */
#define SLIGHT 0.01

/* What a search may spend, so that one for a hopeless target still ends promptly. */
#define SEARCH_EFFORT 0.2

/*
 * Every result that a crowd goes into is at least its `collision`, one in a million or so. All
 * that is dropped at this threshold comes to less than a part in 10^12 of that.
 */
#define NEGLIGIBLE 1e-24L

/* Puts one more tenant in one of `slots`. */
static void add_tenant(struct crowd *crowd, uint32_t slots)
{
	long double *chances = crowd->chances;
	uint32_t dropped = 0;

	chances[crowd->count] = 0;
	for (uint32_t i = crowd->count++; i--;) {
		uint32_t taken = crowd->fewest + i;

		chances[i + 1] += chances[i] * (slots - taken) / slots;
		chances[i] *= (long double)taken / slots;
	}
	while (chances[crowd->count - 1] < NEGLIGIBLE)
		crowd->count--;
	while (chances[dropped] < NEGLIGIBLE)
		dropped++;
	crowd->fewest += dropped;
	crowd->count -= dropped;
	memmove(chances, chances + dropped, crowd->count * sizeof(*chances));
}

struct oddsmaker oddsmaker_of(struct odds_question question)
{
	uint32_t noisy = question.noisy, slots = question.slots;
	struct oddsmaker maker = {question,
				  {.fewest = slots ? 1 : noisy, .count = 1, .chances = {1}}};

	maker.crowd.collision = slots > 1 ? -expm1l(noisy * log1pl(-1.0L / slots)) : slots;
	for (uint32_t i = 1; slots > 1 && i < noisy; i++)
		add_tenant(&maker.crowd, slots - 1);
	return maker;
}

double odds_effort(const struct oddsmaker *maker, uint32_t size, enum odds_detail detail)
{
	struct deal deal = deal_of(maker->question.backends, size, maker->question.zones);

	return (odds_cover_work(&deal, &maker->crowd) +
		(detail == WITH_OVERLAP ? odds_overlap_work(&deal) : 0)) /
	       NANOSECONDS_AN_ANSWER;
}

/* Two tenants in the same slot have the same shard. */
static void add_collisions(mpf_ptr overlap, uint32_t size, uint32_t slots)
{
	for (uint32_t i = 0; i <= size; i++) {
		mpf_mul_ui(&overlap[i], &overlap[i], slots - 1);
		mpf_add_ui(&overlap[i], &overlap[i], i == size);
		mpf_div_ui(&overlap[i], &overlap[i], slots);
	}
}

struct odds odds_of(const struct oddsmaker *maker, uint32_t size, enum odds_detail detail)
{
	struct deal deal = deal_of(maker->question.backends, size, maker->question.zones);
	struct odds odds = {0};

	mpz_init(odds.hands);
	deal_count_hands(&deal, odds.hands);
	odds.covered = numbers_new(&odds.numbers, 1, BASE_BITS);
	odds.touched = numbers_new(&odds.numbers, 1, BASE_BITS);
	odds_cover(&deal, &maker->crowd, odds.covered, odds.touched);
	if (detail == WITHOUT_OVERLAP)
		return odds;
	odds.overlap = numbers_new(&odds.numbers, size + 1, BASE_BITS);
	odds.any_overlap = numbers_new(&odds.numbers, 1, BASE_BITS);
	odds_overlap(&deal, odds.overlap);
	if (maker->question.slots)
		add_collisions(odds.overlap, size, maker->question.slots);
	for (uint32_t i = 1; i <= size; i++)
		mpf_add(odds.any_overlap, odds.any_overlap, &odds.overlap[i]);
	return odds;
}

void odds_clear(struct odds *odds)
{
	mpz_clear(odds->hands);
	numbers_free(&odds->numbers);
}

static bool meets(double covered, struct odds_target target)
{
	return covered < target.covered * (target.exclusive ? 1 - TIE : 1 + TIE);
}

/* With zones `covered` does not fall steadily, so each size is tried in turn. */
struct odds_advice odds_advise(const struct oddsmaker *maker, struct odds_target target)
{
	double floor = (double)maker->crowd.collision, lowest = 2, effort = 0;
	struct odds_advice advice = {.needs_slots = !meets(floor, target)};

	for (uint32_t size = 1; size <= MIN(maker->question.backends, MAX_LISTED); size++) {
		effort += odds_effort(maker, size, WITHOUT_OVERLAP);
		if (size > 1 &&
		    (effort > SEARCH_EFFORT || odds_effort(maker, size, WITH_OVERLAP) > 1))
			break;

		ODDS(odds, maker, size, WITHOUT_OVERLAP);
		/* Whatever is too small for a double meets every target. */
		double covered = mpf_get_d(odds.covered);

		advice.searched = size;
		advice.met = meets(covered, target);
		if (advice.met || covered < lowest * (1 - TIE)) {
			advice.size = size;
			lowest = covered;
		}
		if (advice.met || (advice.needs_slots && covered <= floor * (1 + SLIGHT)))
			break;
	}
	return advice;
}
