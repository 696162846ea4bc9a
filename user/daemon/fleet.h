/* A daemon whose tenants, services and changes live in etcd. */
#pragma once
#include "daemon/daemon.h"
#include "store/revision.h"
#include "store/watcher.h"

struct fleet {
	struct etcd *etcd; /* for jobs */
	struct watcher *watcher;
	char id[192], name[129];
	struct job sync;
	struct edition edition; /* in force; of generation 0 until one is */
	int64_t latest;		/* the revision of etcd's manifest, as last read */
	uint64_t highest;	/* generation seen */
	bool heard, outrun;	/* etcd has answered; the last write lost its race */
	bool uses_file;		/* it found etcd empty, and has refused no edition since */
	bool doubts;		/* etcd has been away since `latest` was read */
	uint64_t retry_after;
	/* Why etcd does not answer, why its latest edition is not in force, and why that has no
	 * copy. */
	char silence[512], refusal[1100], unsaved[512];
};

/*
 * These two do nothing for a lone daemon. The first, before the first change, makes the file and
 * the changes those of the last known edition.
 */
int fleet_open(struct daemon *daemon, struct model **file, json_t **changes, struct report *report);
int fleet_start(struct daemon *daemon, struct report *report);
void fleet_close(struct daemon *daemon);

/* For a reload: puts the fleet's tenants and services in place of the file's. */
int fleet_merge(const struct daemon *daemon, struct model **file, json_t *notes,
		struct report *report);

/* In a job: applies etcd's latest edition. Fails if etcd does not answer, not if that is refused.
 */
int fleet_catch_up(struct daemon *daemon, struct report *report);
/* Writes the changes, and the file too if it is `pushed`, as the next edition. */
int fleet_publish(struct daemon *daemon, const struct proposal *proposal, json_t *changes,
		  struct report *report);

/* Brings this node's routes, and its entry in etcd, up to date. */
void fleet_tell(struct daemon *daemon);
void fleet_find_problems(const struct daemon *daemon, json_t *problems);

#define WRONG_KEY "this node's key is not the fleet's"

struct key_check {
	char text[17];
};

/* Shows whether two nodes have one key, and nothing of the key. */
struct key_check fleet_key_check(const struct model *model);
bool fleet_has_wrong_key(const struct daemon *daemon);
/* Parses the texts, on top of the node's settings. `file` or `changes` may be NULL. */
int fleet_read_edition(const struct edition *edition, struct model *node, struct model **file,
		       json_t **changes, struct report *report);
/* Takes over `next`. It is in force by now, whether or not its copy can be written. */
void fleet_adopt(struct daemon *daemon, struct edition *next);

/* The file's own settings, without the fleet's part. */
static inline struct model *node_settings(const struct daemon *daemon)
{
	return daemon->file->base ?: daemon->file;
}

/* copy.c: the last edition, in the state directory. Loading leaves generation 0 if there is none.
 */
int copy_load(const struct daemon *daemon, struct edition *edition, struct report *report);
int copy_save(const struct daemon *daemon, const struct edition *edition, struct report *report);
