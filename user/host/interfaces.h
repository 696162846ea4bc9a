/* Keeps the program on the configured interfaces and on no others, and tells it about the host. */
#pragma once
#include "io/network.h"
#include "reconcile/configuration.h"

struct attachment {
	char name[IF_NAMESIZE];
	uint32_t ifindex; /* 0 while it lacks the program */
	uint32_t program; /* as it was last seen */
	enum xdp_mode mode;
	bool exists, steers; /* steers: checks via the VIP */
};

struct attachments {
	struct attachment at[MAX_INTERFACES];
	uint32_t count;
};

struct interfaces;

/* Loading a program takes long, so a job of the queue does it, and then calls `changed`. */
struct interfaces *interfaces_new(struct loop *loop, struct queue *queue,
				  struct dataplane *dataplane, struct network *network,
				  network_listener *changed, void *context);
struct consumer interfaces_consumer(struct interfaces *interfaces);

/* On the event loop. */
void interfaces_update(struct interfaces *interfaces, unsigned news);
const struct attachments *interfaces_attached(const struct interfaces *interfaces);
/* From any thread. */
struct attachments interfaces_copy(struct interfaces *interfaces);
/* In a job of the queue, once the programs are gone for good. */
void interfaces_abandon(struct interfaces *interfaces);

static inline bool is_attached(const struct attachments *attachments, uint32_t ifindex)
{
	for_each(attachment, *attachments)
		if (ifindex && attachment->ifindex == ifindex)
			return true;
	return false;
}
