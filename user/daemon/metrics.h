/* Prometheus metrics. */
#pragma once
#include <event2/buffer.h>

#include "daemon/daemon.h"

/* metrics.c. Binds the model's address if it is a new one. The old one goes on serving. */
int metrics_prepare(struct daemon *daemon, const struct model *model, struct report *report);
/* After a change or a failed one: keeps only the address of the model in force, if there is one. */
void metrics_settle(struct daemon *daemon);

/* metrics_page.c */
enum { MAX_METRIC_TENANTS = 1000, MAX_METRIC_PAIRS = 4000 };

/* What a page keeps for the next. */
struct readings {
	struct census census;
	uint64_t census_until;			 /* in milliseconds */
	struct counts tenants[MAX_METRIC_PAIRS]; /* the highest seen, by service and tenant */
};

/* For a new model, whose tenants lie in other places and may count from zero again. */
void readings_restart(struct readings *readings, const struct daemon *daemon);
/* False if memory ran out. */
bool metrics_write(struct daemon *daemon, struct readings *readings, struct evbuffer *page);
