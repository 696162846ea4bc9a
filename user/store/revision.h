/*
 * One version of the fleet's configuration. Under the prefix, `manifest` names two texts by their
 * digests, and `chunks/DIGEST/N` hold them in parts that fit a request. docs/etcd.md has the
 * format.
 */
#pragma once
#include "store/etcd.h"

#define MANIFEST_KEY "manifest"

enum { REVISION_FORMAT = 1 };

/* Tenants and services, as in a file; and the changes made by command. Both are JSON. */
enum part { PART_MODEL, PART_CHANGES, PARTS };

struct revision {
	int64_t mod_revision; /* etcd's, of its manifest; 0: there is none */
	uint64_t generation;
	char key_check[17];
	struct blob {
		char digest[65];
		size_t size;
		char *text; /* owned; NULL until it is fetched */
	} parts[PARTS];
};

#define REVISION(name) __attribute__((cleanup(revision_clear))) struct revision name = {0}

void revision_clear(struct revision *revision);

/* Takes over the text. */
void blob_set(struct blob *blob, char *text);

static inline bool same_blob(const struct blob *a, const struct blob *b)
{
	return !strcmp(a->digest, b->digest);
}

/* etcd's own revisions cannot tell: an etcd that was wiped or restored uses them again. */
bool same_revision(const struct revision *a, const struct revision *b);

/* Reads the manifest alone. `mod_revision` is set also if it is invalid. */
int revision_find(struct etcd *etcd, struct revision *revision, struct report *report);

/* Fetches the texts, or copies them where `known` has the same. */
int revision_fill(struct etcd *etcd, struct revision *revision, const struct revision *known,
		  struct report *report);

/*
 * Replaces the manifest of `revision->mod_revision` and sets the new one, or fails with -EAGAIN if
 * another has done so first. The texts of `stored` are in etcd already.
 */
int revision_publish(struct etcd *etcd, struct revision *revision, const struct revision *stored,
		     struct report *report);

/* The last one, in the state directory, for a start without etcd. Generation 0: there is none. */
int copy_load(const char *directory, const char *prefix, struct revision *revision,
	      struct report *report);
int copy_save(const char *directory, const char *prefix, const struct revision *revision,
	      struct report *report);
