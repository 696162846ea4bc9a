/* Checks one backend again and again, and turns the results into a verdict. */
#pragma once
#include <event2/event.h>

#include "config/model.h"

enum health { HEALTH_UNKNOWN, HEALTH_UP, HEALTH_DOWN };

extern const char *const health_names[];

struct verdict {
	enum health health;
	uint32_t streak; /* results in a row that speak against it */
};

/* The first pass is enough for a backend of unknown health. True if the health changed. */
bool verdict_update(struct verdict *verdict, const struct check *check, bool passed);

struct probe {
	struct verdict verdict;
	char reason[96]; /* of the latest result that agreed with the verdict */

	struct label address;
	struct check check;
	void (*changed)(void *context);
	void *context;
	struct event *next, *answer;
	int fd;
	uint64_t due; /* in milliseconds, on the monotonic clock */
};

/* Idle until it is configured. `changed` runs from the event loop when the health changes. */
struct probe *probe_new(struct event_base *base, const struct label *address, enum health health,
			void (*changed)(void *context), void *context);
void probe_free(struct probe *probe);

/* True if the check differs from the running one, and so starts anew after `delay` milliseconds. */
bool probe_configure(struct probe *probe, const struct check *check, uint32_t delay);
