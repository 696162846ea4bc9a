/* The limits and blocks in force. They change apart from the model, and far more often. */
#pragma once
#include "changes/changes.h"

struct imposed {
	uint32_t service; /* its place in the file, which is also that in the model */
	const struct limit *limit;
};

/* By service and name. The entries borrow from the file and the changes. */
typedef LIST(struct imposed) limit_list;

/* From reduced changes. The caller frees the list, also after an error. */
int limits_gather(const struct model *file, const struct changes *changes, limit_list *limits,
		  struct report *report);

int imposed_compare(const void *a, const void *b);
/* `name` is that of a named tenant, or an anonymous one's prefix or tag. */
const struct limit *limits_find(const limit_list *limits, const struct model *model,
				const struct service *service, const char *name);
bool limits_equal(const limit_list *a, const limit_list *b);

/* A new model that has the limits in its services, as a file would. */
struct model *model_with_limits(struct model *model, const limit_list *limits);
