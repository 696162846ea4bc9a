#include "health/probe.h"

#include <sys/socket.h>
#include <time.h>

#include "config/quantity.h"

static uint64_t now_milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000ULL + now.tv_nsec / 1000000;
}

static void wait_for(struct event *event, uint64_t milliseconds)
{
	event_add(event, &(struct timeval){(time_t)(milliseconds / 1000),
					   (suseconds_t)(milliseconds % 1000 * 1000)});
}

static void hang_up(struct probe *probe)
{
	if (probe->fd < 0)
		return;
	event_del(probe->answer);
	/* A reset leaves no TIME_WAIT, of which thousands of checks a second would make too many.
	 */
	setsockopt(probe->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
	close(probe->fd);
	probe->fd = -1;
}

static void try_again(struct probe *probe)
{
	uint64_t now = now_milliseconds();

	hang_up(probe);
	probe->due = MAX(probe->due + probe->check.interval, now);
	wait_for(probe->next, probe->due - now);
}

/* Every try that reached the network ends here. */
static void conclude(struct probe *probe, int error)
{
	bool changed = verdict_update(&probe->verdict, &probe->check, !error);
	char timeout[48];

	snprintf(timeout, sizeof(timeout), "no answer in %s", duration_text(probe->check.timeout));
	if (!probe->verdict.streak || probe->verdict.health == HEALTH_UNKNOWN)
		snprintf(probe->reason, sizeof(probe->reason), "TCP port %u: %s", probe->check.port,
			 !error		      ? "connected"
			 : error == ETIMEDOUT ? timeout
					      : strerror(error));
	try_again(probe);
	if (changed)
		probe->changed(probe->context);
}

static void on_answer(evutil_socket_t fd, short what, void *data)
{
	int error = ETIMEDOUT;

	if (what & EV_WRITE)
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
	conclude(data, error);
}

static void on_due(evutil_socket_t fd UNUSED, short what UNUSED, void *data)
{
	struct probe *probe = data;
	struct sockaddr_storage address;
	socklen_t length = address_socket(&probe->address, probe->check.port, &address);

	probe->fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	int error = probe->fd < 0 || connect(probe->fd, (struct sockaddr *)&address, length) ? errno
											     : 0;

	if (probe->fd < 0 || error == EADDRNOTAVAIL || error == ENOBUFS || error == ENOMEM) {
		/* This machine's trouble says nothing about the backend. */
		snprintf(probe->reason, sizeof(probe->reason), "cannot check: %s", strerror(error));
		try_again(probe);
	} else if (error == EINPROGRESS) {
		event_assign(probe->answer, event_get_base(probe->next), probe->fd, EV_WRITE,
			     on_answer, probe);
		wait_for(probe->answer, probe->check.timeout);
	} else {
		conclude(probe, error);
	}
}

struct probe *probe_new(struct event_base *base, const struct label *address, enum health health,
			void (*changed)(void *context), void *context)
{
	struct probe *probe = malloc(sizeof(*probe));

	if (!probe)
		return NULL;
	*probe = (struct probe){
		.verdict.health = health,
		.address = *address,
		.check.type = UNSET,
		.changed = changed,
		.context = context,
		.next = evtimer_new(base, on_due, probe),
		.answer = evtimer_new(base, on_answer, probe),
		.fd = -1,
	};
	snprintf(probe->reason, sizeof(probe->reason), "%s",
		 health == HEALTH_UNKNOWN ? "not checked yet" : "as before the daemon started");
	if (probe->next && probe->answer)
		return probe;
	probe_free(probe);
	return NULL;
}

void probe_free(struct probe *probe)
{
	if (!probe)
		return;
	hang_up(probe);
	if (probe->next)
		event_free(probe->next);
	if (probe->answer)
		event_free(probe->answer);
	free(probe);
}

bool probe_configure(struct probe *probe, const struct check *check, uint32_t delay)
{
	bool same = probe->check.type == check->type && probe->check.port == check->port &&
		    probe->check.interval == check->interval;

	probe->check = *check;
	probe->check.node = NULL;
	if (same)
		return false;
	hang_up(probe);
	event_del(probe->next);
	probe->verdict.streak = 0;
	if (check->type == CHECK_NONE) {
		probe->verdict.health = HEALTH_UP;
		snprintf(probe->reason, sizeof(probe->reason), "checks are off");
		return false;
	}
	probe->due = now_milliseconds() + delay % check->interval;
	wait_for(probe->next, delay % check->interval);
	return true;
}
