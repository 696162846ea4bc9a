/* `shard` and `counters`: questions about given tenants. */
#include "cli/cli.h"
#include "model/schema.h"
#include "placement/identity.h"

static json_t *describe_row(const struct service *service, const uint16_t *row, json_t *entry)
{
	const struct shape *shape = row_shape(service, row++);
	json_t *vacant = json_array();

	json_object_set_new(entry, "cell", json_string(shape->cell->name));
	for (enum tier tier = 0; tier < TIERS; tier++) {
		json_t *names = json_array();

		for (uint32_t i = 0; i < shape->sizes[tier]; i++) {
			const struct backend *backend = &service->backends.at[*row++];

			json_array_append_new(backend->vacant ? vacant : names,
					      json_string(backend->name));
		}
		json_object_set_new(entry, tier_names[tier], names);
	}
	json_object_set_new(entry, "vacant", vacant);
	return entry;
}

int run_shard(struct invocation *invocation)
{
	CLEANUP(model_release) struct model *model = NULL;
	struct report *report = invocation->report;
	int error = load_model(invocation, &model);

	if (error)
		return error;

	const struct service *service =
		model_need_service(model, request_argument(invocation->request, 0), report);

	if (!service || input_expand(invocation))
		return -EINVAL;

	CLEANUP(dealer_free) struct dealer *dealer = must(dealer_new(model, service, ROW_COMPLETE));
	json_auto_t *result = json_array();
	const char *text;

	for (size_t i = 1; (text = request_argument(invocation->request, i)); i++) {
		struct identity identity;
		uint16_t row[MAX_ROW];

		if (identify(model, service, text, &identity, report))
			continue;
		deal_identity(dealer, service, &identity, row);
		json_array_append_new(
			result, describe_row(service, row, identity_describe(&identity, text)));
	}
	invocation->result = report->count ? NULL : json_incref(result);
	return report->count ? -EINVAL : 0;
}

void view_shard(json_t *result)
{
	view_table(result, COLUMNS(COLUMN("TENANT", "tenant"),
				   COLUMN("CELL", "cell", .usual = DEFAULT_CELL),
				   COLUMN("SHARD", "shard"), COLUMN("SPILL", "spill", .usual = ""),
				   COLUMN("BACKUPS", "backups", .usual = ""),
				   COLUMN("VACANT", "vacant", .usual = "")));
}

int run_counters(struct invocation *invocation)
{
	return input_expand(invocation) ?: ask_daemon(invocation);
}

void view_counters(json_t *result)
{
	view_table(result, COLUMNS(COLUMN("TENANT", "tenant"), COLUMN("FLOWS", "flows"),
				   COLUMN("PACKETS", "packets"), COLUMN("BYTES", "bytes"),
				   COLUMN("REPLIES", "reply_packets", .usual = "0"),
				   COLUMN("REPLY BYTES", "reply_bytes", .usual = "0"),
				   COLUMN("DROPPED", "dropped"),
				   COLUMN("OVER BUDGET", "over_budget", .usual = "0")));
}
