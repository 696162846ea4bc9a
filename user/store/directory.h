/* The state directory: what one node must still know after a restart. */
#pragma once
#include "changes/changes.h"

struct directory;

/* Makes it if need be, and holds it against other daemons. */
int directory_open(const char *path, struct directory **directory, struct report *report);
void directory_close(struct directory *directory);
const char *directory_path(const struct directory *directory);

/* Gives a file without a key the stored one, which it makes first unless maps are serving. */
int directory_supply_key(const struct directory *directory, struct model *file, bool serving,
			 struct report *report);

/* Whether this balancer is drained. Any one thread at a time may save it. */
int directory_load_drain(const struct directory *directory, bool *drained, struct report *report);
int directory_save_drain(const struct directory *directory, bool drained, struct report *report);

/* The changes made by command. Saving costs about the size of what differs from the last. */
int directory_load_changes(struct directory *directory, struct changes **changes,
			   struct report *report);
int directory_save_changes(struct directory *directory, struct changes *changes,
			   struct report *report);
/* Folds the journal, if there is one, into the list. */
void directory_tidy(struct directory *directory);

/* Reads a JSON file of this version into `*value`, which stays NULL if there is no such file. */
int stored_read(const char *path, json_int_t version, const char *remedy, json_t **value,
		struct report *report);
