/* Live figures of the backends that have a ceiling, or whose service balances by load. */
#pragma once
#include "count.h"

/* How far a backend may run ahead of its ceiling. */
enum { CEILING_BURST_NANOSECONDS = 100000000 };

INLINE struct pressure *pressure_of(__u16 backend)
{
	return ANCHOR(&state.pressures[backend]);
}

INLINE __u64 active_flows(__u16 backend)
{
	__s32 active = READ_ONCE(pressure_of(backend)->active);

	return active < 0 ? 0 : active;
}

INLINE bool is_at_ceiling(const struct pressure *pressure, __u64 now)
{
	return READ_ONCE(pressure->due) >= now + CEILING_BURST_NANOSECONDS;
}

INLINE bool is_full(__u16 backend)
{
	const struct pressure *pressure = pressure_of(backend);

	/* A maximum of 0 is none, and wraps to the largest. */
	return is_at_ceiling(pressure, nanoseconds()) ||
	       active_flows(backend) > pressure->max_active - 1U;
}

INLINE bool is_watched(__u16 backend)
{
	return unlikely(state.backends[backend].state & BACKEND_WATCHED);
}

/* What a full backend gets for want of another is not held against it later. */
INLINE void pressure_open(__u16 backend)
{
	if (!is_watched(backend))
		return;

	struct pressure *pressure = pressure_of(backend);
	__u64 now = nanoseconds(), due = READ_ONCE(pressure->due);

	__sync_fetch_and_add(&pressure->active, 1);
	if (!pressure->interval || is_at_ceiling(pressure, now))
		return;
	if (due < now)
		__sync_val_compare_and_swap(&pressure->due, due, now);
	__sync_fetch_and_add(&pressure->due, pressure->interval);
}

/* Flows that idle out are not seen here; the daemon corrects for them. */
INLINE void pressure_close(__u16 backend)
{
	if (is_watched(backend))
		__sync_fetch_and_add(&pressure_of(backend)->active, -1);
}
