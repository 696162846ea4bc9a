/* `check` and `keygen`: preparing a file. */
#include "cli/cli.h"
#include "placement/placement.h"

int run_check(struct invocation *invocation)
{
	const char *path = request_argument(invocation->request, 0)
				   ?: request_text(invocation->request, "config");
	struct report *report = invocation->report;
	CLEANUP(model_release) struct model *model = NULL;
	uint32_t backends = 0;

	if (!path)
		return misuse(report, "usage: shardlb check FILE");

	int error = config_read(path, &model, report) ?: placement_check_size(model, report);

	invocation->result = json_pack("{so sb so}", "file", text_json(path), "valid", !error,
				       "errors", report_json(report));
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
