/*
 * A state directory is refused with reasons, or gives changes whose stored form means the same.
 * The input's first line is the list of changes, and the rest is its journal.
 */
#include "fuzz.h"

#include "changes/json.h"
#include "changes/overlay.h"
#include "store/directory.h"

DEFINE_CLEANUP(struct directory, directory_close)

static void write_file(const char *path, const uint8_t *data, size_t size)
{
	unlink(path);

	FILE *file = fopen(path, "w");

	require(file && fwrite(data, 1, size, file) == size && !fclose(file));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct model *file;
	const uint8_t *end = memchr(data, '\n', size);
	size_t first = end ? (size_t)(end + 1 - data) : size;
	CLEANUP(directory_close) struct directory *directory = NULL;
	CLEANUP(model_release) struct model *model = NULL, *again = NULL;
	CLEANUP(changes_release) struct changes *changes = NULL, *kept = NULL, *stored = NULL;
	REPORT(report);

	file = file ?: read_pool();
	write_file("changes.json", data, first);
	write_file("changes.journal", data + first, size - first);
	require(!directory_open(".", &directory, &report));
	if (directory_load_changes(directory, &changes, &report) ||
	    changes_apply(changes, NULL, file, &model, &report)) {
		require_reasons(&report);
		return 0;
	}

	CLEANUP(changes_release) struct changes *followed = changes_follow(changes, NULL, file);

	require(!changes_reduce(file, followed, NULL, &kept, &report));
	json_decref(changes_describe(kept));

	json_auto_t *value = changes_to_json(kept);

	require(!changes_from_json(value, &stored, &report));
	require(!changes_apply(stored, file, file, &again, &report));
	require(same_settings(model, again));
	return 0;
}
