/* Memory that is freed all at once. A zeroed arena is empty. */
#pragma once
#include "base/base.h"

struct arena {
	struct arena_block *last;
};

#define ARENA(name) __attribute__((cleanup(arena_free))) struct arena name = {0}

/* These return zeroed or copied memory that the arena owns, or NULL. */
void *arena_array(struct arena *arena, size_t count, size_t size);
void *arena_copy(struct arena *arena, const void *items, size_t count, size_t size);
char *arena_text(struct arena *arena, const char *text);

void arena_free(struct arena *arena);
