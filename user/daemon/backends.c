/* The `backend` commands. */
#include "base/quantity.h"
#include "daemon/commands.h"
#include "model/schema.h"
#include "model/seating.h"

static const char *const backend_options[] = {
	"address", "seat",   "weight", "zone",
	"cell",	   "backup", "drain",  "max-connections-per-second",
	"forward", "port",   NULL};

void member_describe(json_t *object, const struct member *member)
{
	json_object_update_new(object,
			       json_pack("{ss ss ss}", "health", health_names[member->health],
					 "admin", member->backend->drain ? "draining" : "enabled",
					 "reason", member_reason(member)));
}

static json_t *describe_backend(const struct call *call, const struct backend *backend,
				const struct census *census)
{
	const struct member *member = member_of(call->daemon, call->service, backend);
	const struct agent_report *agent = &member->agent->report;
	uint32_t share = dataplane_state(call->daemon->dataplane, member->id) >> SHARE_SHIFT;
	json_t *entry = json_pack("{ss ss ss ss si ss? ss sb si}", "name", backend->name, "address",
				  label_text(&backend->address.label), "since",
				  time_text(member->since), "seat", backend->seat, "weight",
				  backend->weight, "zone", backend->zone, "cell", backend->cell,
				  "backup", backend->backup, "active", census->flows[member->id]);

	member_describe(entry, member);
	json_object_set_new(entry, "forward",
			    json_string(forward_names[backend_forward(call->service, backend)]));
	json_object_set_new(entry, "port",
			    backend->port ? json_integer(backend->port) : json_null());
	json_object_set_new(entry, "share", json_real((double)share / SHARE_NORMAL));
	json_object_set_new(entry, "max_connections_per_second",
			    backend->max_connections_per_second
				    ? json_integer(backend->max_connections_per_second)
				    : json_null());
	json_object_set_new(entry, "agent",
			    !call->service->agent.port
				    ? json_null()
				    : json_pack("{ss si so*}", "state",
						agent->down    ? "down"
						: agent->drain ? "drain"
							       : "up",
						"percent", agent->percent, "maxconn",
						agent->max_connections
							? json_integer(agent->max_connections)
							: NULL));
	counts_describe(entry, dataplane_backend_counts(call->daemon->dataplane, member->id));
	json_object_del(entry, "dropped");
	json_object_del(entry, "over_budget");
	return entry;
}

static int by_natural_name(const void *a, const void *b)
{
	return strverscmp((*(const struct backend *const *)a)->name,
			  (*(const struct backend *const *)b)->name);
}

int serve_backend_list(struct call *call)
{
	const struct service *service = call->service;
	CLEANUP(free) struct census *census = malloc(sizeof(*census));
	const struct backend *shown[MAX_SERVICE_BACKENDS];
	uint32_t count = 0;

	if (!census)
		return out_of_memory(call->report);
	if (call->name &&
	    !(shown[count++] = service_need_backend(service, call->name, call->report)))
		return -ENOENT;
	for (uint32_t i = 0; !call->name && i < service->by_name.count; i++)
		shown[count++] = service->by_name.at[i];
	sort(shown, count, sizeof(void *), by_natural_name);
	dataplane_census(call->daemon->dataplane, census);
	json_decref(call->result);
	call->result = json_array();
	for (uint32_t i = 0; i < count; i++)
		if (json_array_append_new(call->result, describe_backend(call, shown[i], census)))
			return out_of_memory(call->report);
	return 0;
}

/* A backend that never passed its check, or has just failed one, may have been crashed too. */
static struct leaver leaver_of(const struct call *call, const struct backend *backend)
{
	const struct member *member = member_of(call->daemon, call->service, backend);
	bool keep = request_option(call->request, "keep-seat") || !member ||
		    member->health != HEALTH_UP || member->probe->verdict.streak;

	return (struct leaver){backend, keep && !request_option(call->request, "shrink")};
}

