/* Lays the changes over a file. */
#pragma once
#include "changes/changes.h"

/* Makes the changes follow services and backends that a new file renames. `old` may be NULL. */
struct changes *changes_follow(const struct changes *changes, const struct model *old,
			       const struct model *file);

/*
 * A new list with the changes in their one form, less those that the file has caught up with and
 * those whose subject has gone. `reduced`, if given, came from this call for the same file, and
 * its entries need no second look.
 */
int changes_reduce(const struct model *file, const struct changes *changes,
		   const struct changes *reduced, struct changes **out, struct report *report);

/*
 * The model of the file under reduced changes, without any limits: limits.h has those. It takes
 * the tenants of `same_tenants`, if given, which came from the same file and changes to tenants.
 */
int changes_model(struct model *file, const struct changes *changes,
		  const struct model *same_tenants, struct model **model, struct report *report);

/* All of the above, for a program that has no use for the steps. The model has its limits. */
int changes_apply(const struct changes *changes, const struct model *old, struct model *file,
		  struct model **model, struct report *report);
