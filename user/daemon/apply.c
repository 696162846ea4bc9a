/* Every reload and every command that edits comes here. A change applies whole or not at all. */
#include <sys/stat.h>

#include "analysis/warnings.h"
#include "base/log.h"
#include "daemon/fleet.h"
#include "daemon/metrics.h"
#include "daemon/node.h"
#include "model/changes.h"

/* The next state of the daemon, while it can still be thrown away. */
struct draft {
	struct model *file, *model;
	json_t *changes, *warnings;
	uint64_t fingerprint;
	struct placement *placement;
	struct release *release;
};

static void draft_clear(struct draft *draft)
{
	release_free(draft->release);
	placement_free(draft->placement);
	json_decref(draft->changes);
	json_decref(draft->warnings);
	model_release(draft->model);
	model_release(draft->file);
}

#define SWAP(a, b)                     \
	do {                           \
		typeof(a) first = (a); \
		(a) = (b);             \
		(b) = first;           \
	} while (0)

static void warn_of_open_key(const char *path)
{
	struct stat status;

	if (!stat(path, &status) && S_ISREG(status.st_mode) && status.st_mode & S_IROTH)
		log_warning("%s holds the key, and anyone can read it; run `chmod o-r` on it",
			    path);
}

int daemon_read_file(const struct daemon *daemon, struct model **out, struct report *report)
{
	CLEANUP(model_release) struct model *file = NULL;
	const char *path = daemon->settings.config;
	int error = ASIDE(config_read(path, &file, report) ?: config_read_key(file, path, report));

	if (error)
		return error;
	if (file->has_key)
		warn_of_open_key(file->key_file ? config_key_path(file, path).text : path);
	*out = TAKE(file);
	return 0;
}

static bool same_model(const struct model *a, const struct model *b)
{
	json_auto_t *first = config_json(a, true), *second = config_json(b, true);

	return json_equal(first, second);
}

static bool draft_differs(const struct daemon *daemon, const struct draft *draft)
{
	if (!daemon->placement)
		return true;
	return draft->file == daemon->file ? !json_equal(draft->changes, daemon->changes)
					   : !same_model(draft->model, daemon_model(daemon));
}

static int draft_model(const struct daemon *daemon, const struct proposal *proposal,
		       struct draft *draft, struct report *report)
{
	int error = changes_apply(draft->file, proposal->changes, &draft->model, &draft->changes,
				  report);

	if (error == -EINVAL && proposal->file != daemon->file)
		report_add(
			report, NOWHERE,
			"the file is valid alone, but not with the changes made by command; `shardlb reset`, or removing %s/changes.json while no daemon runs, drops them",
			daemon->settings.state_dir);
	return error;
}

static int draft_placement(const struct daemon *daemon, const struct proposal *proposal,
			   struct draft *draft, struct report *report)
{
	int error = ASIDE(placement_build(draft->model, NULL, FOR_DATA_PATH, daemon->placement,
					  &draft->placement, report))
			    ?: guards_check(daemon, proposal, draft->placement, report);

	if (error)
		return error;
	step_aside();
	draft->fingerprint = placement_fingerprint(draft->placement);
	/* A drain moves nobody, and should not wait for a survey of all tenants. */
	draft->warnings = proposal->pool && draft->fingerprint == daemon->fingerprint
				  ? json_incref(daemon->warnings)
				  : warnings_list(draft->placement);
	step_in();
	return draft->warnings ? 0 : out_of_memory(report);
}

/* The last step that can fail. A fleet's dry run checks that it would be let through. */
static int save(struct daemon *daemon, const struct proposal *proposal, const struct draft *draft,
		struct report *report)
{
	if (!daemon->fleet)
		return proposal->dry_run ? 0 : store_save(daemon, draft->changes, report);
	return proposal->origin == FROM_STORE
		       ? 0
		       : fleet_publish(daemon, proposal, draft->changes, report);
}

/* Everything with an effect outside the draft. It is undone if a later step fails. */
static int stage(struct daemon *daemon, const struct proposal *proposal, struct draft *draft,
		 struct report *report)
{
	REPORT(ignored);

	if (draft->file != daemon->file)
		network_refresh(daemon->network);

	if (metrics_prepare(daemon, draft->model, report))
		return -EINVAL;

	int error = ASIDE(dataplane_prepare(daemon->dataplane, draft->placement, &draft->release,
					    report))
			    ?: members_create(daemon, draft->model, draft->release, report);

	error = error ?: interfaces_attach(daemon, draft->model, report)
				 ?: save(daemon, proposal, draft, report);
	if (error && daemon->placement) {
		interfaces_attach(daemon, daemon_model(daemon), &ignored);
		members_prune(daemon);
		metrics_settle(daemon);
	}
	return error;
}

/* Leaves the old state in the draft. */
static void commit(struct daemon *daemon, struct draft *draft, json_t *new_warnings)
{
	json_t *warning;
	size_t i;

	SWAP(daemon->placement, draft->placement);
	SWAP(daemon->release, draft->release);
	SWAP(daemon->warnings, draft->warnings);
	daemon->fingerprint = draft->fingerprint;
	members_prune(daemon);
	members_configure(daemon);
	dataplane_commit(daemon->release);
	metrics_settle(daemon);
	if (daemon->file != draft->file)
		vips_update(daemon);
	routes_update(daemon);
	json_array_foreach(new_warnings, i, warning)
		log_warning("%s", json_string_value(warning));
}

int daemon_apply(struct daemon *daemon, const struct proposal *proposal, json_t *result,
		 struct report *report)
{
	__attribute__((cleanup(draft_clear))) struct draft draft = {
		.file = model_hold(proposal->file)};
	uint64_t before = daemon_generation(daemon);
	int error = ASIDE(draft_model(daemon, proposal, &draft, report))
			    ?: checks_prepare(draft.model, report);
	bool changed = !error && ASIDE(draft_differs(daemon, &draft));

	if (changed)
		error = draft_placement(daemon, proposal, &draft, report);
	error = error ?: routes_check(daemon, draft.model, report);
	error = error ?: daemon_check_memory(report);
	if (!error)
		error = changed && !proposal->dry_run ? stage(daemon, proposal, &draft, report)
						      : save(daemon, proposal, &draft, report);
	if (error)
		return error;

	json_auto_t *warnings = warnings_since(daemon->warnings, draft.warnings);

	if (daemon->file && proposal->file != daemon->file) {
		json_object_set_new(result, "overrides", changes_list(draft.changes));
		note_lost_seats(daemon, draft.model, json_object_get(result, "notes"));
	}
	if (!proposal->dry_run) {
		SWAP(daemon->file, draft.file);
		SWAP(daemon->changes, draft.changes);
		if (changed)
			commit(daemon, &draft, warnings);
		if (proposal->origin != FROM_STORE)
			fleet_tell(daemon);
	}
	json_object_update_new(result, json_pack("{sb sb sI sO}", "changed",
						 changed || daemon_generation(daemon) != before,
						 "dry_run", proposal->dry_run, "generation",
						 (json_int_t)daemon_generation(daemon), "warnings",
						 warnings));
	return 0;
}
