/* Small things that every part uses. */
#pragma once
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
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
#define for_each_in(item, array) \
	for (typeof(*(array)) *item = (array); item < (array) + ARRAY_SIZE(array); item++)
#define list_sort(list, order) sort((list).at, (list).count, sizeof(typeof(*(list).at)), order)
#define list_search(list, key, order) \
	search(key, (list).at, (list).count, sizeof(typeof(*(list).at)), order)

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

static inline void sort(void *items, size_t count, size_t size,
			int (*order)(const void *, const void *))
{
	/* A list that is in order stays unwritten, since other threads may be reading it. */
	for (size_t i = 1; i < count; i++) {
		if (order((char *)items + (i - 1) * size, (char *)items + i * size) > 0) {
			qsort(items, count, size, order);
			return;
		}
	}
}

/* bsearch() may not be given the NULL of an empty list. */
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
	if (memory)
		return memory;
	fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
	_exit(EXIT_FAILURE);
}

static inline void *must_malloc(size_t size)
{
	return must(malloc(size ?: 1));
}

#define NEW(type, count) ((type *)must(zeroed(count, sizeof(type))))

/* Appends to a list that has only ever grown this way, and so has room up to a power of two. */
#define list_push(list, ...)                                                                   \
	({                                                                                     \
		if (!((list).count & ((list).count - 1)))                                      \
			(list).at = must(reallocarray((list).at, 2 * (size_t)(list).count + 1, \
						      sizeof(typeof(*(list).at))));            \
		(list).at[(list).count] = (__VA_ARGS__);                                       \
		(list).count++;                                                                \
	})

/* For memory that another thread, or the data path, uses at the same time. */
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

/* Holds a mutex until the end of the scope. */
#define LOCKED(mutex)                                                              \
	__attribute__((cleanup(unlock_at))) pthread_mutex_t *const locked UNUSED = \
		(pthread_mutex_lock(mutex), mutex)

static inline void unlock_at(pthread_mutex_t *const *mutex)
{
	pthread_mutex_unlock(*mutex);
}

/* Orders strings of which either may be NULL. */
static inline int text_compare(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) : !!a - !!b;
}

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
