/* Writes the metrics in Prometheus's text format. */
#pragma once
#include "observe/parts.h"

enum { MAX_METRIC_TENANTS = 1000, MAX_METRIC_PAIRS = 4000 };

/* What a page keeps for the next: the highest counts seen, and whose they were. */
struct readings {
	struct reading {
		uint64_t holder;
		struct counts counts;
	} tenants[MAX_METRIC_PAIRS], backends[BACKEND_IDS];
};

/* Not for the event loop. */
void metrics_write(const struct parts *parts, struct readings *readings, FILE *stream);
