#include "io/listener.h"

#include "base/clock.h"
#include "base/log.h"

enum { PAUSE_MICROSECONDS = 50000, WARNING_MILLISECONDS = 60000 };

static void on_rested(evutil_socket_t fd UNUSED, short what UNUSED, void *listener)
{
	event_free(event_base_get_running_event(evconnlistener_get_base(listener)));
	evconnlistener_enable(listener);
}

void listener_pause(struct evconnlistener *listener, void *unused UNUSED)
{
	static uint64_t next_warning;

	if (now_milliseconds() >= next_warning) {
		log_warning("cannot accept a client: %s", strerror(errno));
		next_warning = now_milliseconds() + WARNING_MILLISECONDS;
	}
	evconnlistener_disable(listener);
	evtimer_add(must(evtimer_new(evconnlistener_get_base(listener), on_rested, listener)),
		    &((struct timeval){0, PAUSE_MICROSECONDS}));
}

static int find_pause(const struct event_base *base UNUSED, const struct event *event, void *wanted)
{
	if (event_get_callback(event) != on_rested ||
	    event_get_callback_arg(event) != *(void **)wanted)
		return 0;
	*(const struct event **)wanted = event;
	return 1;
}

void listener_forget(struct evconnlistener *listener)
{
	void *found = listener;

	if (event_base_foreach_event(evconnlistener_get_base(listener), find_pause, &found) == 1)
		event_free(found);
}
