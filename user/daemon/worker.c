#include "daemon/worker.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/eventfd.h>

struct worker {
	TAILQ_HEAD(, job) jobs;
	pthread_t thread;
	sem_t worker_turn, loop_turn;
	int bell; /* rung to ask the event loop for a turn */
	struct event *rung;
	bool started, busy, closing;
};

static _Thread_local struct worker *own;

static void await(sem_t *turn)
{
	while (sem_wait(turn))
		;
}

static void *work(void *data)
{
	struct worker *worker = own = data;

	for (await(&worker->worker_turn); !worker->closing; await(&worker->worker_turn)) {
		struct job *job = TAILQ_FIRST(&worker->jobs);

		if (job) {
			worker_cancel(worker, job);
			worker->busy = true;
			job->run(job->context);
			worker->busy = false;
		}
		if (!TAILQ_EMPTY(&worker->jobs))
			eventfd_write(worker->bell, 1);
		sem_post(&worker->loop_turn);
	}
	return NULL;
}

/* The loop waits here, between its other callbacks, so the job finds everything in order. */
static void on_rung(evutil_socket_t fd, short what UNUSED, void *data)
{
	struct worker *worker = data;

	if (eventfd_read(fd, &(eventfd_t){0}))
		return;
	sem_post(&worker->worker_turn);
	await(&worker->loop_turn);
}

void step_aside(void)
{
	if (own)
		sem_post(&own->loop_turn);
}

void step_in(void)
{
	if (!own)
		return;
	eventfd_write(own->bell, 1);
	await(&own->worker_turn);
}

void worker_submit(struct worker *worker, struct job *job)
{
	if (job->waiting)
		return;
	job->waiting = true;
	TAILQ_INSERT_TAIL(&worker->jobs, job, queue);
	/* A bell during a job would be taken for that job's own, and hold the loop until it is
	 * done. */
	if (!worker->busy)
		eventfd_write(worker->bell, 1);
}

void worker_cancel(struct worker *worker, struct job *job)
{
	if (job->waiting)
		TAILQ_REMOVE(&worker->jobs, job, queue);
	job->waiting = false;
}

bool worker_is_busy(const struct worker *worker)
{
	return worker->busy;
}

int worker_open(struct event_base *base, struct worker **out, struct report *report)
{
	struct worker *worker = *out = calloc(1, sizeof(*worker));

	if (!worker)
		return out_of_memory(report);
	TAILQ_INIT(&worker->jobs);
	sem_init(&worker->worker_turn, 0, 0);
	sem_init(&worker->loop_turn, 0, 0);
	worker->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	worker->rung = event_new(base, worker->bell, EV_READ | EV_PERSIST, on_rung, worker);

	int error = !worker->rung || event_add(worker->rung, NULL)
			    ? -errno ?: -ENOMEM
			    : -pthread_create(&worker->thread, NULL, work, worker);

	worker->started = !error;
	return error ? fail(report, error, "cannot start a thread") : 0;
}

void worker_close(struct worker *worker)
{
	if (!worker)
		return;
	while (worker->busy) {
		poll(&(struct pollfd){worker->bell, POLLIN, 0}, 1, -1);
		on_rung(worker->bell, EV_READ, worker);
	}
	while (!TAILQ_EMPTY(&worker->jobs))
		worker_cancel(worker, TAILQ_FIRST(&worker->jobs));
	worker->closing = true;
	sem_post(&worker->worker_turn);
	if (worker->started)
		pthread_join(worker->thread, NULL);
	if (worker->rung)
		event_free(worker->rung);
	close_at(&worker->bell);
	free(worker);
}
