/* Serves Prometheus metrics. No client can hold the event loop up. */
#pragma once
#include "observe/parts.h"

struct metrics;

/* Pages are written by jobs of the queue, from the parts. It needs neither before the loop runs. */
struct metrics *metrics_new(struct loop *loop, struct queue *const *queue,
			    const struct parts *parts);
struct consumer metrics_consumer(struct metrics *metrics);

/* On the event loop. It binds the model's address if that is new, while the old one serves on. */
int metrics_bind(struct metrics *metrics, const struct model *model, struct report *report);
