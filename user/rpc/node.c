/* The commands that concern the whole configuration, or this balancer as a whole. */
#include "doctor/doctor.h"
#include "model/config.h"
#include "rpc/call.h"

int serve_reload(struct call *call)
{
	PROPOSAL(proposal, call_has(call, "dry-run"), call_has(call, "force"), .file = NULL);
	int error = reconciler_reload(call->parts->reconciler, &proposal, call->report);

	if (!error)
		call_conclude(call, &proposal);
	return error;
}

int serve_config(struct call *call)
{
	CLEANUP(model_release)
	struct model *model = model_with_limits(call->snapshot->model, &call->now->limits);

	return json_object_update_new(call->result, config_json(model, call_has(call, "with-key")));
}

int serve_changes(struct call *call)
{
	return json_object_update_new(call->result, changes_to_json(call->now->changes));
}

static int need_fleet(struct call *call)
{
	return call->parts->fleet ? 0
				  : refuse(call->report,
					   "this daemon is in no fleet: its file has no \"etcd\"");
}

int serve_push(struct call *call)
{
	call->report->file = NULL;
	return need_fleet(call)
		       ?: fleet_read_model(request_text(call->request, "model") ?: "",
					   call->now->file, &call->proposal->file, call->report);
}

int serve_fleet(struct call *call)
{
	return need_fleet(call) ?: reconciler_catch_up(call->parts->reconciler, call->report) ?: fleet_describe(call->parts->fleet, request_text(call->request, "forget"), call->result, call->report);
}

int serve_detach(struct call *call)
{
	const struct parts *parts = call->parts;
	json_t *names = json_array();

	for_each(interface, call->model->interfaces)
		json_array_append_new(names, json_string(interface->name));
	json_add(call->result, "{sb sb so}", "changed", true, "dry_run", call_has(call, "dry-run"),
		 "interfaces", names);
	if (call_has(call, "dry-run"))
		return 0;
	if (balancer_withdraw(parts->balancer, call->report) ||
	    reconciler_detach(parts->reconciler, call->report)) {
		balancer_resume(parts->balancer);
		return -EIO;
	}
	interfaces_abandon(parts->interfaces);
	return 0;
}

static int set_drained(struct call *call, bool drained)
{
	bool changed = false, dry_run = call_has(call, "dry-run");

	if (balancer_drain(call->parts->balancer, drained, dry_run, &changed, call->report))
		return -EIO;
	return json_add(call->result, "{sb sb sb}", "changed", changed, "dry_run", dry_run,
			"drained", drained);
}

int serve_node_drain(struct call *call)
{
	return set_drained(call, true);
}

int serve_node_enable(struct call *call)
{
	return set_drained(call, false);
}

int serve_ready(struct call *call)
{
	struct reason reason;

	if (balancer_ask(call->parts->balancer, call->name, call_has(call, "healthy"), &reason,
			 call->report))
		return -EINVAL;
	return json_add(call->result, "{sb ss?}", "ready", !reason.text[0], "reason",
			reason.text[0] ? reason.text : NULL);
}

int serve_doctor_marks(struct call *call)
{
	doctor_mark(call->parts, call->snapshot, call->result);
	return 0;
}

int serve_doctor(struct call *call)
{
	return doctor_examine(call->parts, call->snapshot, request_text(call->request, "socket"),
			      request_option(call->request, "marks"), call->result, call->report);
}
