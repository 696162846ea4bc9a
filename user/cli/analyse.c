/* `plan`, `diff` and `impact`. They run here, so a long analysis never holds the daemon up. */
#include "analysis/diff.h"
#include "analysis/impact.h"
#include "analysis/plan.h"
#include "analysis/salts.h"
#include "changes/json.h"
#include "changes/overlay.h"
#include "cli/cli.h"
#include "placement/identity.h"

static int load_service(struct invocation *invocation, struct placement **placement,
			const struct service **service)
{
	CLEANUP(model_release) struct model *model = NULL;
	int error = load_model(invocation, &model);

	if (error)
		return error;
	*service = model_need_service(model, request_argument(invocation->request, 0),
				      invocation->report);
	return *service ? placement_build(model, *service, FOR_ANALYSIS, NULL, placement,
					  invocation->report)
			: -ENOENT;
}

static int plan_salts(struct invocation *invocation, const struct population *named)
{
	if (!service_is_bounded(named->service))
		return refuse(invocation->report,
			      "service %s sets no max_overlap for salts to meet",
			      named->service->name);

	json_t *plan = invocation->result = salts_plan(named);

	if (!plan)
		return out_of_memory(invocation->report);
	if (flag_at(plan, "met"))
		return 0;

	json_int_t most = integer_at(plan, "at_most");
	size_t placed = named->table->rows - json_array_size(json_object_get(plan, "unplaced"));

	if (most && most < named->table->rows)
		return refuse(
			invocation->report,
			"no salts exist that meet max_overlap: at most %lld of the %u tenants could fit, and the search placed %zu; raise the bound or add backends",
			most, named->table->rows, placed);
	return refuse(
		invocation->report,
		"found no salts that meet max_overlap: the search placed %zu of the %u tenants; raise the bound or add backends",
		placed, named->table->rows);
}

static int write_page(struct invocation *invocation, const char *path)
{
	bool to_output = !strcmp(path, "-");
	FILE *file = to_output ? stdout : fopen(path, "we");

	if (!file)
		return fail(invocation->report, -errno, "cannot write %s", path);
	plan_page(invocation->result, file);
	if (to_output) {
		json_decref(TAKE(invocation->result));
		return 0;
	}

	bool failed = ferror(file);

	return fclose(file) || failed ? fail(invocation->report, -errno, "cannot write %s", path)
				      : 0;
}

int run_plan(struct invocation *invocation)
{
	CLEANUP(placement_free) struct placement *placement = NULL;
	const char *page = request_text(invocation->request, "html");
	bool salts = request_option(invocation->request, "salts");
	const struct service *service;
	int error = page && salts ? misuse(invocation->report, "give --salts or --html, not both")
				  : load_service(invocation, &placement, &service);

	if (error)
		return error;

	struct population named = population_of(placement, service, true);

	if (salts)
		return plan_salts(invocation, &named);
	invocation->result = plan_describe(placement, service);
	if (!invocation->result)
		return out_of_memory(invocation->report);
	return page ? write_page(invocation, page) : 0;
}

/* What a reload of the file would put in force. A file without a key keeps the present one. */
static int load_proposal(struct invocation *invocation, const struct model *old,
			 struct model **model)
{
	const char *path = request_argument(invocation->request, 0);
	struct report *report = invocation->report;
	CLEANUP(model_release) struct model *file = NULL;
	CLEANUP(changes_release) struct changes *changes = NULL;
	json_auto_t *stored = NULL;
	int error = config_read(path, &file, report) ?: config_read_key(file, path, report);

	if (error)
		return error;
	if (!file->has_key)
		memcpy(file->key, old->key, KEY_BYTES);
	if (request_option(invocation->request, "config")) {
		*model = TAKE(file);
		return 0;
	}
	error = ask_for(invocation, "changes", &stored)
			?: changes_from_json(stored, &changes, report);
	return error ?: changes_apply(changes, old, file, model, report);
}

int run_diff(struct invocation *invocation)
{
	CLEANUP(model_release) struct model *old_model = NULL;
	CLEANUP(model_release) struct model *new_model = NULL;
	CLEANUP(placement_free) struct placement *old = NULL;
	CLEANUP(placement_free) struct placement *new = NULL;
	int error = load_model(invocation, &old_model)
			    ?: load_proposal(invocation, old_model, &new_model);

	error = error
			?: placement_build(old_model, NULL, FOR_ANALYSIS, NULL, &old,
					   invocation->report);
	error = error
			?: placement_build(new_model, NULL, FOR_ANALYSIS, old, &new,
					   invocation->report);
	if (error)
		return error;
	invocation->result = diff_describe(old, new);
	return invocation->result ? 0 : out_of_memory(invocation->report);
}

