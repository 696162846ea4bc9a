#include "store/directory.h"

#include <fcntl.h>

#include "base/log.h"
#include "base/text.h"
#include "changes/json.h"
#include "model/config.h"

#define CHANGES_REMEDY "; mend it, or remove changes.json to drop the changes made by command"
#define DRAIN_REMEDY "; mend it, or remove it to end any drain"

enum { CHANGES_VERSION = 1, NODE_VERSION = 1 };

/*
 * A list of up to this many changes is simply written anew. Beyond that, each change first goes to
 * a journal, as a line of edits. Edits replace, so it does no harm to apply them twice.
 */
enum { FEW_CHANGES = 256 };

struct directory {
	const char *path;
	int lock;
	struct path_string list, journal;
	struct changes *stored;
	off_t journal_bytes; /* of its whole lines */
};

int directory_open(const char *path, struct directory **out, struct report *report)
{
	int lock = directory_make(path, 0700, report) ?: directory_lock(path, report);

	if (lock < 0)
		return lock;
	*out = NEW(struct directory, 1);
	**out = (struct directory){
		path, lock, path_join(path, "changes.json"), path_join(path, "changes.journal"),
		NULL, 0};
	return 0;
}

void directory_close(struct directory *directory)
{
	if (!directory)
		return;
	changes_release(directory->stored);
	close(directory->lock);
	free(directory);
}

const char *directory_path(const struct directory *directory)
{
	return directory->path;
}

int directory_supply_key(const struct directory *directory, struct model *file, bool serving,
			 struct report *report)
{
	struct path_string path = path_join(directory->path, "key");

	if (file->has_key)
		return 0;
	if (file->etcd.endpoints.count)
		return refuse_at(
			report, element_place(file->element, "etcd"),
			"a fleet needs \"key\" or \"key_file\", the same on every node; `shardlb keygen` makes one");
	if (file_is_absent(path.text)) {
		if (serving)
			return refuse(
				report,
				"the file sets no key and %s is missing, and a new key would deal every tenant another shard; restore it, set a key in the file, or run `shardlb detach` first",
				path.text);
		if (file_replace(path.text, key_generate().text, report))
			return -EIO;
		log_line("the file sets no key, so a random one is kept in %s", path.text);
	}
	file->has_key = true;
	return key_read(path.text, file->key, report);
}

int stored_read(const char *path, json_int_t version, const char *remedy, json_t **value,
		struct report *report)
{
	CLEANUP(free) char *text = NULL;
	json_error_t problem;
	json_int_t found;
	size_t size;

	if (file_is_absent(path))
		return 0;
	if (file_read_regular(path, 4UL * MAX_CONFIG_BYTES, &text, &size, report))
		return -EIO;
	*value = json_loadb(text, size, JSON_REJECT_DUPLICATES, &problem);
	if (!*value || json_unpack_ex(*value, &problem, 0, "{sI}", "version", &found))
		return refuse(report, "%s is damaged (%s)%s", path, problem.text, remedy);
	return found == version
		       ? 0
		       : refuse(report, "%s has format %lld, which this release cannot read", path,
				found);
}

int directory_load_drain(const struct directory *directory, bool *drained, struct report *report)
{
	struct path_string path = path_join(directory->path, "node.json");
	json_auto_t *stored = NULL;
	json_error_t problem;
	int error = stored_read(path.text, NODE_VERSION, DRAIN_REMEDY, &stored, report),
	    flag = false;

	if (!error && stored && json_unpack_ex(stored, &problem, 0, "{sb}", "drained", &flag))
		return refuse(report, "%s is damaged (%s)" DRAIN_REMEDY, path.text, problem.text);
	*drained = flag;
	return error;
}

int directory_save_drain(const struct directory *directory, bool drained, struct report *report)
{
	char text[64];

	snprintf(text, sizeof(text), "{\"version\": %d, \"drained\": %s}", NODE_VERSION,
		 drained ? "true" : "false");
	return file_replace(path_join(directory->path, "node.json").text, text, report);
}

