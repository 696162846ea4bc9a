/* Dispatch, and the commands that concern the whole configuration. */
#include "daemon/commands.h"

#include <sodium.h>

#include "base/log.h"
#include "daemon/fleet.h"
#include "io/routes.h"

/* When another node has written first, a command starts again from what that one wrote. */
enum { MAX_TRIES = 30, MAX_BACKOFF_MICROSECONDS = 50000 };

static int propose(struct call *call, struct model *file, enum origin origin)
{
	struct proposal proposal = {file,
				    call->changes,
				    request_option(call->request, "dry-run"),
				    request_option(call->request, "force"),
				    call->service,
				    origin};

	return daemon_apply(call->daemon, &proposal, call->result, call->report);
}

int call_apply(struct call *call)
{
	return propose(call, call->daemon->file, FROM_COMMAND);
}

void call_note(struct call *call, json_t *note)
{
	json_array_append_new(json_object_get(call->result, "notes"), note);
}

static bool is_blank(const json_t *value)
{
	const json_t *only = json_array_size(value) == 1 ? json_array_get(value, 0) : value;

	return json_is_string(only) && !json_string_length(only);
}

json_t *call_settings(const struct call *call, const char *const *names)
{
	json_t *settings = json_object();

	for (; *names; names++) {
		json_t *value = request_option(call->request, *names);
		char key[32];

		snprintf(key, sizeof(key), "%s", *names);
		for (char *dash; (dash = strchr(key, '-'));)
			*dash = '_';
		if (value)
			json_object_set(settings, key, is_blank(value) ? json_null() : value);
	}
	return settings;
}

int call_replace_file(struct call *call, struct model *file, enum origin origin)
{
	const char *name;
	json_t *own;

	changes_follow(call->changes, call->daemon->file, file);
	json_object_foreach(json_object_get(call->changes, "services"), name, own)
		if (!list_find(file->services, name))
			call_note(call,
				  json_sprintf(
					  "the changes made by command to %s go with that service",
					  name));
	return propose(call, file, origin);
}

static int reload(struct call *call)
{
	CLEANUP(model_release) struct model *file = NULL;
	int error = daemon_read_file(call->daemon, &file, call->report)
			    ?: store_key(call->daemon, file, call->report);

	error = error
			?: fleet_merge(call->daemon, &file, json_object_get(call->result, "notes"),
				       call->report);
	error = error ?: call_replace_file(call, file, FROM_STORE);
	fleet_tell(call->daemon);
	return error;
}

static int serve_reload(struct call *call)
{
	int error = reload(call);

	if (!request_option(call->request, "dry-run")) {
		call->daemon->reload_failed = error;
		call->daemon->reloads[!!error]++;
	}
	return error;
}

static int serve_config(struct call *call)
{
	json_decref(call->result);
	call->result =
		config_json(daemon_model(call->daemon), request_option(call->request, "with-key"));
	return call->result ? 0 : out_of_memory(call->report);
}

static int serve_changes(struct call *call)
{
	return json_object_update(call->result, call->daemon->changes) ? out_of_memory(call->report)
								       : 0;
}

static int serve_detach(struct call *call)
{
	struct daemon *daemon = call->daemon;
	bool dry_run = request_option(call->request, "dry-run");
	json_t *names = json_array();

	for (uint32_t i = 0; i < daemon->attachment_count; i++)
		json_array_append_new(names, json_string(daemon->attachments[i].name));
	json_object_update_new(call->result, json_pack("{sbsbso}", "changed", true, "dry_run",
						       dry_run, "interfaces", names));
	if (dry_run)
		return 0;
	if (announcements_retire(dataplane_announced(daemon->dataplane), call->report) ||
	    dataplane_detach(daemon->dataplane, NULL, call->report))
		return -EIO;
	dataplane_unpin(daemon->dataplane);
	daemon->detached = true;
	return 0;
}

enum { TAKES_SERVICE = 1 << 0, NEEDS_NAME = 1 << 1, EDITS = 1 << 2, QUEUES = 1 << 3 };

