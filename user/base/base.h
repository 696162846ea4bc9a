/* Small things that every part uses. */
#pragma once
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_at) __attribute__((format(printf, format_at, format_at + 1)))
#define UNUSED __attribute__((unused))

/* -1, 0 or 1, for qsort(). */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* An array and its length. */
#define LIST(type)              \
	struct {                \
		type *at;       \
		uint32_t count; \
	}
#define for_each(item, list) \
	for (typeof(*(list).at) *item = (list).at; item && item < (list).at + (list).count; item++)
#define list_sort(list, order) sort((list).at, (list).count, sizeof(*(list).at), order)
#define list_search(list, key, order) \
	search(key, (list).at, (list).count, sizeof(*(list).at), order)

/* A variable declared with CLEANUP is released at the end of its scope, unless TAKE moved it. */
#define CLEANUP(release) __attribute__((cleanup(release##_at)))
#define DEFINE_CLEANUP(type, release)                   \
	static inline void release##_at(type **pointer) \
	{                                               \
		if (*pointer)                           \
			release(*pointer);              \
	}
#define TAKE(pointer)                              \
	({                                         \
		typeof(pointer) taken = (pointer); \
		(pointer) = NULL;                  \
		taken;                             \
	})

static inline void free_at(void *pointer)
{
	free(*(void **)pointer);
}

static inline void close_at(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

/* qsort() and bsearch() may not be given the NULL of an empty list. */
static inline void sort(void *items, size_t count, size_t size,
			int (*order)(const void *, const void *))
{
	if (count)
		qsort(items, count, size, order);
}

static inline void *search(const void *key, const void *items, size_t count, size_t size,
			   int (*order)(const void *, const void *))
{
	return count ? bsearch(key, items, count, size, order) : NULL;
}

/* Never NULL for a count of 0, so NULL always means that memory ran out. */
static inline void *zeroed(size_t count, size_t size)
{
	return calloc(count ?: 1, size);
}

/*
 * For the two programs, which exit when a small allocation fails: the data path goes on without
 * them. What libshardlb links reports -ENOMEM instead, since its process is someone else's.
 */
static inline void *must(void *memory)
{
	static const char message[] = "shardlb: out of memory\n";

	if (memory)
		return memory;
	(void)!write(STDERR_FILENO, message, sizeof(message) - 1);
	_exit(EXIT_FAILURE);
}

#define NEW(type, count) ((type *)must(zeroed(count, sizeof(type))))

/* Orders strings of which either may be NULL. */
static inline int text_compare(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) : !!a - !!b;
}

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
