/*
 * Changes run one at a time on a second thread, so that the daemon goes on answering and probing.
 * The two threads take turns: a job has the daemon to itself, except between step_aside() and
 * step_in(). There it may touch only its own things, and what no one but a job ever changes.
 */
#pragma once
#include <event2/event.h>
#include <sys/queue.h>

#include "base/report.h"

struct job {
	void (*run)(void *context);
	void *context;
	bool waiting;
	TAILQ_ENTRY(job) queue;
};

struct worker;

int worker_open(struct event_base *base, struct worker **worker, struct report *report);
/* Lets the running job end, and drops the waiting ones. */
void worker_close(struct worker *worker);

/* Does nothing if the job is waiting already. */
void worker_submit(struct worker *worker, struct job *job);
void worker_cancel(struct worker *worker, struct job *job);
bool worker_is_busy(const struct worker *worker);

/* These do nothing outside a job. */
void step_aside(void);
void step_in(void);

#define ASIDE(expression)                         \
	({                                        \
		step_aside();                     \
		__auto_type outcome = expression; \
		step_in();                        \
		outcome;                          \
	})