/* A backend, or else a vacant seat. */
static const struct backend *find_place(const struct service *service, const char *name,
					struct report *report)
{
	const struct backend *seat = service_seat(service, name);

	return seat && seat->vacant && !service_backend(service, name)
		       ? seat
		       : service_need_backend(service, name, report);
}

/* Adding what is already there changes nothing; adding it differently is a mistake. */
static int add_again(struct call *call, const struct backend *old, const struct backend *new,
		     json_t *settings)
{
	json_auto_t *difference = record_difference(&backend_type, old, new);
	const char *key;
	json_t *value;

	json_object_foreach(settings, key, value)
		if (json_object_get(difference, key))
			return refuse(
				call->report,
				"service %s already has a backend %s with another %s; `backend set` changes it",
				call->service->name, old->name, key);
	return call_apply(call);
}

int serve_backend_add(struct call *call)
{
	json_auto_t *settings = call_settings(call, backend_options);
	json_auto_t *newcomers = json_pack("[O]", settings);
	__attribute__((cleanup(arena_free))) struct arena arena = {0};
	const char *replaces = request_text(call->request, "replaces");
	struct leaver leaver;
	struct seating seating = {call->service, {&leaver, 0}, newcomers};
	struct backend new;
	struct label address;
	REPORT(absence);

	if (call->name) {
		bool is_address = !json_object_get(settings, "address") &&
				  !address_parse(call->name, &address);

		json_object_set_new(settings, is_address ? "address" : "name",
				    json_string(call->name));
	}
	if (!json_object_get(settings, "address"))
		return refuse(call->report, "backend add needs --address");
	if (backend_from_json(&arena, settings, &new, call->report))
		return -EINVAL;

	const struct backend *old = service_backend(call->service, new.name);
	const struct backend *replaced =
		replaces ? find_place(call->service, replaces, old ? &absence : call->report)
			 : NULL;

	if (old && old != replaced) {
		if (replaced)
			return refuse(call->report, "service %s already has a backend %s",
				      call->service->name, old->name);
		return add_again(call, old, &new, settings);
	}
	if (replaces && !replaced)
		return -ENOENT;
	if (replaced) {
		if (new.seat)
			return refuse(call->report, "give --seat or --replaces, not both");
		seating.leavers.at[seating.leavers.count++] = (struct leaver){replaced, true};
		json_object_set_new(settings, "seat", json_string(replaced->seat));
	}
	return seating_apply(&seating, call->changes, call->report) ?: call_apply(call);
}

int serve_backend_remove(struct call *call)
{
	REPORT(absence);
	const struct backend *backend = find_place(call->service, call->name, &absence);

	if (!backend) {
		call_note(call, json_string(report_first(&absence)));
		return call_apply(call);
	}

	struct leaver leaver = leaver_of(call, backend);

	if (leaver.keep_seat)
		call_note(
			call,
			json_sprintf(
				"the seat %s stays vacant for the next backend; --shrink gives it up",
				backend->seat));
	return seating_apply(&(struct seating){call->service, {&leaver, 1}, NULL}, call->changes,
			     call->report)
		       ?: call_apply(call);
}

static int drain_one(struct call *call, const struct backend *backend, bool drain)
{
	struct target target = {call->service->name, CHANGED_BACKENDS, backend->name};

	if (json_array_append_new(json_object_get(call->result, "backends"),
				  json_string(backend->name)) ||
	    changes_patch(call->changes, target, json_pack("{sb}", "drain", drain)))
		return out_of_memory(call->report);
	return 0;
}

static int drain_zone(struct call *call, const char *zone, bool drain)
{
	if (!service_need_zone(call->service, zone, call->report))
		return -ENOENT;
	for_each(backend, call->service->by_name)
		if (!text_compare((*backend)->zone, zone) && drain_one(call, *backend, drain))
			return -ENOMEM;
	return 0;
}

