/* Threads that run jobs, and the event loop, to which they hand what only it may touch. */
#pragma once
#include <event2/event.h>
#include <sys/queue.h>

#include "base/report.h"

typedef void job_function(void *context);

/* Its owner keeps it alive while it waits or runs, and may submit it again from then on. */
struct job {
	job_function *run;
	void *context;
	bool urgent; /* it goes ahead of those that are not */
	bool waiting;
	TAILQ_ENTRY(job) line;
};

DEFINE_CLEANUP(struct event, event_free)

struct loop;

/* The calling thread is the loop's. NULL with errno set. */
struct loop *loop_new(void);
void loop_free(struct loop *loop);
struct event_base *loop_base(const struct loop *loop);

/* From any thread. The first does nothing if the job is waiting already; the second waits for it.
 */
void loop_post(struct loop *loop, struct job *job);
void loop_call(struct loop *loop, job_function *run, void *context);

/* Calls `run` at this interval until the caller frees the event. */
struct event *loop_repeat(struct loop *loop, uint32_t milliseconds, event_callback_fn run,
			  void *context);

struct queue;

/* With a `niceness`, its threads give way to the loop when CPUs are short. */
int queue_open(struct loop *loop, uint32_t threads, int niceness, struct queue **queue,
	       struct report *report);
/* On the loop's thread. It lets the running jobs end, and starts no other. */
void queue_stop(struct queue *queue);
void queue_free(struct queue *queue);

/* From any thread. It does nothing if the job is waiting already. */
void queue_submit(struct queue *queue, struct job *job);
/* False unless the job was waiting. */
bool queue_cancel(struct queue *queue, struct job *job);
/* Whether a job that can be cut short should be: an urgent one waits, or the queue is stopping. */
bool queue_is_pressed(struct queue *queue);
