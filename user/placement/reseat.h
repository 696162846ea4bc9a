/* Carries rankings over a change of seats, which leaves most of them as they were. */
#pragma once
#include "model/model.h"

struct reseat;

/* Both services need the same key and cells. NULL if too much has changed. */
struct reseat *reseat_new(const struct model *model, const struct service *old,
			  const struct service *new);

/*
 * Renumbers the best `count` of a group for this seed, from the old service's seats to the new
 * one's. False if they may no longer be the best.
 */
bool reseat_carry(const struct reseat *reseat, const struct seat_group *group, bool zoned,
		  uint64_t seed, const uint16_t *old, uint32_t count, uint16_t *new);
