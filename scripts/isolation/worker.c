/*
 * A server whose capacity is a matter of timers, and so the same on every machine.
 *
 * Usage: worker NAME SLOTS SERVICE_TIME QUEUE
 *
 * A request holds one of SLOTS for SERVICE_TIME, and up to QUEUE more wait their turn. The reply is
 * NAME and the time in the queue; with a full queue, just NAME at once. The request "poison" ends
 * the process. The agent reports the idle share of the slots, averaged over about a second.
 */
#include <event2/listener.h>
#include <math.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pace.h"

#define UNUSED __attribute__((unused))

enum { PORT = 80, AGENT_PORT = 9777, MAX_HELD = 1024, PATIENCE = 5 };

struct job {
	int fd;
	long wait, end;
};

static struct job jobs[MAX_HELD];
static long admitted, answered, slots, service_time, queue;
static const char *name;
static struct event_base *base;

/* The busy share of the slots, after adding so much work. */
static double load(long work)
{
	static double average;
	static long then;
	long time = now();

	average *= exp((double)(then - time) / SECOND);
	average += (double)work / (double)(slots * SECOND);
	then = time;
	return average;
}

static void on_done(int fd UNUSED, short what UNUSED, void *data)
{
	const struct job *job = data;

	dprintf(job->fd, "%s %ld", name, job->wait);
	close(job->fd);
	answered++;
}

/* A slot is free when its last job was due to end, so a late timer costs no capacity. */
static void admit(int fd)
{
	long time = now(), vacant = jobs[(admitted + MAX_HELD - slots) % MAX_HELD].end;
	long wait = vacant > time ? vacant - time : 0;
	struct job *job = &jobs[admitted++ % MAX_HELD];

	*job = (struct job){fd, wait, time + wait + service_time};
	load(service_time);
	await(base, -1, EV_TIMEOUT, job->end, on_done, job);
}

static void on_request(struct evconnlistener *listener UNUSED, int fd, struct sockaddr *from UNUSED,
		       int size UNUSED, void *data UNUSED)
{
	char word[16] = "";

	if (recv(fd, word, sizeof(word) - 1, 0) <= 0) {
		close(fd);
	} else if (!strcmp(word, "poison")) {
		_exit(1);
	} else if (admitted - answered < slots + queue) {
		admit(fd);
	} else {
		dprintf(fd, "%s", name);
		close(fd);
	}
}

static void on_agent(struct evconnlistener *listener UNUSED, int fd, struct sockaddr *from UNUSED,
		     int size UNUSED, void *data UNUSED)
{
	dprintf(fd, "%.0f%%\n", fmax(1, 100 * (1 - load(0))));
	close(fd);
}

static int listen_on(int port, evconnlistener_cb callback)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
	struct evconnlistener *listener =
		evconnlistener_new_bind(base, callback, NULL, LEV_OPT_REUSEABLE, SOMAXCONN,
					(struct sockaddr *)&address, sizeof(address));

	if (!listener)
		err(1, "cannot listen on port %d", port);
	return evconnlistener_get_fd(listener);
}

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: worker NAME SLOTS SERVICE_TIME QUEUE");
	name = argv[1];
	slots = strtol(argv[2], NULL, 10);
	service_time = strtol(argv[3], NULL, 10);
	queue = strtol(argv[4], NULL, 10);
	if (slots < 1 || queue < 0 || slots + queue >= MAX_HELD)
		errx(2, "a worker holds from 1 to %d requests", MAX_HELD - 1);

	signal(SIGPIPE, SIG_IGN);
	base = punctual_base();
	listen_on(AGENT_PORT, on_agent);
	/* A connection is accepted only with its request, and a health check never. */
	if (setsockopt(listen_on(PORT, on_request), IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){PATIENCE},
		       sizeof(int)))
		err(1, "cannot defer accepting");
	puts("listening");
	fflush(stdout);
	return event_base_dispatch(base);
}
