/* Recent traffic by tenant and by backend, from a history of bounded size. */
#pragma once
#include "daemon/daemon.h"

struct activity {
	struct usages usages;  /* each list has a name once in a service, the heaviest first */
	uint64_t milliseconds; /* that it covers: a little more than was asked, or all there is */
};

#define ACTIVITY(name) __attribute__((cleanup(activity_clear))) struct activity name = {0}

int activity_since(const struct daemon *daemon, uint64_t milliseconds, struct activity *activity);
void activity_clear(struct activity *activity);

/* Takes a sample, if one is due. */
void history_record(struct daemon *daemon);
void history_free(struct history *history);
