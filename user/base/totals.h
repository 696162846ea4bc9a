/* Sums and comparisons of traffic. */
#pragma once
#include "base/base.h"
#include "counters.h"

static inline void totals_add(struct totals *sum, const struct totals *part)
{
	sum->packets += part->packets;
	sum->bytes += part->bytes;
	sum->flows += part->flows;
	sum->dropped += part->dropped;
}

/* The largest share that it has of any of the three, so that no kind of load hides. */
static inline double totals_load(const struct totals *part, const struct totals *whole)
{
	return MAX((double)part->packets / (double)(whole->packets ?: 1),
		   MAX((double)part->bytes / (double)(whole->bytes ?: 1),
		       (double)part->flows / (double)(whole->flows ?: 1)));
}
