/* `status` and `counters`. */
#include "daemon/commands.h"
#include "daemon/fleet.h"
#include "daemon/node.h"
#include "model/schema.h"
#include "placement/identity.h"

void counts_describe(json_t *object, struct counts counts)
{
	struct totals totals = counts.totals;

	json_object_update_new(
		object, json_pack("{sI sI sI sI sI sI sI}", "packets", totals.packets, "bytes",
				  totals.bytes, "flows", totals.flows, "dropped", totals.dropped,
				  "over_budget", counts.over_budget, "reply_packets",
				  counts.replies.packets, "reply_bytes", counts.replies.bytes));
}

static json_t *describe_limits(const struct model *model)
{
	json_t *list = json_array();

	for_each(service, model->services)
		for_each(limit, service->limits)
			if (!limit_has_ended(limit))
				json_array_append_new(list, limit_describe(service, limit));
	return list;
}

static json_t *describe_interfaces(const struct daemon *daemon, json_t *problems)
{
	json_t *list = json_array();

	for (uint32_t i = 0; i < daemon->attachment_count; i++) {
		const struct attachment *attachment = &daemon->attachments[i];

		json_array_append_new(list, json_pack("{ss ss}", "name", attachment->name, "mode",
						      attachment->ifindex
							      ? xdp_mode_names[attachment->mode]
							      : "detached"));
		if (!attachment->ifindex)
			json_array_append_new(problems, json_sprintf("the program is not on %s",
								     attachment->name));
		else if (attachment->mode != daemon->attachments[0].mode &&
			 daemon->attachments[0].ifindex)
			json_array_append_new(
				problems,
				json_sprintf(
					"%s and %s run XDP in different modes, and native XDP cannot hand packets to the generic one; set xdp_mode: generic",
					daemon->attachments[0].name, attachment->name));
	}
	return list;
}

static void find_problems(const struct daemon *daemon, const struct service *service,
			  json_t *problems)
{
	const struct member *first = NULL;
	uint32_t down = 0;

	for_each(backend, service->by_name) {
		const struct member *member = member_of(daemon, service, *backend);

		if (member->health == HEALTH_DOWN && !down++)
			first = member;
	}
	if (first)
		json_array_append_new(problems,
				      json_sprintf("%s: %u backend%s down%s %s: %s", service->name,
						   down, down == 1 ? " is" : "s are",
						   down == 1 ? "," : ", such as",
						   first->backend->name, member_reason(first)));
	for_each(cell, service->cells) {
		uint32_t states = 0;

		for_each(backend, service->by_name)
			if (!strcmp((*backend)->cell, cell->name))
				states |= dataplane_state(daemon->dataplane,
							  member_of(daemon, service, *backend)->id);
		if (cell->primaries.count && !(states & BACKEND_USABLE))
			json_array_append_new(
				problems,
				json_sprintf(
					"%s: the cell %s has no usable backend%s", service->name,
					cell->name,
					states & BACKEND_LAST_RESORT
						? "; as all fail the check, tenants use their shards anyway"
						: ""));
	}
}

static void find_exhaustion(const struct daemon *daemon, const struct service *service,
			    json_t *problems)
{
	const struct backend *first = NULL;
	uint32_t count = 0;

	for_each(backend, service->by_name)
		if (dataplane_lacks_ports(daemon->dataplane,
					  member_of(daemon, service, *backend)->id) &&
		    !count++)
			first = *backend;
	if (first)
		json_array_append_new(
			problems,
			json_sprintf(
				"%s: within the last minute, snat's source ports were exhausted for %s%s; set a wider \"source\" prefix or a shorter \"idle\", or limit the tenant that holds them",
				service->name, first->name, count > 1 ? " and others" : ""));
}

