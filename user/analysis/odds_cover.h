/* What the noisy tenants, taken together, hold of another tenant's shard. */
#pragma once
#include "analysis/odds_crowd.h"
#include "analysis/odds_deal.h"

/* The chances that they hold all of it, and any of it. */
int odds_cover(const struct deal *deal, const struct crowd *crowd, mpf_ptr covered,
	       mpf_ptr touched);
double odds_cover_work(const struct deal *deal, const struct crowd *crowd);
