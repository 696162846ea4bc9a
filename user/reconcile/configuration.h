/* What is in force. None of it ever changes, so whoever holds it may read it on any thread. */
#pragma once
#include "base/texts.h"
#include "changes/limits.h"
#include "dataplane/ids.h"

/* What the data path's tables are made from. A limit or a block makes no new one. */
struct snapshot {
	const struct model *file; /* that the model came from; a later one may say the same */
	struct model *model;	  /* without limits */
	struct placement *placement;
	struct ids *ids; /* NULL in a dry run */
	text_list warnings;
	uint64_t fingerprint;
	_Atomic uint32_t references;
};

struct configuration {
	struct model *file;
	struct changes *changes;
	struct snapshot *snapshot;
	limit_list limits;
	uint64_t generation;
	_Atomic uint32_t references;
};

/* The last release frees much memory, which is no work for the event loop. */
void configuration_release(const struct configuration *configuration);
DEFINE_CLEANUP(const struct configuration, configuration_release)

/* Those of the snapshot, and of the limits. */
void configuration_warnings(const struct configuration *configuration, text_list *warnings);

/*
 * A part of the daemon that follows the snapshot with state of its own. It may keep the pointer
 * from one commit to the next. Only `commit` runs on the event loop, and only `prepare` can fail.
 */
struct consumer {
	void *self;
	/* In place of all the rest, for a dry run. It alters nothing. */
	int (*check)(void *self, const struct model *model, struct report *report);
	int (*prepare)(void *self, const struct snapshot *next, struct report *report);
	void (*commit)(void *self, const struct snapshot *next);
	/* After the commit, or to abort without one: lets go of what is not in force. */
	void (*finish)(void *self);
};
