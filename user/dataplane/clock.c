/* The data path's clock, as seen from user space. */
#include <sys/times.h>
#include <time.h>

#include "dataplane/internal.h"

enum { BILLION = 1000000000 };

/* The coarse clock advances once a jiffy. */
uint64_t jiffy_nanoseconds(void)
{
	struct timespec resolution;

	clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
	return resolution.tv_nsec;
}

/* times() is the kernel's count of jiffies, in another unit. */
uint32_t ticks_now(void)
{
	return (uint64_t)times(&(struct tms){0}) * (BILLION / sysconf(_SC_CLK_TCK)) /
		       jiffy_nanoseconds() >>
	       TICK_SHIFT;
}

uint32_t milliseconds_to_ticks(uint64_t milliseconds)
{
	uint64_t tick = jiffy_nanoseconds() << TICK_SHIFT;

	return howmany(milliseconds * 1000000ULL, tick);
}

uint64_t ticks_to_milliseconds(uint32_t ticks)
{
	return ticks * (jiffy_nanoseconds() << TICK_SHIFT) / 1000000;
}
