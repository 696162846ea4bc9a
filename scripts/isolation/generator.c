/*
 * Sends requests on a schedule, one TCP connection each, whether or not earlier ones are answered.
 *
 * Usage: generator ADDRESS TIMEOUT
 *
 * Reads "TIME SOURCE PORT WORD" for each request, in order of time. When all have ended, prints
 * "LAG LATENCY REPLY" for each. Both count from the scheduled time, so a late generator cannot
 * hide a delay. REPLY is the worker's line, or empty.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pace.h"

enum { PORT = 80, MAX_REQUESTS = 1 << 20 };

struct request {
	long due, sent, ended;
	struct sockaddr_in source;
	char word[16], reply[48];
};

static struct request requests[MAX_REQUESTS];
static size_t count, next;
static struct sockaddr_in service;
static struct event_base *base;
static long start, timeout;

static void finish(int fd, struct request *request)
{
	request->ended = now() - start;
	close(fd);
}

static void on_reply(int fd, short what, void *data)
{
	struct request *request = data;

	if (what & EV_READ)
		recv(fd, request->reply, sizeof(request->reply) - 1, 0);
	finish(fd, request);
}

static void on_connected(int fd, short what, void *data)
{
	struct request *request = data;

	if (what & EV_WRITE && send(fd, request->word, strlen(request->word), MSG_NOSIGNAL) > 0)
		await(base, fd, EV_READ, start + request->sent + timeout, on_reply, request);
	else
		finish(fd, request);
}

static void begin(struct request *request)
{
	/* Closing with a reset frees the ports at once, so that the next trial can use them too. */
	const struct linger reset = {.l_onoff = 1};
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

	request->sent = now() - start;
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) ||
	    bind(fd, (struct sockaddr *)&request->source, sizeof(request->source)) ||
	    (connect(fd, (struct sockaddr *)&service, sizeof(service)) && errno != EINPROGRESS))
		err(1, "cannot connect from %s", inet_ntoa(request->source.sin_addr));
	await(base, fd, EV_WRITE, start + request->sent + timeout, on_connected, request);
}

static void on_due(int fd __attribute__((unused)), short what __attribute__((unused)), void *data)
{
	begin(&requests[next++]);
	if (next < count)
		await(base, -1, EV_TIMEOUT, start + requests[next].due, on_due, data);
}

static void read_schedule(void)
{
	char due[16], source[16], port[8];

	while (scanf("%15s %15s %7s %15s", due, source, port, requests[count].word) == 4) {
		requests[count].due = strtol(due, NULL, 10);
		requests[count].source = (struct sockaddr_in){
			.sin_family = AF_INET,
			.sin_port = htons(strtol(port, NULL, 10)),
			.sin_addr.s_addr = inet_addr(source),
		};
		if (++count == MAX_REQUESTS)
			errx(1, "the schedule is too long");
	}
	if (!count)
		errx(1, "the schedule is empty");
}

int main(int argc, char **argv)
{
	if (argc != 3 || !inet_aton(argv[1], &service.sin_addr))
		errx(2, "usage: generator ADDRESS TIMEOUT");
	service.sin_family = AF_INET;
	service.sin_port = htons(PORT);
	timeout = strtol(argv[2], NULL, 10);
	read_schedule();

	base = punctual_base();
	start = now();
	await(base, -1, EV_TIMEOUT, start + requests[0].due, on_due, NULL);
	event_base_dispatch(base);
	for (const struct request *request = requests; request < requests + count; request++)
		printf("%ld %ld %s\n", request->sent - request->due, request->ended - request->due,
		       request->reply);
	return 0;
}
