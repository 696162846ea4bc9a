#include "model/shape.h"

enum { MIN_BACKENDS_FOR_PERCENT = 8 };

uint32_t shard_min_backends(const struct shard_settings *shard)
{
	if (shard->min_backends != UNSET)
		return shard->min_backends;
	return shard->percent != UNSET ? MIN_BACKENDS_FOR_PERCENT : 0;
}

uint32_t shard_size(const struct shard_settings *shard, uint32_t primaries)
{
	bool by_percent = shard->percent != UNSET;

	if (primaries < shard_min_backends(shard))
		return primaries;
	return MIN(primaries,
		   by_percent ? MAX(2, howmany(shard->percent * primaries, 100)) : shard->size);
}

struct shape shape_of(const struct policy *policy, const struct cell *cell)
{
	const struct shard_settings *shard = &policy->shard;
	uint32_t size = shard_size(shard, cell->primaries.count),
		 left = cell->primaries.count - size;
	struct shape shape = {policy, cell, {size, 0, 0}, {!left, false, false}};

	if (shard->mode == MODE_STRICT)
		return shape;
	shape.sizes[TIER_SPILL] = MIN(left, shard->spill == UNSET ? size : shard->spill);
	shape.whole[TIER_SPILL] = left && shape.sizes[TIER_SPILL] == left;
	shape.sizes[TIER_BACKUPS] = MIN(size, cell->backups.count);
	shape.whole[TIER_BACKUPS] = cell->backups.count && size >= cell->backups.count;
	return shape;
}
