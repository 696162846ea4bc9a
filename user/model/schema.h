/* Every setting, described once. */
#pragma once
#include "model/types.h"

extern const struct type model_type, shared_type, tenant_type, backend_type, salt_type, limit_type,
	service_type;

/* Indexed by the enums of the same names. */
extern const char *const xdp_mode_names[], *const forward_names[], *const tier_names[];
