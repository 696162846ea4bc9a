/* `tenant limit`, `block` and `release`. */
#include "base/clock.h"
#include "base/quantity.h"
#include "rpc/call.h"

#define LONGEST_LIMIT (366ULL * 24 * 3600 * 1000)

/* `limit` is NULL to release the tenant. */
static void change_limit(struct call *call, const struct service *service,
			 const struct identity *tenant, const struct limit *limit)
{
	struct label_string label =
		tenant->named ? (struct label_string){""} : label_format(&tenant->label);
	struct target target = {service->name, SECTION_LIMITS,
				tenant->named ? tenant->named->name : label.text};

	if (limit || limits_find(&call->now->limits, call->model, service, target.name))
		call_note(call, "%s: this concerns the tenant %s", service->name, target.name);
	if (limit)
		draft_add(&call->proposal->draft, target, limit);
	else
		draft_remove(&call->proposal->draft, target);
}

/* With one argument, in every service that has such a tenant. */
static int change_limits(struct call *call, const struct limit *limit)
{
	const struct model *model = call->model;
	const struct service *only = call->service;
	const char *text = call->name;
	uint32_t found = 0;
	REPORT(misses);

	for_each(service, model->services) {
		/* A limit can outlast the prefix length under which it was made. */
		bool stale = !limit && limits_find(&call->now->limits, model, service, text);
		struct identity tenant;

		if (only && service != only)
			continue;
		if (stale)
			draft_remove(&call->proposal->draft,
				     (struct target){service->name, SECTION_LIMITS, text});
		else if (identify(model, service, text, &tenant, &misses))
			continue;
		else
			change_limit(call, service, &tenant, limit);
		found++;
	}
	if (!found)
		return refuse(call->report, "%s", report_first(&misses));
	if (misses.count)
		call_note(call, "%s", report_first(&misses));
	return 0;
}

static int impose(struct call *call, json_t *settings)
{
	const char *span = request_text(call->request, "for");
	uint64_t milliseconds = 0;
	const char *problem = span ? duration_parse(span, &milliseconds) : NULL;
	struct patch patch;
	ARENA(arena);

	if (problem)
		return refuse(call->report, "--for: \"%.80s\" %s", span, problem);
	if (span && (milliseconds < 1000 || milliseconds > LONGEST_LIMIT))
		return refuse(call->report, "--for must be from 1s to %s",
			      duration_text(LONGEST_LIMIT));
	if (patch_from_json(&arena, SECTION_LIMITS, settings, &patch, call->report))
		return -EINVAL;
	patch.value.limit.until =
		span ? howmany(nanoseconds_on(CLOCK_REALTIME) / 1000000 + milliseconds, 1000) : 0;
	return change_limits(call, &patch.value.limit);
}

int serve_tenant_limit(struct call *call)
{
	static const char *const options[] = {"connections-per-second", "packets-per-second",
					      "bits-per-second", "burst", NULL};
	json_auto_t *settings = json_pack("{so}", "budget", call_settings(call, options));

	if (json_object_size(json_object_get(settings, "budget")) <= !!call_has(call, "burst"))
		return refuse(
			call->report,
			"tenant limit needs --connections-per-second, --packets-per-second or --bits-per-second");
	return impose(call, settings);
}

int serve_tenant_block(struct call *call)
{
	json_auto_t *settings = json_pack("{sb}", "block", true);

	return impose(call, settings);
}

int serve_tenant_release(struct call *call)
{
	return change_limits(call, NULL);
}