static const struct command {
	const char *name;
	handler *serve;
	int traits;
} commands[] = {
	{"status", serve_status, 0},
	{"counters", serve_counters, TAKES_SERVICE},
	{"explain", serve_explain, 0},
	{"trace", serve_trace, 0},
	{"top", serve_top, 0},
	{"neighbours", serve_neighbours, TAKES_SERVICE | NEEDS_NAME},
	{"config", serve_config, 0},
	{"changes", serve_changes, 0},
	{"reload", serve_reload, EDITS},
	{"push", serve_push, EDITS},
	{"fleet", serve_fleet, QUEUES},
	{"reset", serve_reset, EDITS},
	{"doctor", serve_doctor, 0},
	{"doctor marks", serve_doctor_marks, 0},
	{"detach", serve_detach, QUEUES},
	{"ready", serve_ready, 0},
	{"node drain", serve_node_drain, 0},
	{"node enable", serve_node_enable, 0},
	{"backend list", serve_backend_list, TAKES_SERVICE},
	{"backend add", serve_backend_add, TAKES_SERVICE | EDITS},
	{"backend set", serve_backend_set, TAKES_SERVICE | NEEDS_NAME | EDITS},
	{"backend sync", serve_backend_sync, TAKES_SERVICE | EDITS},
	{"backend remove", serve_backend_remove, TAKES_SERVICE | NEEDS_NAME | EDITS},
	{"backend drain", serve_backend_drain, TAKES_SERVICE | EDITS},
	{"backend enable", serve_backend_enable, TAKES_SERVICE | EDITS},
	{"tenant list", serve_tenant_list, 0},
	{"tenant add", serve_tenant_add, NEEDS_NAME | EDITS},
	{"tenant set", serve_tenant_set, NEEDS_NAME | EDITS},
	{"tenant remove", serve_tenant_remove, NEEDS_NAME | EDITS},
	{"tenant limit", serve_tenant_limit, NEEDS_NAME | EDITS},
	{"tenant block", serve_tenant_block, NEEDS_NAME | EDITS},
	{"tenant release", serve_tenant_release, NEEDS_NAME | EDITS},
	{"tenant reshuffle", serve_tenant_reshuffle, NEEDS_NAME | EDITS},
};

static void log_change(const struct call *call, const struct command *command)
{
	const char *first = request_argument(call->request, 0),
		   *second = request_argument(call->request, 1);

	log_line("generation %lld: %s%s%s%s%s", integer_at(call->result, "generation"),
		 command->name, first ? " " : "", first && !text_has_control(first) ? first : "",
		 second ? " " : "", second && !text_has_control(second) ? second : "");
}

static int serve(struct call *call, const struct command *command)
{
	bool takes_service = command->traits & TAKES_SERVICE;
	const char *service = takes_service ? request_argument(call->request, 0) ?: "" : NULL;

	call->name = request_argument(call->request, takes_service);
	if (service) {
		call->service =
			model_need_service(daemon_model(call->daemon), service, call->report);
		if (!call->service)
			return -EINVAL;
	}
	if (command->traits & NEEDS_NAME && !call->name)
		return refuse(call->report, "%s needs a name", command->name);
	if (command->traits & EDITS) {
		call->changes = json_deep_copy(call->daemon->changes);
		if (!call->changes || json_object_set_new(call->result, "notes", json_array()))
			return out_of_memory(call->report);
	}

	int error = command->serve(call);

	if (!error && command->traits & EDITS && flag_at(call->result, "changed") &&
	    !flag_at(call->result, "dry_run"))
		log_change(call, command);
	return error;
}

static int serve_in_fleet(struct call *call, const struct command *command)
{
	struct fleet *fleet = call->daemon->fleet;

	for (int tries = 1;; tries++) {
		int error = fleet_catch_up(call->daemon, call->report) ?: serve(call, command);

		if (!fleet->outrun)
			return error;
		fleet->outrun = false;
		if (tries == MAX_TRIES)
			return error;

		const char *file = call->report->file;

		report_clear(call->report);
		call->report->file = file;
		json_decref(TAKE(call->changes));
		json_object_clear(call->result);
		ASIDE(usleep(randombytes_uniform(MAX_BACKOFF_MICROSECONDS)));
	}
}

static const struct command *find_command(const json_t *request)
{
	for (const struct command *command = commands; command < commands + ARRAY_SIZE(commands);
	     command++)
		if (!text_compare(command->name, text_at(request, "command")))
			return command;
	return NULL;
}

bool command_queues(const json_t *request)
{
	const struct command *command = find_command(request);

	return command && command->traits & (EDITS | QUEUES);
}

json_t *command_run(struct daemon *daemon, json_t *request)
{
	daemon_begin_change();

	const char *name = text_at(request, "command") ?: "";
	const struct command *command = find_command(request);
	REPORT(report);
	struct call call = {daemon, request, .result = json_object(), .report = &report};
	int error;

	report.file = daemon->settings.config;
	if (!command)
		error = refuse(&report, "this shardlbd has no command \"%.80s\"", name);
	else if (daemon->detached)
		error = refuse(&report, "shardlbd has detached and is stopping");
	else if (daemon->fleet && command->traits & EDITS && command->serve != serve_reload)
		error = serve_in_fleet(&call, command);
	else
		error = serve(&call, command);

	/* What a shortage has left out would be blamed on the user. */
	if (error && daemon_fell_short()) {
		report_clear(&report);
		error = out_of_memory(&report);
	}

	json_t *reply = error ? json_pack("{so}", "errors", report_json(&report))
			      : json_pack("{sO}", "result", call.result);

	json_decref(call.result);
	json_decref(call.changes);
	return reply;
}
