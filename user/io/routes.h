/*
 * shardlb's routes in the kernel table that a routing daemon exports. They are blackholes, which
 * need no device and so outlast any change to one. No rule looks the table up, so they drop
 * nothing.
 */
#pragma once
#include "base/report.h"
#include "io/netlink.h"

/* The protocol number tells them from others' routes. BIRD's filter in the manual has it too. */
enum { ROUTE_PROTOCOL = 83 };

struct announcement {
	struct label address;
	uint32_t metric;
};

typedef LIST(struct announcement) announcement_list;

int announcement_compare(const void *a, const void *b);

/* In that order, without others' routes. The caller frees the list, also after an error. */
int announcements_read(struct mnl_socket *socket, uint32_t table, announcement_list *list);
int announcement_add(struct mnl_socket *socket, uint32_t table, const struct announcement *route);
int announcement_remove(struct mnl_socket *socket, uint32_t table,
			const struct announcement *route);

/* Returns how many there were. Table 0 has none. */
int announcements_clear(uint32_t table, struct report *report);
/* Clears them, and gives the routers time to send elsewhere if there were any. */
int announcements_retire(uint32_t table, struct report *report);

/* Whether a rule has the host itself route by this table. */
bool table_is_consulted(uint32_t table);
