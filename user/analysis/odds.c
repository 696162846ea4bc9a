#include "analysis/odds.h"

#include "analysis/odds_cover.h"
#include "analysis/odds_overlap.h"

#define NANOSECONDS_AN_ANSWER 6e9

struct oddsmaker *oddsmaker_new(const struct odds_question *question)
{
	CLEANUP(oddsmaker_free) struct oddsmaker *maker = malloc(sizeof(*maker));

	if (!maker)
		return NULL;
	*maker = (struct oddsmaker){*question, crowd_new(question->noisy, question->slots)};
	return maker->crowd ? TAKE(maker) : NULL;
}

void oddsmaker_free(struct oddsmaker *maker)
{
	if (maker)
		free(maker->crowd);
	free(maker);
}

double odds_effort(const struct oddsmaker *maker, uint32_t size, enum odds_detail detail)
{
	struct deal deal = deal_of(maker->question.backends, size, maker->question.zones);

	return (odds_cover_work(&deal, maker->crowd) +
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

static int add_overlap(struct odds *odds, const struct deal *deal, uint32_t slots)
{
	odds->overlap = numbers_new(&odds->numbers, deal->size + 1, PLAIN_BITS);
	odds->any_overlap = numbers_new(&odds->numbers, 1, PLAIN_BITS);
	if (odds->numbers.failed || odds_overlap(deal, odds->overlap))
		return -ENOMEM;
	if (slots)
		add_collisions(odds->overlap, deal->size, slots);
	for (uint32_t i = 1; i <= deal->size; i++)
		mpf_add(odds->any_overlap, odds->any_overlap, &odds->overlap[i]);
	return 0;
}

struct odds *odds_new(const struct oddsmaker *maker, uint32_t size, enum odds_detail detail)
{
	struct deal deal = deal_of(maker->question.backends, size, maker->question.zones);
	CLEANUP(odds_free) struct odds *odds = calloc(1, sizeof(*odds));

	if (!odds)
		return NULL;
	mpz_init(odds->hands);
	deal_count_hands(&deal, odds->hands);
	odds->covered = numbers_new(&odds->numbers, 1, PLAIN_BITS);
	odds->touched = numbers_new(&odds->numbers, 1, PLAIN_BITS);
	if (odds->numbers.failed || odds_cover(&deal, maker->crowd, odds->covered, odds->touched))
		return NULL;
	if (detail == WITH_OVERLAP && add_overlap(odds, &deal, maker->question.slots))
		return NULL;
	return TAKE(odds);
}

void odds_free(struct odds *odds)
{
	if (odds) {
		mpz_clear(odds->hands);
		numbers_free(&odds->numbers);
	}
	free(odds);
}
