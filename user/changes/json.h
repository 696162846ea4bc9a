/*
 * The changes as they are stored and sent:
 *
 *   {"tenants": {NAME: PATCH},
 *    "services": {NAME: {"backends": {NAME: PATCH}, "vacant": {SEAT: PATCH},
 *                        "salts": {TENANT: PATCH}, "limits": {TENANT: PATCH}}}}
 *
 * A patch holds the settings that differ from the file's, and one that has "name" adds the entry.
 * Null removes the file's entry. Among edits, false ends a change.
 */
#pragma once
#include "changes/changes.h"

json_t *changes_to_json(const struct changes *changes);
/* The same on one line, which the caller frees. Equal changes give equal texts. */
char *changes_to_text(const struct changes *changes);
int changes_from_json(json_t *value, struct changes **changes, struct report *report);

/* For people: {"service", "kind", "name", "change", "settings"} for each. */
json_t *changes_describe(const struct changes *changes);

/* Some settings of one entry. What they point to lives in the arena. */
struct patch {
	union record value;
	field_set fields;
};

int patch_from_json(struct arena *arena, enum section section, json_t *settings,
		    struct patch *patch, struct report *report);

/* Reads one backend's settings, and names it after its address if it has no name. */
int backend_from_json(struct arena *arena, json_t *settings, struct backend *backend,
		      struct report *report);
