/*
 * The one way by which a configuration comes into force: from the start, a reload, a push, etcd or
 * a command. Changes run one at a time as jobs of its queue, and apply whole or not at all.
 */
#pragma once
#include "reconcile/configuration.h"
#include "store/directory.h"
#include "store/fleet.h"

struct reconciler;

/* Reads the daemon's file, with its key_file. */
int reconciler_read_file(const char *path, struct model **file, struct report *report);

/* It borrows all of these. `changed` runs on the event loop after each change or news from etcd. */
struct reconciler_parts {
	const char *path;
	struct loop *loop;
	struct queue *queue;
	struct directory *directory;
	struct dataplane *dataplane;
	struct fleet *fleet;
	LIST(const struct consumer) consumers; /* in the order of their commits */
	job_function *changed;
	void *context;
};

/* Applies the first configuration, on the calling thread. */
int reconciler_start(const struct reconciler_parts *parts, struct model *file,
		     struct changes *changes, struct reconciler **reconciler,
		     struct report *report);
/* Follows etcd from here on, as the node with this MAC address. */
int reconciler_watch(struct reconciler *reconciler, const char *mac, struct report *report);

/* From any thread. The caller releases the configuration. */
const struct configuration *reconciler_current(struct reconciler *reconciler);

struct reconciler_status {
	uint64_t reloads, failed_reloads;
	bool last_reload_failed, detached;
};

struct reconciler_status reconciler_status(struct reconciler *reconciler);

/* A change, and then what came of it. */
struct proposal {
	bool dry_run, force;
	struct draft draft;	    /* on the changes in force */
	struct model *file;	    /* a new one, which the proposal holds; NULL: the same */
	const struct service *pool; /* of the model in force, if its backends change */

	bool changed;
	uint64_t generation;
	text_list notes, warnings; /* the new ones */
	struct changes *overrides; /* those that remain on top of a new file */
};

void proposal_clear(struct proposal *proposal);
#define PROPOSAL(name, ...) \
	__attribute__((cleanup(proposal_clear))) struct proposal name = {__VA_ARGS__}

/* Fills in a proposal. In a fleet it runs again whenever another node has written first. */
typedef int editor(void *context, const struct configuration *now, struct proposal *proposal,
		   struct report *report);

/* The rest is for jobs of the queue. */
int reconciler_edit(struct reconciler *reconciler, editor *edit, void *context,
		    struct proposal *proposal, struct report *report);
int reconciler_reload(struct reconciler *reconciler, struct proposal *proposal,
		      struct report *report);
/* Applies what etcd has. It does nothing for a lone daemon. */
int reconciler_catch_up(struct reconciler *reconciler, struct report *report);
/* Removes the programs and the maps. No change is taken after that. */
int reconciler_detach(struct reconciler *reconciler, struct report *report);

/* The model that the proposal would lead to, for an editor that needs a look ahead. */
int proposal_preview(const struct configuration *now, const struct proposal *proposal,
		     struct model **model, struct report *report);
