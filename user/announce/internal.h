/* What this folder's files share. It belongs to the event loop. */
#pragma once
#include "announce/balancer.h"

struct balancer {
	struct balancer_parts parts;
	const struct snapshot *snapshot;
	pthread_mutex_t draining; /* held by whoever saves a drain, and by nobody on the loop */
	bool drained, withdrawn;
	bool known; /* every service's health has been known once */
	uint64_t routes_digest;
	struct reason routes_fault;
};

/* balancer.c */
struct reason readiness_reason(const struct service *service, enum readiness readiness);
struct reason out_reason(const struct balancer *balancer);

/* routes.c */
int routes_check(void *balancer, const struct model *next, struct report *report);
/* Unless `always`, it asks the kernel only if the answer has changed. A failure is tried again. */
void routes_update(struct balancer *balancer, bool always);
/* The first, on the loop, lists the VIPs. The second then looks their routes up. */
void routes_list(const struct balancer *balancer, struct balancer_status *status);
void routes_look_up(struct balancer_status *status);
