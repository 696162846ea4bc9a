/* A file is refused with reasons, or gives a model that prints as a file of the same model. */
#include "fuzz.h"

#include "analysis/warnings.h"
#include "model/document.h"

enum { MAX_PLACED_SLOTS = 256 };

static void place_if_quick(struct model *model)
{
	CLEANUP(placement_free) struct placement *placement = NULL;
	TEXTS(warnings);
	REPORT(report);

	for_each(service, model->services)
		if (service->identify.slots > MAX_PLACED_SLOTS)
			return;
	if (!placement_build(model, NULL, FOR_DATA_PATH, NULL, &placement, &report))
		warnings_of_model(placement, &warnings);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(model_release) struct model *model = NULL;
	CLEANUP(model_release) struct model *again = NULL;
	REPORT(report);

	if (config_parse((const char *)data, size, &model, &report)) {
		require_reasons(&report);
		return 0;
	}

	json_auto_t *settings = config_json(model, true);
	CLEANUP(free) char *text = NULL;
	FILE *stream = open_memstream(&text, &size);

	require(!document_print(settings, stream) && !fclose(stream));
	if (config_parse(text, size, &again, &report))
		fprintf(stderr, "%s%s\n", text, report_first(&report));
	require(again && same_settings(model, again));
	place_if_quick(model);
	return 0;
}
