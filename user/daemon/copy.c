/* Keeps the fleet's last edition in the state directory, for a start without etcd. */
#include "daemon/fleet.h"

enum { COPY_VERSION = 1 };

static struct path_string copy_path(const struct daemon *daemon)
{
	return path_join(daemon->settings.state_dir, "fleet.json");
}

int copy_load(const struct daemon *daemon, struct edition *edition, struct report *report)
{
	struct path_string path = copy_path(daemon);
	const char *prefix, *key_check, *texts[PARTS];
	json_int_t version, generation;
	json_error_t problem;

	if (access(path.text, F_OK) && errno == ENOENT)
		return 0;

	json_auto_t *copy = json_load_file(path.text, JSON_REJECT_DUPLICATES, &problem);

	if (integer_at(copy, "version") > COPY_VERSION)
		return refuse(report, "%s has format %lld, which this release cannot read",
			      path.text, integer_at(copy, "version"));
	if (!copy ||
	    json_unpack_ex(copy, &problem, 0, "{sI ss sI ss ss ss}", "version", &version, "prefix",
			   &prefix, "generation", &generation, "key_check", &key_check, "model",
			   &texts[PART_MODEL], "changes", &texts[PART_CHANGES]))
		return refuse(report, "%s is damaged (%s)", path.text, problem.text);
	/* It was another fleet's. */
	if (strcmp(prefix, etcd_prefix(daemon->fleet->etcd)) != 0)
		return 0;
	for (enum part part = 0; part < PARTS; part++) {
		char *text = strdup(texts[part]);

		if (!text)
			return out_of_memory(report);
		blob_set(&edition->parts[part], text);
	}
	snprintf(edition->key_check, sizeof(edition->key_check), "%s", key_check);
	edition->generation = generation;
	return 0;
}

int copy_save(const struct daemon *daemon, const struct edition *edition, struct report *report)
{
	json_auto_t *copy = json_pack("{si ss sI ss ss ss}", "version", COPY_VERSION, "prefix",
				      etcd_prefix(daemon->fleet->etcd), "generation",
				      (json_int_t)edition->generation, "key_check",
				      edition->key_check, "model", edition->parts[PART_MODEL].text,
				      "changes", edition->parts[PART_CHANGES].text);
	CLEANUP(free) char *text = json_dumps(copy, 0);

	return text ? file_replace(copy_path(daemon).text, text, report) : out_of_memory(report);
}
