/* Digests of what a table follows from, so that equal tables are made once. */
#pragma once
#include "model/model.h"

/* Of the named tenants' names and classes. */
uint64_t tenants_digest(const struct model *model);
/* Of their prefixes and tags. */
uint64_t rules_digest(const struct model *model);

/* Of all that the rows follow from but the seats. `tenants` is 0 for the anonymous rows. */
uint64_t frame_digest(const struct model *model, const struct service *service, uint64_t tenants);
uint64_t rows_digest(const struct service *service, uint64_t frame);

uint64_t ranks_digest(const struct model *model, const struct service *service,
		      const struct seat_group *group);
uint64_t seeds_digest(const struct model *model, uint32_t slots);

/* Anonymous tenants only have the shapes of the first policy. */
static inline uint32_t shapes_used(const struct service *service, bool named)
{
	return named ? service->shapes.count : service->cells.count;
}
