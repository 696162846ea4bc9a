/* A hash table of fixed capacity, from digests to numbers that are not 0. */
#pragma once
#include "base/base.h"

struct index {
	size_t mask;
	struct index_slot {
		uint64_t digest;
		uint32_t number;
	} slots[];
};

/* The caller frees it. */
static inline struct index *index_new(size_t capacity)
{
	size_t size = 4UL << (63 - __builtin_clzl(capacity | 1));
	struct index *index = must(calloc(1, sizeof(*index) + size * sizeof(struct index_slot)));

	index->mask = size - 1;
	return index;
}

/* The digest's number, which is 0 until the caller sets it. */
static inline uint32_t *index_at(struct index *index, uint64_t digest)
{
	size_t at = digest >> 32 & index->mask;

	while (index->slots[at].number && index->slots[at].digest != digest)
		at = (at + 1) & index->mask;
	index->slots[at].digest = digest;
	return &index->slots[at].number;
}
