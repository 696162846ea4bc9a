#include "check/probe.h"

const char *const health_names[] = {"unknown", "up", "down"};

bool verdict_update(struct verdict *verdict, const struct check *check, bool passed)
{
	enum health suggested = passed ? HEALTH_UP : HEALTH_DOWN;
	uint32_t needed = !passed			      ? check->fall
			  : verdict->health == HEALTH_UNKNOWN ? 1
							      : check->rise;

	verdict->streak = suggested == verdict->health ? 0 : verdict->streak + 1;
	if (verdict->streak < needed)
		return false;
	*verdict = (struct verdict){suggested, 0};
	return true;
}
