/*
 * The placement function. A row is the number of the tenant's shape, counted from 1, and then its
 * members tier by tier in rank order, each as an index into the service's backends.
 */
#pragma once
#include "model/model.h"
#include "placement/rank.h"
#include "placement/reseat.h"

enum { MAX_ROW = 1 + MAX_SERVICE_BACKENDS };

/* Whether a row also lists the tiers that take all that is left of their group. */
enum row_form { ROW_SHORT, ROW_COMPLETE };

struct dealer;

/* The model must have its key and outlive the dealer. NULL if memory ran out. */
struct dealer *dealer_new(const struct model *model, const struct service *service,
			  enum row_form form);
void dealer_free(struct dealer *dealer);
DEFINE_CLEANUP(struct dealer, dealer_free)

/* These return the seed that ranked the seats. */
uint64_t deal_slot(struct dealer *dealer, uint32_t slot, uint16_t *row);
uint64_t deal_tenant(struct dealer *dealer, const struct tenant *tenant, uint32_t salt,
		     uint16_t *row);

/* deal_slot(), for one who has the slot's seed. */
void deal_seed(struct dealer *dealer, uint64_t seed, uint16_t *row);

/* Makes the seed's short row from the one before the change of seats; false if it cannot. */
bool redeal(const struct dealer *dealer, const struct reseat *reseat, uint64_t seed,
	    const uint16_t *old, uint16_t *row);

/* A ranker of the group's seats, which balances zones if `zoned`. */
struct ranker *group_ranker(const struct model *model, const struct service *service,
			    const struct seat_group *group, uint32_t wanted, bool zoned);

static inline const struct shape *row_shape(const struct service *service, const uint16_t *row)
{
	return &service->shapes.at[row[0] - 1];
}
