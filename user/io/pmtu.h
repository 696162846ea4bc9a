/*
 * Hears routers say that a packet of this host was too big. The kernel ignores them for the data
 * path's tunnels, which belong to no socket and no device.
 */
#pragma once
#include "base/label.h"
#include "io/jobs.h"

typedef void pmtu_listener(void *context, const struct label *destination, uint32_t mtu);

int pmtu_listen(struct loop *loop, pmtu_listener *heard, void *context);