static int add_stored(struct directory *directory, const char *path, json_t *value,
		      struct report *report)
{
	CLEANUP(changes_release) struct changes *edits = NULL;
	REPORT(flaw);

	if (changes_from_json(value, &edits, &flaw))
		return refuse(report, "%s is damaged (%s)" CHANGES_REMEDY, path,
			      report_first(&flaw));

	CLEANUP(changes_release) struct changes *before = directory->stored;

	directory->stored = changes_merge(before, edits);
	return 0;
}

/* A last line without its end was cut short by a crash, before anyone was told that it applied. */
static int replay_journal(struct directory *directory, struct report *report)
{
	const char *path = directory->journal.text;
	CLEANUP(free) char *text = NULL;
	size_t size;
	int error = file_read_regular(path, MAX_CONFIG_BYTES, &text, &size, report);

	for (char *line = text, *end; !error && (end = memchr(line, '\n', text + size - line));
	     line = end + 1) {
		json_auto_t *edits = json_loadb(line, end - line, JSON_REJECT_DUPLICATES, NULL);

		error = add_stored(directory, path, edits, report);
		directory->journal_bytes = end + 1 - text;
	}
	return error;
}

int directory_load_changes(struct directory *directory, struct changes **changes,
			   struct report *report)
{
	json_auto_t *stored = NULL;
	int error =
		stored_read(directory->list.text, CHANGES_VERSION, CHANGES_REMEDY, &stored, report);

	directory->stored = changes_new();
	if (!error && stored)
		error = add_stored(directory, directory->list.text,
				   json_object_get(stored, "changes"), report);
	/* Whoever has removed the list means to drop all changes. */
	if (!error && !stored)
		unlink(directory->journal.text);
	if (!error && stored && !file_is_absent(directory->journal.text))
		error = replay_journal(directory, report);
	*changes = changes_hold(directory->stored);
	return error;
}

static int write_changes(struct directory *directory, const struct changes *changes,
			 struct report *report)
{
	json_auto_t *stored = json_pack("{si so}", "version", CHANGES_VERSION, "changes",
					changes_to_json(changes));
	CLEANUP(free) char *text = must(json_dumps(stored, JSON_INDENT(1) | JSON_SORT_KEYS));

	return file_replace(directory->list.text, text, report);
}

static int append_journal(struct directory *directory, const struct changes *edits,
			  struct report *report)
{
	CLEANUP(close)
	int fd = open(directory->journal.text,
		      O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC, 0600);
	json_auto_t *value = changes_to_json(edits);
	CLEANUP(free) char *text = must(json_dumps(value, JSON_COMPACT));
	int size =
		fd < 0 || ftruncate(fd, directory->journal_bytes) ? -1 : dprintf(fd, "%s\n", text);

	if (size >= 0 && !fdatasync(fd) && (directory->journal_bytes || !fsync(directory->lock))) {
		directory->journal_bytes += size;
		return 0;
	}

	int error = -errno;

	(void)!ftruncate(fd, directory->journal_bytes);
	return fail(report, error, "cannot write %s", directory->journal.text);
}

int directory_save_changes(struct directory *directory, struct changes *changes,
			   struct report *report)
{
	CLEANUP(changes_release)
	struct changes *edits = changes_between(directory->stored, changes);
	bool journals = directory->journal_bytes || changes->count > FEW_CHANGES;
	int error = 0;

	if (edits->count && (!journals || file_is_absent(directory->list.text)))
		error = write_changes(directory, journals ? directory->stored : changes, report);
	if (edits->count && journals && !error)
		error = append_journal(directory, edits, report);
	if (error)
		return error;
	changes_release(directory->stored);
	directory->stored = changes_hold(changes);
	return 0;
}

/* On a full disk the journal simply stays. Its end must be on disk before a newer list is. */
void directory_tidy(struct directory *directory)
{
	REPORT(ignored);

	if (directory->journal_bytes && !write_changes(directory, directory->stored, &ignored) &&
	    (!unlink(directory->journal.text) || errno == ENOENT) && !fsync(directory->lock))
		directory->journal_bytes = 0;
}
