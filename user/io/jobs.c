#include "io/jobs.h"

#include <poll.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

struct queue {
	pthread_mutex_t lock;
	pthread_cond_t news;
	TAILQ_HEAD(, job) jobs;
	struct loop *loop;
	LIST(pthread_t) threads;
	_Atomic uint32_t running;
	int niceness;
	bool stopping;
};

struct loop {
	struct queue mail;
	struct event_base *base;
	struct event *rung;
	pthread_t thread;
	int bell;
};

static void queue_init(struct queue *queue, struct loop *loop)
{
	*queue = (struct queue){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .loop = loop};
	TAILQ_INIT(&queue->jobs);
}

void queue_submit(struct queue *queue, struct job *job)
{
	struct job *next = NULL;

	LOCKED(&queue->lock);
	if (job->waiting)
		return;
	job->waiting = true;
	for (next = job->urgent ? TAILQ_FIRST(&queue->jobs) : NULL; next && next->urgent;)
		next = TAILQ_NEXT(next, line);
	if (next)
		TAILQ_INSERT_BEFORE(next, job, line);
	else
		TAILQ_INSERT_TAIL(&queue->jobs, job, line);
	pthread_cond_signal(&queue->news);
}

bool queue_cancel(struct queue *queue, struct job *job)
{
	LOCKED(&queue->lock);
	if (!job->waiting)
		return false;
	TAILQ_REMOVE(&queue->jobs, job, line);
	job->waiting = false;
	return true;
}

bool queue_is_pressed(struct queue *queue)
{
	LOCKED(&queue->lock);
	return queue->stopping || (!TAILQ_EMPTY(&queue->jobs) && TAILQ_FIRST(&queue->jobs)->urgent);
}

/* A copy, since the job may be submitted again while it runs. It has no function if there is none.
 */
static struct job take(struct queue *queue, bool waits)
{
	LOCKED(&queue->lock);
	while (waits && TAILQ_EMPTY(&queue->jobs) && !queue->stopping)
		pthread_cond_wait(&queue->news, &queue->lock);

	struct job *job = queue->stopping ? NULL : TAILQ_FIRST(&queue->jobs);

	if (!job)
		return (struct job){0};
	TAILQ_REMOVE(&queue->jobs, job, line);
	job->waiting = false;
	return *job;
}

static void *work(void *data)
{
	struct queue *queue = data;

	setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, 0) + queue->niceness);
	for (struct job job; (job = take(queue, true)).run;)
		job.run(job.context);
	queue->running--;
	eventfd_write(queue->loop->bell, 1);
	return NULL;
}

int queue_open(struct loop *loop, uint32_t threads, int niceness, struct queue **out,
	       struct report *report)
{
	struct queue *queue = *out = NEW(struct queue, 1);

	queue_init(queue, loop);
	queue->niceness = niceness;
	for (pthread_t thread; queue->threads.count < threads; queue->running++) {
		int error = -pthread_create(&thread, NULL, work, queue);

		if (error)
			return fail(report, error, "cannot start a thread");
		list_push(queue->threads, thread);
	}
	return 0;
}

/* One job for each turn, so that a thread that keeps calling holds up no check. */
static void on_rung(evutil_socket_t fd, short what UNUSED, void *data)
{
	struct loop *loop = data;
	struct job job =
		eventfd_read(fd, &(eventfd_t){0}) ? (struct job){0} : take(&loop->mail, false);

	if (job.run)
		job.run(job.context);
}

void queue_stop(struct queue *queue)
{
	if (!queue)
		return;
	pthread_mutex_lock(&queue->lock);
	queue->stopping = true;
	pthread_cond_broadcast(&queue->news);
	pthread_mutex_unlock(&queue->lock);
	/* The running jobs may still need the loop, and leave it their results. */
	for (struct pollfd bell = {queue->loop->bell, POLLIN, 0};
	     poll(&bell, 1, queue->running ? -1 : 0);)
		on_rung(bell.fd, EV_READ, queue->loop);
	while (queue->threads.count)
		pthread_join(queue->threads.at[--queue->threads.count], NULL);
}

void queue_free(struct queue *queue)
{
	if (queue)
		free(queue->threads.at);
	free(queue);
}

struct loop *loop_new(void)
{
	struct event_config *config = must(event_config_new());
	struct loop *loop = NEW(struct loop, 1);

	/* With the coarse clock, checks start in batches, and an answer waits behind a whole batch.
	 */
	event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER);
	queue_init(&loop->mail, loop);
	loop->thread = pthread_self();
	loop->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
	loop->base = event_base_new_with_config(config);
	event_config_free(config);
	loop->rung =
		loop->base ? event_new(loop->base, loop->bell, EV_READ | EV_PERSIST, on_rung, loop)
			   : NULL;
	if (loop->bell >= 0 && loop->rung && !event_add(loop->rung, NULL))
		return loop;
	free(loop);
	return NULL;
}

void loop_free(struct loop *loop)
{
	event_free(loop->rung);
	event_base_free(loop->base);
	close(loop->bell);
	free(loop);
}

struct event_base *loop_base(const struct loop *loop)
{
	return loop->base;
}

void loop_post(struct loop *loop, struct job *job)
{
	queue_submit(&loop->mail, job);
	eventfd_write(loop->bell, 1);
}

struct errand {
	job_function *run;
	void *context;
	sem_t done;
};

static void run_errand(void *data)
{
	struct errand *errand = data;

	errand->run(errand->context);
	sem_post(&errand->done);
}

void loop_call(struct loop *loop, job_function *run, void *context)
{
	struct errand errand = {.run = run, .context = context};
	struct job job = {.run = run_errand, .context = &errand};

	if (pthread_equal(pthread_self(), loop->thread)) {
		run(context);
		return;
	}
	sem_init(&errand.done, 0, 0);
	loop_post(loop, &job);
	while (sem_wait(&errand.done))
		;
}

struct event *loop_repeat(struct loop *loop, uint32_t milliseconds, event_callback_fn run,
			  void *context)
{
	struct event *timer = must(event_new(loop->base, -1, EV_PERSIST, run, context));

	event_add(timer, &(struct timeval){milliseconds / 1000, milliseconds % 1000 * 1000L});
	return timer;
}
