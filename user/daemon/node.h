/* This balancer as one of several: whether it can serve, and the routes that say so. */
#pragma once
#include "daemon/daemon.h"

/* fitness.c */
enum fitness {
	FIT_WELL,     /* each cell has a usable backend */
	FIT_UNKNOWN,  /* first checks, or next hops, are still awaited */
	FIT_DEGRADED, /* it carries open connections, and new ones as a last resort at best */
	FIT_CUT_OFF,  /* there is no path to any backend */
};

struct reason {
	char text[256]; /* empty: there is none */
};

enum fitness service_fitness(const struct daemon *daemon, const struct service *service);
struct reason fitness_reason(const struct service *service, enum fitness fitness);
/* Why it can serve nothing, whatever the state of the backends. */
struct reason node_obstacle(const struct daemon *daemon);
/* Why it cannot serve this service, or with NULL any. `well` asks for more: all of them FIT_WELL.
 */
struct reason node_unready(struct daemon *daemon, const struct service *service, bool well);

/* routes.c */
int routes_check(const struct daemon *daemon, const struct model *next, struct report *report);
/* Makes the kernel's table say what is true now. A failure is logged, and tried again. */
void routes_update(struct daemon *daemon);
/* The same, but it asks the kernel only if the answer has changed. */
void routes_follow(struct daemon *daemon);
/* JSON's null without `announce`. */
json_t *routes_describe(const struct daemon *daemon, json_t *problems);

/* node.c */
int node_load(struct daemon *daemon, struct report *report);
json_t *node_describe(struct daemon *daemon, json_t *problems, json_t *warnings);
