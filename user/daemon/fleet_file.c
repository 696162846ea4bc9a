/* Joins the node's file with the fleet's last edition, at a start and at a reload. */
#include <curl/curl.h>

#include "daemon/fleet.h"
#include "model/schema.h"

static bool same_settings(const struct model *a, const struct model *b)
{
	struct model first = *(const struct model *)model_type.defaults, second = first;

	first.etcd = a->etcd;
	second.etcd = b->etcd;

	json_auto_t *difference = record_difference(&model_type, &first, &second);

	return !json_object_size(difference);
}

int fleet_merge(const struct daemon *daemon, struct model **file, json_t *notes,
		struct report *report)
{
	const struct edition *edition = daemon->fleet ? &daemon->fleet->edition : NULL;

	if (!same_settings(daemon->file, *file))
		return refuse_at(
			report, node_place((*file)->node, "etcd"),
			"the settings for etcd change only with a restart, which loses no connection");
	if (!edition || !edition->generation)
		return 0;

	CLEANUP(model_release) struct model *node = TAKE(*file);
	CLEANUP(free) char *own = ASIDE(config_shared_text(node));

	if (node->services.count && text_compare(own, edition->parts[PART_MODEL].text))
		json_array_append_new(
			notes,
			json_string(
				"the file's tenants and services differ from the fleet's, and are not in force; `shardlb push` publishes them"));
	return ASIDE(fleet_read_edition(edition, node, file, NULL, report));
}

static int fetch_first(const struct daemon *daemon, struct edition *edition, struct report *report)
{
	struct fleet *fleet = daemon->fleet;
	int error = edition_find(fleet->etcd, edition, report);

	if (!error && edition->revision)
		error = edition_fill(fleet->etcd, edition, &fleet->edition, report);
	fleet->heard = fleet->uses_file = !error && !edition->revision;
	/* So that the first sync takes it up again, and writes its copy. */
	edition->revision = 0;
	return error;
}

/* Changes nothing unless the source has an edition, and that is valid here. */
static int start_from(typeof(copy_load) *source, struct daemon *daemon, struct model **file,
		      json_t **changes, struct report *report)
{
	CLEANUP(model_release) struct model *merged = NULL;
	json_auto_t *shared = NULL;
	EDITION(edition);
	int error = source(daemon, &edition, report);

	if (error || !edition.generation ||
	    (error = fleet_read_edition(&edition, *file, &merged, &shared, report)))
		return error;
	model_release(*file);
	*file = TAKE(merged);
	json_decref(*changes);
	*changes = json_incref(shared);
	daemon->fleet->highest = edition.generation;
	daemon->fleet->edition = edition;
	edition = (struct edition){0};
	return 0;
}

int fleet_open(struct daemon *daemon, struct model **file, json_t **changes, struct report *report)
{
	REPORT(trouble);

	if (!(*file)->etcd.endpoints.count)
		return 0;

	struct fleet *fleet = daemon->fleet = calloc(1, sizeof(*fleet));

	if (!fleet || curl_global_init(CURL_GLOBAL_DEFAULT) ||
	    !(fleet->etcd = etcd_new(&(*file)->etcd)))
		return out_of_memory(report);

	bool unknown = start_from(copy_load, daemon, file, changes, &trouble);

	if (!fleet->edition.generation)
		unknown |= !!start_from(fetch_first, daemon, file, changes, &trouble);
	/* What the maps hold may be the fleet's, and is then better than the file's. */
	if (!fleet->edition.generation && (unknown || !(*file)->services.count) &&
	    dataplane_has_services(daemon->dataplane)) {
		report_merge(report, trouble.problems);
		if (fleet->heard)
			report_add(
				report, NOWHERE,
				"etcd has no configuration under %s; correct the prefix, `push` on another node, or run `shardlb detach` to start afresh",
				etcd_prefix(fleet->etcd));
		return refuse(
			report,
			"the fleet's configuration is unknown, so the data path goes on as it is");
	}
	report_print(&trouble, "warning: ", stderr);
	return 0;
}
