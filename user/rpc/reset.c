/* `reset`: drops changes made by command, all or those of some services, backends or tenants. */
#include "rpc/call.h"

/* False if there was nothing to drop. */
static bool forget(struct call *call, const struct service *service, enum section section,
		   const char *name)
{
	return draft_forget(&call->proposal->draft,
			    (struct target){service ? service->name : NULL, section, name});
}

/* It may be one that only the file has, since a command removed it, or a vacant seat. */
static bool forget_backend(struct call *call, const struct service *service, const char *name)
{
	REPORT(absence);
	const struct backend *backend =
		service_need_backend(service, name, &absence)
			?: service_need_backend(list_find(call->now->file->services, service->name),
						name, &absence);

	if (!backend)
		return forget(call, service, SECTION_VACANT, name);
	forget(call, service, SECTION_BACKENDS, backend->name);
	forget(call, service, SECTION_VACANT, backend->seat);
	return true;
}

/* The named tenant that a name, an address or a tag stands for in the model, or NULL. */
static const char *name_in(const struct model *model, const char *service, const char *text)
{
	struct identity tenant;
	REPORT(absence);

	return identify(model, list_find(model->services, service), text, &tenant, &absence) ||
			       !tenant.named
		       ? NULL
		       : tenant.named->name;
}

/* Its salt and its limit in this service. Its own definition belongs to no one service. */
static bool forget_tenant(struct call *call, const struct service *service, const char *text,
			  bool everywhere)
{
	const struct model *model = call->model;
	/* It may be one that only the file has, since a command removed it. */
	const char *name = name_in(model, service->name, text)
				   ?: name_in(call->now->file, service->name, text);
	struct identity tenant;
	REPORT(absence);

	if (!name && identify(model, service, text, &tenant, &absence))
		return false;
	if (!name) {
		forget(call, service, SECTION_LIMITS, label_text(&tenant.label));
		return true;
	}
	forget(call, service, SECTION_SALTS, name);
	forget(call, service, SECTION_LIMITS, name);
	if (everywhere)
		forget(call, NULL, SECTION_TENANTS, name);
	return true;
}

/* As `status` lists it, even if the prefix has since come to stand for another tenant. */
static bool forget_listed_limit(struct call *call, const struct service *only, const char *text)
{
	bool found = false;

	for_each(service, call->model->services)
		if ((!only || service == only) && label_is_meant(text))
			found |= forget(call, service, SECTION_LIMITS, text);
	return found;
}

static void forget_each(struct call *call, const struct service *only, json_t *names, bool tenants)
{
	for_each_item(item, names) {
		const char *name = json_string_value(item) ?: "";
		bool known = false;

		if (tenants && forget_listed_limit(call, only, name))
			continue;
		for_each(service, call->model->services)
			if (!only || service == only)
				known |= tenants ? forget_tenant(call, service, name, !only)
						 : forget_backend(call, service, name);
		if (!known)
			call_note(call, "there is no %s \"%s\"", tenants ? "tenant" : "backend",
				  name);
	}
}

int serve_reset(struct call *call)
{
	json_t *backends = request_option(call->request, "backend_list"),
	       *tenants = request_option(call->request, "tenant_list");
	const struct service *only = call->service;

	forget_each(call, only, backends, false);
	forget_each(call, only, tenants, true);
	for_each(change, *call->now->changes)
		if (!backends && !tenants &&
		    (!only || !text_compare((*change)->target.service, only->name)))
			draft_forget(&call->proposal->draft, (*change)->target);
	return 0;
}
