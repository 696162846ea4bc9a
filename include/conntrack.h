/*
 * The flow table, shared by all CPUs. A flow lives in one of two buckets. Each is a cache line
 * and both lie in one page, so a lookup costs one TLB entry.
 */
#pragma once
#include <linux/types.h>

#include "counters.h"

enum { FLOW_WAYS = 4, FLOW_PAGE_BUCKETS = 64, FLOW_PAGE_ENTRIES = FLOW_WAYS * FLOW_PAGE_BUCKETS };

/* The clock is jiffies >> TICK_SHIFT, which fits 32 bits for 17 years at 1,000 Hz. */
enum { TICK_SHIFT = 7 };

enum flow_phase {
	FLOW_BUSY,	/* being rewritten by another CPU */
	FLOW_NEW,	/* unconfirmed, so it may be evicted */
	FLOW_CONFIRMED, /* the client followed up */
	FLOW_CLOSING,	/* the client sent FIN or RST */
};

/* Two words, each only ever written whole. A writer owns an entry by swapping `flow_state`. */
struct flow {
	__u64 id;	  /* fingerprint:48, backend:16 */
	__u64 flow_state; /* epoch:8, phase:2, tagged:1, tenant:21, expires:32 */
};

struct flow_page {
	struct flow entries[FLOW_PAGE_ENTRIES];
};

_Static_assert(sizeof(struct flow_page) == 4096, "a flow page is a page");

/* A flow table, with its NAT state if any: ids of segments, or 0. */
struct flow_table {
	__u32 flows, nat;
	__u32 pages; /* of flows; 0: no store */
};

/* New flows go to the first. The others had an earlier `max_flows`, and are being emptied. */
enum { MAX_FLOW_TABLES = 4 };

/* The tenant came from a tag that only the SYN carried. */
#define STATE_TAGGED (1ULL << 53)

INLINE __u64 state_make(__u8 epoch, enum flow_phase phase, __u32 tenant, __u32 expires)
{
	return (__u64)epoch << 56 | (__u64)phase << 54 | (__u64)tenant << 32 | expires;
}

INLINE __u8 state_epoch(__u64 flow_state)
{
	return flow_state >> 56;
}

INLINE enum flow_phase state_phase(__u64 flow_state)
{
	return flow_state >> 54 & 3;
}

INLINE __u32 state_tenant(__u64 flow_state)
{
	return flow_state >> 32 & TENANT_MASK;
}

INLINE __u32 state_expires(__u64 flow_state)
{
	return flow_state;
}
