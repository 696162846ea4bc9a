/*
 * The fleet's membership map. Under the prefix, `manifest` names two texts by their digests, and
 * `chunks/DIGEST/N` hold them in parts that fit a request. docs/etcd.md has the format.
 */
#pragma once
#include "store/etcd.h"

#define MANIFEST_KEY "manifest"

enum { EDITION_FORMAT = 1 };

/* Tenants and services, as in a file; and the changes made by command. Both are JSON. */
enum part { PART_MODEL, PART_CHANGES, PARTS };

extern const char *const part_names[PARTS];

struct edition {
	int64_t revision; /* of its manifest; 0: there is none */
	uint64_t generation;
	char key_check[17];
	struct blob {
		char digest[65];
		size_t size;
		char *text; /* owned; NULL until it is fetched */
	} parts[PARTS];
};

#define EDITION(name) __attribute__((cleanup(edition_clear))) struct edition name = {0}

void edition_clear(struct edition *edition);

/* Takes over the text. */
void blob_set(struct blob *blob, char *text);

static inline bool same_blob(const struct blob *a, const struct blob *b)
{
	return !strcmp(a->digest, b->digest);
}

/* Revisions cannot tell: an etcd that was wiped or restored uses them again. */
bool same_edition(const struct edition *a, const struct edition *b);

/* Reads the manifest alone. Its revision is set also if it is invalid. */
int edition_find(struct etcd *etcd, struct edition *edition, struct report *report);

/* Fetches the texts, or copies them where `known` has the same. */
int edition_fill(struct etcd *etcd, struct edition *edition, const struct edition *known,
		 struct report *report);

/*
 * Replaces the manifest of `edition->revision` and sets the new revision, or fails with -EAGAIN if
 * another has done so first. The texts of `stored` are in etcd already.
 */
int edition_publish(struct etcd *etcd, struct edition *edition, const struct edition *stored,
		    struct report *report);
