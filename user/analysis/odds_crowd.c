#include "analysis/odds_crowd.h"

#include <math.h>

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

struct crowd *crowd_new(uint32_t noisy, uint32_t slots)
{
	struct crowd *crowd = calloc(1, sizeof(*crowd) + noisy * sizeof(*crowd->chances));

	if (!crowd)
		return NULL;
	crowd->collision = slots > 1 ? -expm1l(noisy * log1pl(-1.0L / slots)) : slots;
	crowd->fewest = slots ? 1 : noisy;
	crowd->count = 1;
	crowd->chances[0] = 1;
	for (uint32_t i = 1; slots > 1 && i < noisy; i++)
		add_tenant(crowd, slots - 1);
	return crowd;
}
