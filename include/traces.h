/* Samples of packets, with what became of them. Each tracer has its own filter and its own ring. */
#pragma once
#include "bounds.h"
#include "hash.h"

enum { TRACERS = 4, TRACE_RING = 1024, TRACE_BYTES = 256 };

/* A ring that is read ten times a second then loses nothing. */
enum { TRACE_RATE = 5000, TRACE_BURST = 400 };

enum fate { FATE_FORWARDED, FATE_DROPPED, FATE_ANSWERED, FATE_RETURNED, FATE_PASSED, FATES };

/* The frame as it came. */
struct capture {
	__u32 length;
	__u8 bytes[TRACE_BYTES];
};

struct trace_record {
	__u64 number; /* counted from 1, and written last; 0 meanwhile */
	__u64 time;   /* CLOCK_MONOTONIC, in nanoseconds */
	struct label source, destination, sender;
	__u32 owner, ifindex, length;
	__u16 backend;
	__u8 fate, reason, tcp_flags, form;
	struct capture frame;
};

/* For one service id. 0 takes any; otherwise each is an id plus 1. */
struct trace_wish {
	__u32 tenant, backend;
};

enum { WISH_NOTHING = 1 << 30 };

struct trace_filter {
	__u32 fates;  /* a bit for each */
	__u32 reason; /* of a drop; 0: any */
	__u32 sample; /* one in so many */
	struct trace_wish wishes[2 * MAX_SERVICES];
};

struct tracer {
	__u32 until; /* in ticks; its reader keeps it ahead */
	__u64 due, taken, skipped;
	struct trace_filter filter;
	struct trace_record ring[TRACE_RING];
};
