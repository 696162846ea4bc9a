/* `check` and `keygen`: preparing a file. */
#include "analysis/ledger.h"
#include "cli/cli.h"
#include "cli/view.h"

enum { VIOLATIONS_LISTED = 1000 };

static int check_bound(struct model *model, const struct service *service, struct report *report)
{
	CLEANUP(placement_free) struct placement *placement = NULL;
	json_t *violation;
	size_t i;

	if (placement_build(model, service, FOR_ANALYSIS, NULL, &placement, report))
		return -EINVAL;

	struct population named = population_of(placement, service, true);
	json_auto_t *violations = violations_list(&named, VIOLATIONS_LISTED + 1);

	json_array_foreach(violations, i, violation) {
		const char *second =
			json_string_value(json_array_get(json_object_get(violation, "tenants"), 1));
		json_auto_t *text = violation_text(service, violation);

		report_add(report, node_place(list_find(model->tenants, second)->node, "name"),
			   "%s", json_string_value(text));
	}
	if (json_array_size(violations))
		return refuse(
			report,
			"`shardlb --config FILE plan %s --salts` prints salts that meet max_overlap",
			service->name);
	return violations ? 0 : out_of_memory(report);
}

/* The bound depends on the key. Where the key is not at hand, the rest of the file still counts. */
static int check_bounds(struct model *model, const char *path, json_t *warnings,
			struct report *report)
{
	int error = 0;
	REPORT(no_key);

	if (config_read_key(model, path, &no_key))
		json_array_append_new(warnings, json_string(report_first(&no_key)));
	for_each(service, model->services) {
		if (!service_is_bounded(service))
			continue;
		if (model->has_key)
			error = check_bound(model, service, report) ?: error;
		else
			json_array_append_new(
				warnings,
				json_sprintf(
					"%s: max_overlap is not checked, since that takes the key",
					service->name));
	}
	return error;
}

int run_check(struct invocation *invocation)
{
	const char *path = request_argument(invocation->request, 0)
				   ?: request_text(invocation->request, "config");
	struct report *report = invocation->report;
	CLEANUP(model_release) struct model *model = NULL;
	uint32_t backends = 0;

	if (!path)
		return misuse(report, "usage: shardlb check FILE");

	json_auto_t *warnings = json_array();
	int error = config_read(path, &model, report)
			    ?: placement_check_size(model, report) ?: check_bounds(model, path, warnings, report);

	invocation->result = json_pack("{so sb so sO}", "file", text_json(path), "valid", !error,
				       "errors", report_json(report), "warnings", warnings);
	if (error)
		return error;
	for_each(service, model->services)
		backends += service->by_name.count;
	json_object_update_new(invocation->result,
			       json_pack("{si si si}", "services", model->services.count,
					 "backends", backends, "tenants", model->tenants.count));
	return 0;
}

void view_check(json_t *result)
{
	json_int_t services = integer_at(result, "services"),
		   backends = integer_at(result, "backends");
	json_int_t tenants = integer_at(result, "tenants");

	view_lines(json_object_get(result, "warnings"), "warning: ", stdout);
	if (flag_at(result, "valid"))
		printf("%s is valid: %lld service%s, %lld backend%s, %lld named tenant%s\n",
		       text_at(result, "file"), services, plural(services), backends,
		       plural(backends), tenants, plural(tenants));
}

int run_keygen(struct invocation *invocation)
{
	invocation->result = json_pack("{ss}", "key", key_generate().text);
	return invocation->result ? 0 : out_of_memory(invocation->report);
}

void view_keygen(json_t *result)
{
	printf("%s\n", text_at(result, "key"));
}
