/*
 * Changes made with the CLI, which lie on top of the file:
 *
 *   {"tenants": {NAME: PATCH},
 *    "services": {NAME: {"backends": {NAME: PATCH}, "vacant": {SEAT: PATCH},
 *                        "salts": {TENANT: PATCH}, "limits": {TENANT: PATCH}}}}
 *
 * A patch holds the settings that differ from the file's. Null removes the file's entry, and only
 * a patch that has "name" adds one.
 */
#pragma once
#include "model/model.h"

#define CHANGED_BACKENDS "backends"
#define CHANGED_VACANT "vacant"
#define CHANGED_SALTS "salts"
#define CHANGED_LIMITS "limits"
#define CHANGED_TENANTS "tenants"

/* Where a patch goes. `service` is NULL for tenants. */
struct target {
	const char *service, *section, *name;
};

/* These take over `settings`. One changes some of an entry's settings; the other makes it anew. */
int changes_patch(json_t *changes, struct target target, json_t *settings);
int changes_define(json_t *changes, struct target target, json_t *settings);
int changes_remove(json_t *changes, struct target target);
/* Goes back to what the file says. */
void changes_forget(json_t *changes, struct target target);

/*
 * The model of `file` with `changes` on top, and in `kept` the changes in their one canonical
 * form, less those that the file has caught up with. The caller releases both.
 */
int changes_apply(struct model *file, json_t *changes, struct model **model, json_t **kept,
		  struct report *report);

/* Makes the changes follow services and backends that a new file renames. `old` may be NULL. */
void changes_follow(json_t *changes, const struct model *old, const struct model *file);

/* A new array: {"service", "kind", "name", "change"} for each patch. */
json_t *changes_list(json_t *changes);

/* The key under which stored changes do not have the form above; NULL if they all do. */
const char *changes_flaw(json_t *changes);
