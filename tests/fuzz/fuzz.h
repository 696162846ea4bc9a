/* What the targets share. Each runs in a scratch folder, which holds a copy of pool.yaml. */
#pragma once
#include <sodium.h>

#include "base/text.h"
#include "model/config.h"

#define require(condition)                                                                  \
	do {                                                                                \
		if (!(condition)) {                                                         \
			fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition); \
			abort();                                                            \
		}                                                                           \
	} while (0)

#define POOL_FILE "pool.yaml"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline struct model *read_pool(void)
{
	struct model *model = NULL;
	REPORT(report);

	require(sodium_init() >= 0 && !config_read(POOL_FILE, &model, &report));
	return model;
}

static inline bool same_settings(const struct model *a, const struct model *b)
{
	json_auto_t *first = config_json(a, true), *second = config_json(b, true);

	return json_equal(first, second);
}

/* There is a reason, and none can move the cursor of a terminal or forge a line of a log. */
static inline void require_reasons(const struct report *report)
{
	require(report->listed.count);
	for_each(problem, report->listed)
		require(!text_has_control(problem->reason));
}
