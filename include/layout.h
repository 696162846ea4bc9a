/*
 * The head of the state map. It is the same in every release, so that any release can detach any
 * other, and take over from it: the columns say where the values lie that outlast a daemon.
 */
#pragma once
#include <linux/types.h>

/* Of struct state and struct cpu_counters. A daemon that finds another makes them anew. */
#define LAYOUT_VERSION 1

/*
 * Of what old and new programs share during a takeover: flows, bindings, tenants' totals and
 * meters, and the rosters. A release that changes it has to convert those.
 */
#define SHARED_VERSION 1

/* A value, or one field of an array's elements. A name keeps its meaning and its size for good. */
struct column {
	char name[32];
	__u32 offset, size, stride, count;
	__u32 root_stride; /* 0, unless it lies in the live root */
};

enum { MAX_COLUMNS = 64 };

struct layout {
	__u32 version;
	char pin_dir[252];
	__u32 shared_version;
	struct column columns[MAX_COLUMNS];
	__u32 live; /* the root that packets use */
};
