/* How many members two shards that are dealt independently have in common. */
#pragma once
#include "analysis/odds_deal.h"

/* Sets overlap[0] to overlap[size], which must be zero. */
int odds_overlap(const struct deal *deal, mpf_ptr overlap);
double odds_overlap_work(const struct deal *deal);