static json_t *describe_service(const struct daemon *daemon, const struct service *service,
				const struct census *census)
{
	uint32_t health[HEALTH_DOWN + 1] = {0}, draining = 0, active = 0;
	json_t *listen = json_array(), *vacant = json_array();

	for_each(endpoint, service->listen)
		json_array_append_new(listen, json_string(endpoint_text(&endpoint->label)));
	for_each(backend, service->backends) {
		const struct member *member = member_of(daemon, service, backend);

		if (!member) {
			json_array_append_new(vacant, json_string(backend->seat));
			continue;
		}
		health[member->health]++;
		draining += backend->drain || member->agent->report.drain;
		active += census->flows[member->id];
	}
	return json_pack("{ss so ss si si si si si so si}", "name", service->name, "listen", listen,
			 "forward", forward_names[service->forward], "backends",
			 service->by_name.count, "up", health[HEALTH_UP], "down",
			 health[HEALTH_DOWN], "unknown", health[HEALTH_UNKNOWN], "draining",
			 draining, "vacant", vacant, "active", active);
}

static json_t *describe_counters(const struct dataplane *dataplane)
{
	json_t *drops = json_object(), *events = json_object();

#define X(id, name, text)                \
	json_object_set_new(drops, name, \
			    json_integer((json_int_t)dataplane_drops(dataplane, DROP_##id)));
	DROP_REASONS(X)
#undef X
#define X(id, name, text)                 \
	json_object_set_new(events, name, \
			    json_integer((json_int_t)dataplane_events(dataplane, EVENT_##id)));
	EVENTS(X)
#undef X
	return json_pack("{so so}", "drops", drops, "events", events);
}

int serve_status(struct call *call)
{
	const struct daemon *daemon = call->daemon;
	const struct model *model = daemon_model(daemon);
	CLEANUP(free) struct census *census = malloc(sizeof(*census));

	if (!census)
		return out_of_memory(call->report);
	dataplane_census(daemon->dataplane, census);

	json_t *problems = json_array(), *services = json_array(),
	       *warnings = json_copy(daemon->warnings);
	json_t *interfaces = describe_interfaces(daemon, problems);

	json_object_set_new(call->result, "node", node_describe(call->daemon, problems, warnings));
	json_object_set_new(call->result, "announce", routes_describe(daemon, problems));

	fleet_find_problems(daemon, problems);
	for_each(service, model->services) {
		json_array_append_new(services, describe_service(daemon, service, census));
		find_problems(daemon, service, problems);
		find_exhaustion(daemon, service, problems);
	}

	if (dataplane_drops(daemon->dataplane, DROP_MERGED))
		json_array_append_new(
			warnings,
			json_string(
				"offloads have merged packets into ones too big to send; run `ethtool -K DEVICE gro off lro off` on each device below the interface, and `ethtool -K PEER tso off gso off` on the peer of a veth"));

	json_t *status = json_pack("{so sb so sI so so so si s{sI si si} so}", "warnings", warnings,
				   "healthy", !json_array_size(problems), "problems", problems,
				   "generation", daemon_generation(daemon), "fingerprint",
				   json_sprintf("%016llx", (unsigned long long)daemon->fingerprint),
				   "interfaces", interfaces, "services", services, "tenants",
				   model->tenants.count, "flows", "tracked", census->total, "max",
				   model->max_flows, "tables", census->tables, "overrides",
				   changes_list(daemon->changes));

	if (json_object_update_new(call->result, status) ||
	    json_object_set_new(call->result, "limits", describe_limits(model)) ||
	    json_object_update_new(call->result, describe_counters(daemon->dataplane)))
		return out_of_memory(call->report);
	return 0;
}

int serve_counters(struct call *call)
{
	const char *text;
	int error = 0;

	json_decref(call->result);
	call->result = json_array();
	for (size_t i = 1; (text = request_argument(call->request, i)); i++) {
		struct counts counts = {0};
		struct identity identity;

		if (identify(daemon_model(call->daemon), call->service, text, &identity,
			     call->report)) {
			error = -EINVAL;
			continue;
		}

		json_t *entry = identity_describe(&identity, text);

		release_tenant_counts(call->daemon->release, call->service, &identity, &counts);
		counts_describe(entry, counts);
		if (json_array_append_new(call->result, entry))
			return out_of_memory(call->report);
	}
	return error;
}
