/* `node drain`, `node enable` and `ready`. A drain is this balancer's alone, in its own file. */
#include "daemon/node.h"

#include "base/file.h"
#include "base/log.h"
#include "daemon/commands.h"

enum { NODE_VERSION = 1 };

static struct path_string node_path(const struct daemon *daemon)
{
	return path_join(daemon->settings.state_dir, "node.json");
}

int node_load(struct daemon *daemon, struct report *report)
{
	struct path_string path = node_path(daemon);
	json_error_t problem;
	json_int_t version = 0;
	int drained = false;

	if (access(path.text, F_OK) && errno == ENOENT)
		return 0;

	json_auto_t *stored = json_load_file(path.text, JSON_REJECT_DUPLICATES, &problem);

	if (daemon_check_memory(report))
		return -ENOMEM;
	if (!stored || json_unpack_ex(stored, &problem, 0, "{sI}", "version", &version) ||
	    (version == NODE_VERSION &&
	     json_unpack_ex(stored, &problem, 0, "{sb}", "drained", &drained)))
		return refuse(report, "%s is damaged (%s); mend it, or remove it to end any drain",
			      path.text, problem.text);
	if (version != NODE_VERSION)
		return refuse(report, "%s has format %lld, which this release cannot read",
			      path.text, version);
	daemon->drained = drained;
	if (drained)
		log_line("this balancer is drained, until `shardlb node enable`");
	return 0;
}

static int node_save(const struct daemon *daemon, bool drained, struct report *report)
{
	char text[64];

	snprintf(text, sizeof(text), "{\"version\": %d, \"drained\": %s}", NODE_VERSION,
		 drained ? "true" : "false");
	return file_replace(node_path(daemon).text, text, report);
}

static int set_drained(struct call *call, bool drained)
{
	struct daemon *daemon = call->daemon;
	bool changed = daemon->drained != drained,
	     dry_run = request_option(call->request, "dry-run");

	if (json_object_update_new(call->result, json_pack("{sb sb sb}", "changed", changed,
							   "dry_run", dry_run, "drained", drained)))
		return out_of_memory(call->report);
	if (dry_run)
		return 0;
	if (changed) {
		if (node_save(daemon, drained, call->report))
			return -EIO;
		daemon->drained = drained;
		log_line("this balancer is %s", drained ? "drained" : "enabled");
	}
	routes_update(daemon);
	if (daemon->routes_fault[0])
		return refuse(call->report,
			      "this balancer is %s, but its routes are not up to date: %s",
			      drained ? "drained" : "enabled", daemon->routes_fault);
	return 0;
}

int serve_node_drain(struct call *call)
{
	return set_drained(call, true);
}

int serve_node_enable(struct call *call)
{
	return set_drained(call, false);
}

static json_t *readiness_describe(struct reason reason)
{
	return json_pack("{sb ss?}", "ready", !reason.text[0], "reason",
			 reason.text[0] ? reason.text : NULL);
}

int serve_ready(struct call *call)
{
	const struct service *service = call->name ? model_need_service(daemon_model(call->daemon),
									call->name, call->report)
						   : NULL;

	if (call->name && !service)
		return -EINVAL;

	struct reason reason =
		node_unready(call->daemon, service, request_option(call->request, "healthy"));

	return json_object_update_new(call->result, readiness_describe(reason))
		       ? out_of_memory(call->report)
		       : 0;
}

json_t *node_describe(struct daemon *daemon, json_t *problems, json_t *warnings)
{
	json_t *node = readiness_describe(node_unready(daemon, NULL, false));

	json_object_set_new(node, "drained", json_boolean(daemon->drained));
	if (fleet_objection(daemon))
		json_array_append_new(problems, json_string(fleet_objection(daemon)));
	if (daemon->drained)
		json_array_append_new(
			warnings,
			json_string("this balancer is drained, until `shardlb node enable`"));
	return node;
}
