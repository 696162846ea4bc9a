/* Weighted rendezvous ranking, balanced over zones. */
#pragma once
#include "base/base.h"

struct candidate {
	uint64_t hash;
	uint32_t weight;
	const char *zone; /* or NULL */
};

struct ranker;

/* Prepares to find the best `wanted` of at most 4,096 candidates. Ties go to the earlier one. */
struct ranker *ranker_new(const struct candidate *candidates, uint32_t count, uint32_t wanted);
void ranker_free(struct ranker *ranker);
DEFINE_CLEANUP(struct ranker, ranker_free)

/* Writes `first` plus the index of each of the best, best first. */
void ranker_rank(struct ranker *ranker, uint64_t seed, uint32_t first, uint16_t *out);
