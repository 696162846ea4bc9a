/* How many independent shards the noisy tenants hold. Those that share a slot share a shard. */
#pragma once
#include "base/base.h"

struct crowd {
	long double collision; /* the chance that one of them is in a given tenant's own slot */
	uint32_t fewest, count;
	long double chances[]; /* otherwise: of fewest, fewest + 1, ... distinct slots */
};

/* With no slots, nobody collides. The caller frees it; NULL if memory ran out. */
struct crowd *crowd_new(uint32_t noisy, uint32_t slots);