static int set_drain(struct call *call, bool drain)
{
	json_t *zone;
	size_t i;

	json_object_set_new(call->result, "backends", json_array());
	if (call->name) {
		const struct backend *backend =
			service_need_backend(call->service, call->name, call->report);

		if (!backend || drain_one(call, backend, drain))
			return -EINVAL;
	}
	json_array_foreach(request_option(call->request, "zone_list"), i, zone)
		if (drain_zone(call, json_string_value(zone) ?: "", drain))
			return -EINVAL;
	return call_apply(call);
}

int serve_backend_drain(struct call *call)
{
	return set_drain(call, true);
}

int serve_backend_enable(struct call *call)
{
	return set_drain(call, false);
}

int serve_backend_set(struct call *call)
{
	const struct backend *backend =
		service_need_backend(call->service, call->name, call->report);
	json_auto_t *settings = call_settings(call, backend_options);

	if (!backend)
		return -ENOENT;
	if (request_option(call->request, "primary"))
		json_object_set_new(settings, "backup", json_false());
	if (!json_object_size(settings))
		return refuse(
			call->report,
			"backend set needs a setting to change, such as --weight or --address");
	if (changes_patch(call->changes,
			  (struct target){call->service->name, CHANGED_BACKENDS, backend->name},
			  json_incref(settings)))
		return out_of_memory(call->report);
	return call_apply(call);
}

struct sync {
	struct arena arena;
	json_t *newcomers, *names;
	bool stays[MAX_SERVICE_BACKENDS];
};

static void sync_clear(struct sync *sync)
{
	arena_free(&sync->arena);
	json_decref(sync->newcomers);
	json_decref(sync->names);
}

/* An entry without a name stands for the backend with its address. */
static int sync_entry(struct call *call, struct sync *sync, json_t *settings)
{
	struct backend wanted;
	REPORT(absence);

	if (backend_from_json(&sync->arena, settings, &wanted, call->report))
		return -EINVAL;

	const struct backend *old =
		json_object_get(settings, "name")
			? service_backend(call->service, wanted.name)
			: service_need_backend(call->service, wanted.name, &absence);
	const char *name = old ? old->name : wanted.name;

	if (json_object_get(sync->names, name))
		return refuse(call->report, "the list has the backend %s twice", name);
	if (json_object_set(sync->names, name, json_null()))
		return out_of_memory(call->report);
	if (!old)
		return json_array_append(sync->newcomers, settings) ? out_of_memory(call->report)
								    : 0;
	sync->stays[old - call->service->backends.at] = true;
	json_object_del(settings, "name");
	if (changes_patch(call->changes,
			  (struct target){call->service->name, CHANGED_BACKENDS, name},
			  json_incref(settings)))
		return out_of_memory(call->report);
	return 0;
}

int serve_backend_sync(struct call *call)
{
	__attribute__((cleanup(sync_clear))) struct sync sync = {.newcomers = json_array(),
								 .names = json_object()};
	json_t *list = request_option(call->request, "list"), *settings;
	struct leaver leavers[MAX_SERVICE_BACKENDS];
	struct seating seating = {call->service, {leavers, 0}, sync.newcomers};
	size_t i, removed = 0;

	if (!json_array_size(list) || json_array_size(list) > MAX_SERVICE_BACKENDS)
		return refuse(call->report,
			      "the list must hold from 1 to the limit of %d backends, not %zu",
			      MAX_SERVICE_BACKENDS, json_array_size(list));
	json_array_foreach(list, i, settings)
		if (sync_entry(call, &sync, settings))
			return -EINVAL;
	for_each(backend, call->service->backends) {
		if (!sync.stays[backend - call->service->backends.at]) {
			leavers[seating.leavers.count++] = leaver_of(call, backend);
			removed += !backend->vacant;
		}
	}
	json_object_update_new(call->result, json_pack("{sI sI}", "added",
						       (json_int_t)json_array_size(sync.newcomers),
						       "removed", (json_int_t)removed));
	return seating_apply(&seating, call->changes, call->report) ?: call_apply(call);
}
