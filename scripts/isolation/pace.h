/* Timing for the generator and the workers. All times are in microseconds. */
#pragma once
#include <err.h>
#include <event2/event.h>
#include <sched.h>
#include <time.h>

enum { SECOND = 1000000 };

static inline long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND + time.tv_nsec / 1000;
}

static inline struct event_base *punctual_base(void)
{
	struct event_config *config = event_config_new();

	/* Keeps other work from delaying timers. Where it is refused, the measured lag tells. */
	sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
	event_config_set_flag(config,
			      EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);

	struct event_base *base = event_base_new_with_config(config);

	event_config_free(config);
	if (!base)
		errx(1, "cannot make an event loop");
	return base;
}

/* Calls back once: when `fd` is ready for `what`, or else at `deadline`. */
static inline void await(struct event_base *base, int fd, short what, long deadline,
			 event_callback_fn callback, void *data)
{
	long left = deadline - now();

	if (left < 0)
		left = 0;
	if (event_base_once(base, fd, what, callback, data,
			    &(struct timeval){left / SECOND, left % SECOND}))
		errx(1, "cannot wait for an event");
}
