/* Keeps a listener that cannot accept, as for lack of descriptors, from spinning. */
#pragma once
#include <event2/listener.h>

/* An error callback, which disables the listener for a moment. */
void listener_pause(struct evconnlistener *listener, void *unused);
/* Before such a listener is freed. */
void listener_forget(struct evconnlistener *listener);
