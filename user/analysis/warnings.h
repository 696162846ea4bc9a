/* What looks fine in a file and is not. */
#pragma once
#include "analysis/population.h"

/* Appends sentences to the array. Each starts with the service's name. */
int warnings_add(const struct placement *placement, const struct service *service,
		 json_t *warnings);

/* A new array for the whole model; NULL if memory ran out. */
json_t *warnings_list(const struct placement *placement);

/* A new array of the warnings that are new. `before` may be NULL. */
json_t *warnings_since(json_t *before, json_t *after);
