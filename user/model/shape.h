/* How many members each tier gets. */
#pragma once
#include "model/model.h"

/* Below this many primaries, a cell is not sharded. */
uint32_t shard_min_backends(const struct shard_settings *shard);

/* The shard size that the settings give in a cell with this many primaries. */
uint32_t shard_size(const struct shard_settings *shard, uint32_t primaries);

struct shape shape_of(const struct policy *policy, const struct cell *cell);
