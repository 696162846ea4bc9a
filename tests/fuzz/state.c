/* A state file is refused with reasons, or gives changes whose canonical form means the same. */
#include "fuzz.h"

#include "daemon/daemon.h"
#include "model/changes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct daemon daemon = {.settings.state_dir = "."};
	CLEANUP(model_release) struct model *model = NULL;
	CLEANUP(model_release) struct model *again = NULL;
	json_auto_t *changes = NULL, *kept = NULL, *kept_again = NULL;
	REPORT(report);

	daemon.file = daemon.file ?: read_pool();
	unlink("changes.json");

	FILE *file = fopen("changes.json", "w");

	require(file && fwrite(data, 1, size, file) == size && !fclose(file));

	int error = store_load(&daemon, &changes, &report);

	if (!error)
		changes_follow(changes, NULL, daemon.file);
	if (error || changes_apply(daemon.file, changes, &model, &kept, &report)) {
		require_reasons(report.problems);
		return 0;
	}
	json_decref(changes_list(kept));
	require(!changes_flaw(kept));
	require(!changes_apply(daemon.file, kept, &again, &kept_again, &report));
	require(same_settings(model, again) && json_equal(kept, kept_again));
	return 0;
}