struct scenario {
	const struct placement *placement;
	const struct service *service;
	struct outage outage;
	struct report *report;
};

static int fail_tenant(struct scenario *scenario, const char *text)
{
	const struct model *model = scenario->placement->model;
	struct identity tenant;

	if (identify(model, scenario->service, text, &tenant, scenario->report))
		return -EINVAL;

	const uint16_t *row = placement_row(scenario->placement, scenario->service, &tenant);

	if (tenant.named)
		scenario->outage.culprits[tenant.named - model->tenants.at] = true;
	seat_set_put_tier(&scenario->outage.failed, scenario->service, row, TIER_SHARD);
	for (enum tier tier = 0; tier < TIERS; tier++)
		seat_set_put_tier(&scenario->outage.spread, scenario->service, row, tier);
	return 0;
}

static void fail_seat(struct scenario *scenario, const struct backend *backend)
{
	const struct service *service = scenario->service;

	seat_set_put(&scenario->outage.failed, service, backend - service->backends.at, true);
	seat_set_put(&scenario->outage.spread, service, backend - service->backends.at, true);
}

static int fail_backend(struct scenario *scenario, const char *name)
{
	const struct backend *backend =
		service_need_backend(scenario->service, name, scenario->report);

	if (backend)
		fail_seat(scenario, backend);
	return backend ? 0 : -ENOENT;
}

static int fail_zone(struct scenario *scenario, const char *zone)
{
	for_each(backend, scenario->service->backends)
		if (!text_compare(backend->zone, zone))
			fail_seat(scenario, backend);
	return service_need_zone(scenario->service, zone, scenario->report) ? 0 : -ENOENT;
}

static const struct cause {
	const char *option;
	int (*add)(struct scenario *scenario, const char *name);
} causes[] = {
	{"tenant_list", fail_tenant}, {"backend_list", fail_backend}, {"zone_list", fail_zone}};

/* Also takes the vacant seats out of the outage. */
static json_t *name_failed(const struct service *service, struct seat_set *failed)
{
	json_t *names = json_array();

	for (uint32_t seat = 0; seat < service->backends.count; seat++) {
		if (service->backends.at[seat].vacant)
			seat_set_put(failed, service, seat, false);
		if (failed->has[seat])
			json_array_append_new(names, json_string(service->backends.at[seat].name));
	}
	return names;
}

static json_t *describe_scenario(struct scenario *scenario)
{
	const struct service *service = scenario->service;
	json_t *failed = name_failed(service, &scenario->outage.failed);
	json_t *reach = name_failed(service, &scenario->outage.spread);
	struct population anonymous = population_of(scenario->placement, service, false);
	struct population named = population_of(scenario->placement, service, true);

	return json_pack("{ss so so so so}", "service", service->name, "backends", failed, "reach",
			 reach, "anonymous", impact_describe(&anonymous, &scenario->outage),
			 "named", impact_describe(&named, &scenario->outage));
}

int run_impact(struct invocation *invocation)
{
	CLEANUP(placement_free) struct placement *placement = NULL;
	struct scenario scenario = {.report = invocation->report};
	size_t given = 0, i;
	json_t *name;

	for (const struct cause *cause = causes; cause < causes + ARRAY_SIZE(causes); cause++)
		given += json_array_size(request_option(invocation->request, cause->option));

	int error =
		given ? load_service(invocation, &placement, &scenario.service)
		      : misuse(invocation->report, "impact needs --tenant, --backend or --zone");

	if (error)
		return error;

	CLEANUP(free) bool *culprits = zeroed(placement->model->tenants.count, sizeof(bool));

	if (!culprits)
		return out_of_memory(invocation->report);
	scenario.placement = placement;
	scenario.outage.culprits = culprits;
	for (const struct cause *cause = causes; cause < causes + ARRAY_SIZE(causes); cause++)
		json_array_foreach(request_option(invocation->request, cause->option), i, name)
			error = cause->add(&scenario, json_string_value(name)) ?: error;
	if (error)
		return error;
	invocation->result = describe_scenario(&scenario);
	return invocation->result ? 0 : out_of_memory(invocation->report);
}
