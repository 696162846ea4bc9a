/* Time for deadlines and ramps, which a change of the date must not move. */
#pragma once
#include <stdint.h>
#include <time.h>

static inline uint64_t now_milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000ULL + now.tv_nsec / 1000000;
}
