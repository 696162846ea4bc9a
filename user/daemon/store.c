/* The state directory: the key of a daemon that was given none, and the changes made by command. */
#include "base/file.h"
#include "base/log.h"
#include "daemon/daemon.h"
#include "model/changes.h"

#define STATE_REMEDY "mend it, or remove it to drop the changes made by command"

enum { CHANGES_VERSION = 1 };

static bool is_absent(const char *path)
{
	return access(path, F_OK) && errno == ENOENT;
}

int store_key(const struct daemon *daemon, struct model *file, struct report *report)
{
	struct path_string path = path_join(daemon->settings.state_dir, "key");

	if (file->has_key)
		return 0;
	if (file->etcd.endpoints.count)
		return refuse_at(
			report, node_place(file->node, "etcd"),
			"a fleet needs \"key\" or \"key_file\", the same on every node; `shardlb keygen` makes one");
	if (is_absent(path.text)) {
		if (dataplane_generation(daemon->dataplane))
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

int store_load(const struct daemon *daemon, json_t **changes, struct report *report)
{
	struct path_string path = path_join(daemon->settings.state_dir, "changes.json");
	json_error_t problem;
	json_int_t version = 0;

	if (is_absent(path.text)) {
		*changes = json_object();
		return *changes ? 0 : out_of_memory(report);
	}

	json_auto_t *stored = json_load_file(path.text, JSON_REJECT_DUPLICATES, &problem);

	if (daemon_check_memory(report))
		return -ENOMEM;
	if (!stored || json_unpack_ex(stored, &problem, 0, "{sI}", "version", &version) ||
	    (version == CHANGES_VERSION && json_unpack_ex(stored, &problem, 0, "{s{}}", "changes")))
		return refuse(report, "%s is damaged (%s); " STATE_REMEDY, path.text, problem.text);
	if (version != CHANGES_VERSION)
		return refuse(report, "%s has format %lld, which this release cannot read",
			      path.text, version);

	const char *flaw = changes_flaw(json_object_get(stored, "changes"));

	if (flaw)
		return refuse(report, "%s is damaged (under \"%.80s\"); " STATE_REMEDY, path.text,
			      flaw);
	*changes = json_incref(json_object_get(stored, "changes"));
	return 0;
}

int store_save(const struct daemon *daemon, json_t *changes, struct report *report)
{
	if (json_equal(changes, daemon->changes))
		return 0;

	json_auto_t *stored = json_pack("{sisO}", "version", CHANGES_VERSION, "changes", changes);
	CLEANUP(free) char *text = json_dumps(stored, JSON_INDENT(1) | JSON_SORT_KEYS);

	if (!text)
		return out_of_memory(report);
	return daemon_check_memory(report)
		       ?: ASIDE(file_replace(
				  path_join(daemon->settings.state_dir, "changes.json").text, text,
				  report));
}
