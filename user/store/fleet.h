/*
 * A node whose tenants, services and changes live in etcd. One thread calls these, unless they say
 * otherwise. A lone daemon has no fleet, and the functions for any thread take NULL for that.
 */
#pragma once
#include "base/texts.h"
#include "changes/changes.h"
#include "io/jobs.h"

struct fleet;

/*
 * If the file names etcd, replaces it and the changes by those of the last known revision. It
 * refuses to guess while maps are `serving`.
 */
int fleet_open(const char *state_dir, bool serving, struct model **file, struct changes **changes,
	       struct fleet **fleet, struct report *report);
/* From here on it submits `sync` whenever it is behind, and cuts calls short for urgent jobs. */
int fleet_watch(struct fleet *fleet, const struct model *file, const char *mac, struct queue *queue,
		struct job *sync, struct report *report);
/* With `leaves`, the node also goes from the fleet's list. */
void fleet_stop(struct fleet *fleet, bool leaves);

/* For a reload: puts the fleet's tenants and services in place of the file's. */
int fleet_merge(const struct fleet *fleet, struct model **file, text_list *notes,
		struct report *report);
/* The same for `push`, with a text from the client. */
int fleet_read_model(const char *text, struct model *running, struct model **file,
		     struct report *report);

typedef int fleet_applier(void *context, struct model *file, struct changes *changes,
			  uint64_t generation, struct report *report);

/* Applies etcd's latest revision. It fails if etcd does not answer, and not if that is refused. */
int fleet_catch_up(struct fleet *fleet, struct model *running, fleet_applier *apply, void *context,
		   struct report *report);

struct publication {
	const struct model *file;
	const struct changes *changes;
	bool pushed; /* the file goes to etcd too */
	bool force, dry_run;
};

/* Writes the next revision. FLEET_OUTRUN: another node has written it first. */
enum { FLEET_OUTRUN = -EAGAIN };
int fleet_publish(struct fleet *fleet, const struct publication *publication,
		  struct report *report);

/* The result of `fleet`, after taking the silent node `forget` off the list, if one is given. */
int fleet_describe(struct fleet *fleet, const char *forget, json_t *result, struct report *report);

/* From any thread. */
struct fleet_status {
	uint64_t generation; /* in force; 0 until a revision is */
	char key_check[17];
	bool uses_file; /* it found etcd empty, and has refused no revision since */
	bool empty;	/* etcd has answered, and has no configuration */
	/* Why etcd does not answer, why its last revision is not in force, or has no copy. */
	char silence[512], refusal[1100], unsaved[512];
};

struct fleet_status fleet_status(struct fleet *fleet);
/* Why a node with this model's key must not draw the fleet's traffic; NULL if it may. */
const char *fleet_exclusion(struct fleet *fleet, const struct model *model);
/* Sets what the other nodes see of this one. `withdrawn` is a reason, or empty. */
void fleet_tell(struct fleet *fleet, const struct model *model, uint64_t fingerprint,
		const char *withdrawn);
