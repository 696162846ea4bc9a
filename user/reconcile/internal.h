/* What the reconciler's files share. */
#pragma once
#include "reconcile/reconciler.h"

struct reconciler {
	struct reconciler_parts parts;
	struct job sync, tidying;
	uint64_t tidy_after, expire_after; /* in milliseconds */

	pthread_mutex_t lock; /* taken to write these two, and by other threads to read them */
	struct configuration *now;
	struct reconciler_status status;
};

/* Where a change comes from decides only who stores it. */
enum origin { FROM_COMMAND, FROM_FILE, FROM_ETCD };

/* apply.c. A change from etcd brings its generation in the proposal. */
int apply(struct reconciler *reconciler, enum origin origin, struct proposal *proposal,
	  struct report *report);

/* configuration.c. It builds a snapshot only if the model differs. */
int configuration_build(const struct configuration *now, struct model *file,
			const struct changes *changes, struct configuration **next,
			struct report *report);

/* guards.c */
int guards_check(const struct dataplane *dataplane, const struct configuration *now,
		 const struct proposal *proposal, const struct snapshot *next,
		 struct report *report);
void note_lost_seats(const struct dataplane *dataplane, const struct snapshot *now,
		     const struct model *next, text_list *notes);
