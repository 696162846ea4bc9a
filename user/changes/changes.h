/*
 * The changes made by command, which lie on top of the file. A list of them never changes once it
 * is shared, and later lists share its entries, so that equal pointers mean equal changes.
 */
#pragma once
#include "model/schema.h"

enum section {
	SECTION_BACKENDS,
	SECTION_VACANT,
	SECTION_SALTS,
	SECTION_LIMITS,
	SECTION_TENANTS,
	SECTIONS
};

extern const struct type *const section_types[SECTIONS];

/* What a change is about. Tenants belong to no service, and a vacancy goes by its seat. */
struct target {
	const char *service;
	enum section section;
	const char *name;
};

union record {
	struct named named;
	struct tenant tenant;
	struct backend backend;
	struct salt salt;
	struct limit limit;
};

enum change_kind {
	CHANGE_SET,    /* some fields of the file's entry */
	CHANGE_ADD,    /* the same, and it makes the entry if the file has none */
	CHANGE_REMOVE, /* the file's entry */
	CHANGE_FORGET, /* only among edits: it ends the target's change */
};

struct change {
	struct target target;
	enum change_kind kind;
	field_set fields;
	union record value; /* after changes_reduce(), the whole entry that is in force */
	struct arena arena;
	_Atomic uint32_t references;
};

/* In the order of their targets: by service, with none last, then by section and name. */
struct changes {
	struct change **at;
	uint32_t count;
	_Atomic uint32_t references;
};

struct changes *changes_new(void);
struct changes *changes_hold(struct changes *changes);
void changes_release(struct changes *changes);
DEFINE_CLEANUP(struct changes, changes_release)

int target_compare(const struct target *a, const struct target *b);
const struct change *changes_find(const struct changes *changes, struct target target);
/* One section of the list, which it borrows. */
struct changes changes_in(const struct changes *changes, const char *service, enum section section);

/* A new list: `base`, with each edit in place of its target's change. */
struct changes *changes_merge(const struct changes *base, const struct changes *edits);
/* A new list: the edits that lead from the one to the other. */
struct changes *changes_between(const struct changes *old, const struct changes *new);

/* A list in the making, as edits to another. */
struct draft {
	const struct changes *base;
	struct changes *edits;
};

#define DRAFT(name, list) \
	__attribute__((cleanup(draft_clear))) struct draft name = {list, changes_new()}

static inline void draft_clear(struct draft *draft)
{
	changes_release(draft->edits);
}

/* Replaces the target's change. It copies these fields of the record; NULL has none. */
struct change *draft_put(struct draft *draft, struct target target, enum change_kind kind,
			 const void *record, field_set fields);
/* Adds these fields to the target's change. */
void draft_set(struct draft *draft, struct target target, const void *record, field_set fields);
/* Goes back to what the file says. False if there was no change. */
bool draft_forget(struct draft *draft, struct target target);

static inline void draft_add(struct draft *draft, struct target target, const void *record)
{
	draft_put(draft, target, CHANGE_ADD, record, ALL_FIELDS);
}

static inline void draft_remove(struct draft *draft, struct target target)
{
	draft_put(draft, target, CHANGE_REMOVE, NULL, 0);
}

static inline struct changes *draft_finish(const struct draft *draft)
{
	return changes_merge(draft->base, draft->edits);
}
