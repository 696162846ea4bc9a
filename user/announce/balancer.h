/* This balancer as one of several: whether it can serve, and the routes that say so. */
#pragma once
#include "backend/pool.h"
#include "store/directory.h"
#include "store/fleet.h"

struct reason {
	char text[256]; /* empty: there is none */
};

struct balancer;

struct balancer_parts {
	struct loop *loop;
	struct dataplane *dataplane;
	const struct directory *directory;
	struct fleet *fleet;
	const struct interfaces *interfaces;
	struct pool *pool;
};

int balancer_open(const struct balancer_parts *parts, struct balancer **balancer,
		  struct report *report);
struct consumer balancer_consumer(struct balancer *balancer);

/* On the event loop. It makes the routes, and this node's entry in etcd, say what is true now. */
void balancer_update(struct balancer *balancer);
/*
 * On the event loop. Says why it cannot serve the named service, or with NULL any. `well` asks for
 * more: all of them READY_WELL.
 */
int balancer_ask(struct balancer *balancer, const char *service, bool well, struct reason *reason,
		 struct report *report);

/* The rest is for other threads. */
int balancer_drain(struct balancer *balancer, bool drained, bool dry_run, bool *changed,
		   struct report *report);
/* Withdraws the routes and waits for the routers. They stay away until balancer_resume(). */
int balancer_withdraw(struct balancer *balancer, struct report *report);
void balancer_resume(struct balancer *balancer);

struct vip_status {
	struct label address;
	uint32_t metric; /* 0: it has no route */
	struct reason reason;
};

struct balancer_status {
	bool drained;
	struct reason out, unready; /* out: why it serves nothing, whatever the backends' state */
	uint32_t table;		    /* 0: it does not announce */
	LIST(struct vip_status) vips;
	text_list problems;
};

#define BALANCER_STATUS(name, balancer)                                               \
	__attribute__((cleanup(balancer_status_clear))) struct balancer_status name = \
		balancer_status(balancer)

struct balancer_status balancer_status(struct balancer *balancer);
void balancer_status_clear(struct balancer_status *status);
