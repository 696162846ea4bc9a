/*
 * Hears routers say that a packet of this host was too big. The kernel ignores them for the data
 * path's tunnels, which belong to no socket and no device.
 */
#pragma once
#include <event2/event.h>

#include "base/label.h"

struct pmtu;

typedef void pmtu_listener(void *context, const struct label *destination, uint32_t mtu);

/* NULL with errno set. */
struct pmtu *pmtu_open(struct event_base *base, pmtu_listener *heard, void *context);
void pmtu_close(struct pmtu *pmtu);
