/* Starts, reads and stops the data path's tracers. */
#include "dataplane/internal.h"

enum { LEASE_MILLISECONDS = 3000 };

int tracer_find_idle(struct dataplane *dataplane)
{
	for (int index = 0; index < TRACERS; index++) {
		struct tracer *tracer = &dataplane->state->tracers[index];

		if (tracer->until >= ticks_now())
			continue;
		tracer->taken = tracer->skipped = 0;
		memset(tracer->ring, 0, sizeof(tracer->ring));
		return index;
	}
	return -EBUSY;
}

static void publish_tracing(struct state *state)
{
	uint32_t until = 0;

	for (int index = 0; index < TRACERS; index++)
		until = MAX(until, state->tracers[index].until);
	STORE(state->tracing, until);
}

void tracer_feed(struct dataplane *dataplane, uint32_t index, const struct trace_filter *filter)
{
	struct tracer *tracer = &dataplane->state->tracers[index];

	tracer->filter = *filter;
	STORE(tracer->until, ticks_now() + milliseconds_to_ticks(LEASE_MILLISECONDS));
	publish_tracing(dataplane->state);
}

void tracer_stop(struct dataplane *dataplane, uint32_t index)
{
	dataplane->state->tracers[index].until = 0;
	publish_tracing(dataplane->state);
}

uint32_t tracer_read(struct dataplane *dataplane, uint32_t index, uint64_t *position,
		     struct trace_record records[TRACE_RING], uint64_t *missed)
{
	struct tracer *tracer = &dataplane->state->tracers[index];
	uint64_t taken = LOAD(tracer->taken), lost = 0;
	uint32_t count = 0;

	if (taken > *position + TRACE_RING) {
		lost = taken - TRACE_RING - *position;
		*position += lost;
	}
	for (; *position < taken; ++*position) {
		struct trace_record *record = &tracer->ring[*position % TRACE_RING];

		/* One that is still being written comes with the next read. */
		if (LOAD(record->number) <= *position)
			break;
		records[count] = *record;
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (record->number == *position + 1)
			count++;
		else
			lost++;
	}
	*missed = __sync_add_and_fetch(&tracer->skipped, lost);
	return count;
}
