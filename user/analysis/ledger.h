/* Holds named tenants' shards to max_overlap. Of two tenants' bounds, the stricter applies. */
#pragma once
#include "analysis/population.h"

struct ledger;

bool service_is_bounded(const struct service *service);

/* Starts empty. NULL if memory ran out. */
struct ledger *ledger_new(const struct model *model, const struct service *service);
void ledger_free(struct ledger *ledger);
DEFINE_CLEANUP(struct ledger, ledger_free)

/* Tenants go by their index in the model, and rows are short ones. */
int ledger_add(struct ledger *ledger, uint32_t tenant, const uint16_t *row);
void ledger_remove(struct ledger *ledger, uint32_t tenant, const uint16_t *row);

/* Lists up to `room` tenants in the ledger with which the row would break the bound. */
uint32_t ledger_clashes(struct ledger *ledger, const uint16_t *row, uint32_t *clashes,
			uint32_t room);

/* A new array of up to `limit` pairs above the bound: {"tenants", "overlap", "max_overlap"}. */
json_t *violations_list(const struct population *named, uint32_t limit);

/* A sentence on one entry of that array, as a new string. */
json_t *violation_text(const struct service *service, const json_t *violation);
