/* Choosing a size. With zones `covered` does not fall steadily, so each size is tried in turn. */
#include "analysis/odds.h"
#include "bounds.h"

/* Odds this close are equal: 1/10 meets a target of 10%, however each was rounded. */
#define TIE 1e-12

/* Once slot collisions are all but this much of `covered`, a larger shard buys nothing. */
#define SLIGHT 0.01

/* What a search may spend, so that one for a hopeless target still ends promptly. */
#define SEARCH_EFFORT 0.2

static bool meets(double covered, struct odds_target target)
{
	return covered < target.covered * (target.exclusive ? 1 - TIE : 1 + TIE);
}

int odds_advise(const struct oddsmaker *maker, struct odds_target target,
		struct odds_advice *advice)
{
	double floor = (double)maker->crowd->collision, least = 2, effort = 0;

	*advice = (struct odds_advice){.needs_slots = !meets(floor, target)};
	for (uint32_t size = 1; size <= MIN(maker->question.backends, MAX_LISTED); size++) {
		effort += odds_effort(maker, size, WITHOUT_OVERLAP);
		if (size > 1 &&
		    (effort > SEARCH_EFFORT || odds_effort(maker, size, WITH_OVERLAP) > 1))
			break;

		CLEANUP(odds_free) struct odds *odds = odds_new(maker, size, WITHOUT_OVERLAP);

		if (!odds)
			return -ENOMEM;

		/* Whatever is too small for a double meets every target. */
		double covered = mpf_get_d(odds->covered);

		advice->searched = size;
		advice->met = meets(covered, target);
		if (advice->met || covered < least * (1 - TIE)) {
			advice->size = size;
			least = covered;
		}
		if (advice->met || (advice->needs_slots && covered <= floor * (1 + SLIGHT)))
			break;
	}
	return 0;
}
