/* How well a service isolates its tenants, and at what cost. docs/analysis.md has the fields. */
#pragma once
#include "analysis/population.h"

/* A new object; NULL if memory ran out. */
json_t *plan_describe(const struct placement *placement, const struct service *service);
