/* `tenant limit`, `block` and `release`. */
#include <time.h>

#include "base/quantity.h"
#include "daemon/commands.h"
#include "model/schema.h"

#define LONGEST_LIMIT (366ULL * 24 * 3600 * 1000)

/* `settings` is NULL to release the tenant. */
static int change_limit(struct call *call, const struct service *service,
			const struct identity *tenant, json_t *settings)
{
	struct label_string label =
		tenant->named ? (struct label_string){""} : label_format(&tenant->label);
	struct target target = {service->name, CHANGED_LIMITS,
				tenant->named ? tenant->named->name : label.text};

	if (settings || list_find(service->limits, target.name))
		call_note(call, json_sprintf("%s: this concerns the tenant %s", service->name,
					     target.name));
	if (settings ? changes_define(call->changes, target, json_deep_copy(settings))
		     : changes_remove(call->changes, target))
		return out_of_memory(call->report);
	return 0;
}

/* With one argument, in every service that has such a tenant. */
static int change_limits(struct call *call, json_t *settings)
{
	const struct model *model = daemon_model(call->daemon);
	const char *second = request_argument(call->request, 1), *text = second ?: call->name;
	const struct service *only =
		second ? model_need_service(model, call->name, call->report) : NULL;
	uint32_t found = 0;
	REPORT(misses);

	if (second && !only)
		return -ENOENT;
	for_each(service, model->services) {
		/* A limit can outlast the prefix length under which it was made. */
		bool stale = !settings && list_find(service->limits, text);
		struct identity tenant;

		if (only && service != only)
			continue;
		if (stale && changes_remove(call->changes,
					    (struct target){service->name, CHANGED_LIMITS, text}))
			return out_of_memory(call->report);
		if (!stale && identify(model, service, text, &tenant, &misses))
			continue;
		if (!stale && change_limit(call, service, &tenant, settings))
			return -ENOMEM;
		found++;
	}
	if (!found)
		return refuse(call->report, "%s", report_first(&misses));
	if (misses.count)
		call_note(call, json_string(report_first(&misses)));
	return call_apply(call);
}

static int impose(struct call *call, json_t *settings)
{
	const char *span = request_text(call->request, "for");
	uint64_t milliseconds = 0;
	const char *problem = span ? duration_parse(span, &milliseconds) : NULL;
	struct timespec now;

	if (problem)
		return refuse(call->report, "--for: \"%.80s\" %s", span, problem);
	if (span && (milliseconds < 1000 || milliseconds > LONGEST_LIMIT))
		return refuse(call->report, "--for must be from 1s to %s",
			      duration_text(LONGEST_LIMIT));
	clock_gettime(CLOCK_REALTIME, &now);

	uint64_t until = now.tv_sec + howmany(now.tv_nsec / 1000000 + milliseconds, 1000);

	if (!settings ||
	    (span && json_object_set_new(settings, "until", json_string(time_text(until)))))
		return out_of_memory(call->report);
	return change_limits(call, settings);
}

int serve_tenant_limit(struct call *call)
{
	static const char *const options[] = {"connections-per-second", "packets-per-second",
					      "bits-per-second", "burst", NULL};
	json_auto_t *settings = json_pack("{so}", "budget", call_settings(call, options));

	if (json_object_size(json_object_get(settings, "budget")) <=
	    !!request_option(call->request, "burst"))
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

json_t *limit_describe(const struct service *service, const struct limit *limit)
{
	json_t *entry = json_pack("{ss ss sb sn sn}", "service", service->name, "tenant",
				  limit->name, "block", false, "budget", "until");

	json_object_update_new(entry, limit_type.write(&limit_type, limit));
	return entry;
}

bool limit_has_ended(const struct limit *limit)
{
	return limit->until && limit->until <= (uint64_t)time(NULL);
}
