/* `reset`: drops changes made by command, all or those of some services, backends or tenants. */
#include "daemon/commands.h"

/* False if there was nothing to drop. */
static bool forget(json_t *parent, const char *section, const char *name)
{
	return !json_object_del(json_object_get(parent, section), name);
}

static json_t *changes_of(const struct call *call, const struct service *service)
{
	return json_object_get(json_object_get(call->changes, "services"), service->name);
}

/* It may be one that only the file has, since a command removed it, or a vacant seat. */
static bool forget_backend(struct call *call, const struct service *service, const char *name)
{
	REPORT(absence);
	const struct backend *backend =
		service_need_backend(service, name, &absence)
			?: service_need_backend(
				   list_find(call->daemon->file->services, service->name), name,
				   &absence);
	json_t *own = changes_of(call, service);

	if (!backend)
		return forget(own, CHANGED_VACANT, name);
	forget(own, CHANGED_BACKENDS, backend->name);
	forget(own, CHANGED_VACANT, backend->seat);
	return true;
}

/* Its salt and its limit in this service. */
static bool forget_tenant(struct call *call, const struct service *service, const char *text)
{
	json_t *own = changes_of(call, service);
	struct identity tenant;
	REPORT(absence);

	if (identify(daemon_model(call->daemon), service, text, &tenant, &absence))
		return forget(own, CHANGED_SALTS, text) + forget(own, CHANGED_LIMITS, text);
	forget(own, CHANGED_SALTS, tenant.named ? tenant.named->name : "");
	forget(own, CHANGED_LIMITS, tenant.named ? tenant.named->name : label_text(&tenant.label));
	return true;
}

/* A tenant's own definition belongs to no one service. */
static void forget_each(struct call *call, const struct service *only, json_t *names, bool tenants)
{
	json_t *item;
	size_t i;

	json_array_foreach(names, i, item) {
		const char *name = json_string_value(item) ?: "";
		bool known = tenants && !only && forget(call->changes, CHANGED_TENANTS, name);

		for_each(service, daemon_model(call->daemon)->services)
			if (!only || service == only)
				known |= (tenants ? forget_tenant : forget_backend)(call, service,
										    name);
		if (!known)
			call_note(call, json_sprintf("there is no %s \"%s\"",
						     tenants ? "tenant" : "backend", name));
	}
}

int serve_reset(struct call *call)
{
	json_t *backends = request_option(call->request, "backend_list"),
	       *tenants = request_option(call->request, "tenant_list");
	const char *name = request_text(call->request, "service") ?: call->name;
	const struct service *only =
		name ? model_need_service(daemon_model(call->daemon), name, call->report) : NULL;

	if (name && !only)
		return -ENOENT;
	if (call->name && strcmp(call->name, name) != 0)
		return refuse(call->report, "reset takes one service, not %s and %s", call->name,
			      name);
	forget_each(call, only, backends, false);
	forget_each(call, only, tenants, true);
	if (!backends && !tenants && only)
		forget(call->changes, "services", only->name);
	else if (!backends && !tenants)
		json_object_clear(call->changes);
	return call_apply(call);
}
