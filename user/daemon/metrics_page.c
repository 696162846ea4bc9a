/* Writes the metrics in Prometheus's text format. */
#include <inttypes.h>

#include "base/clock.h"
#include "daemon/fleet.h"
#include "daemon/metrics.h"
#include "daemon/node.h"
#include "model/schema.h"

/* A census is used again for this many times as long as it took. */
enum { CENSUS_REUSE = 100 };

struct writer {
	struct daemon *daemon;
	struct readings *readings;
	struct evbuffer *text;
	const char *family;
	bool failed;
};

/* Names and values in turn. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

#define MEMBER(member) "service", (member)->service->name, "backend", (member)->backend->name

static void put(struct writer *page, const char *text, size_t length)
{
	page->failed |= evbuffer_add(page->text, text, length) < 0;
}

#define put_format(page, ...) ((page)->failed |= evbuffer_add_printf((page)->text, __VA_ARGS__) < 0)

static void family(struct writer *page, const char *name, const char *help)
{
	const char *suffix = strrchr(name, '_');

	page->family = name;
	put_format(page, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
		   suffix && !strcmp(suffix, "_total") ? "counter" : "gauge");
}

/* Names are UTF-8 without control characters, which leaves two characters to escape. */
static void put_escaped(struct writer *page, const char *text)
{
	while (*text) {
		size_t plain = strcspn(text, "\"\\");

		put(page, text, plain);
		text += plain;
		if (*text)
			put_format(page, "\\%c", *text++);
	}
}

static void put_series(struct writer *page, const char *const *labels)
{
	put(page, page->family, strlen(page->family));
	for (const char *const *label = labels; label && *label; label += 2) {
		put(page, label == labels ? "{" : ",", 1);
		put(page, label[0], strlen(label[0]));
		put(page, "=\"", 2);
		put_escaped(page, label[1]);
		put(page, "\"}", label[2] ? 1 : 2);
	}
}

static void sample(struct writer *page, const char *const *labels, uint64_t value)
{
	put_series(page, labels);
	put_format(page, " %" PRIu64 "\n", value);
}

static void single(struct writer *page, const char *name, const char *help, uint64_t value)
{
	family(page, name, help);
	sample(page, NULL, value);
}

/* The fields of struct counts. Backends have no drops of their own. */
static const struct count_family {
	size_t offset;
	const char *of_tenant, *of_backend, *help;
} count_families[] = {
#define TENANT(field, name) offsetof(struct counts, field), "shardlb_tenant_" name "_total"
#define BOTH(field, name) TENANT(field, name), "shardlb_backend_" name "_total"
	{BOTH(totals.packets, "packets"), "Packets from clients."},
	{BOTH(totals.bytes, "bytes"), "Bytes from clients."},
	{BOTH(totals.flows, "flows"), "Flows opened."},
	{BOTH(replies.packets, "reply_packets"), "Packets back to clients, under NAT."},
	{BOTH(replies.bytes, "reply_bytes"), "Bytes back to clients, under NAT."},
	{TENANT(totals.dropped, "dropped_packets"), NULL, "Packets dropped, for any reason."},
	{TENANT(over_budget, "over_budget_packets"), NULL,
	 "Packets over a budget, dropped or only observed."},
#undef BOTH
#undef TENANT
};

#define for_each_count(count)                                   \
	for (const struct count_family *count = count_families; \
	     count < count_families + ARRAY_SIZE(count_families); count++)

static uint64_t *count_in(struct counts *counts, const struct count_family *count)
{
	return (uint64_t *)((char *)counts + count->offset);
}

/* A reading misses what is between a CPU's tally and the totals. It must not look like a reset. */
static void keep_highest(struct counts *highest, struct counts reading)
{
	for_each_count(count)
		*count_in(highest, count) =
			MAX(*count_in(highest, count), *count_in(&reading, count));
}

/* The first by name, so that traffic never changes the choice. */
static uint32_t tenants_shown(const struct model *model)
{
	return MIN(model->tenants.count,
		   MIN(MAX_METRIC_TENANTS, MAX_METRIC_PAIRS / MAX(model->services.count, 1)));
}

static void read_tenants(struct readings *readings, const struct daemon *daemon)
{
	const struct model *model = daemon_model(daemon);
	struct counts *highest = readings->tenants;

	for_each(service, model->services) {
		for (uint32_t i = 0; i < tenants_shown(model); i++) {
			struct counts reading = {0};

			release_tenant_counts(daemon->release, service,
					      &(struct identity){.named = &model->tenants.at[i]},
					      &reading);
			keep_highest(highest++, reading);
		}
	}
}

void readings_restart(struct readings *readings, const struct daemon *daemon)
{
	memset(readings->tenants, 0, sizeof(readings->tenants));
	read_tenants(readings, daemon);
}

static void read_census(struct readings *readings, const struct daemon *daemon)
{
	uint64_t start = now_milliseconds();

	if (start < readings->census_until)
		return;
	dataplane_census(daemon->dataplane, &readings->census);
	readings->census_until = start + (now_milliseconds() - start) * CENSUS_REUSE;
}

static void write_daemon(struct writer *page)
{
	const struct daemon *daemon = page->daemon;

	single(page, "shardlb_generation", "Changes that the data path has taken.",
	       daemon_generation(daemon));
	family(page, "shardlb_reloads_total", "Reloads of the file.");
	sample(page, LABELS("result", "success"), daemon->reloads[0]);
	sample(page, LABELS("result", "failure"), daemon->reloads[1]);
	single(page, "shardlb_last_reload_failed", "Whether the latest reload was refused.",
	       daemon->reload_failed);
	single(page, "shardlb_node_out", "Whether this balancer is drained, or unfit to serve.",
	       node_obstacle(daemon).text[0] != '\0');
	single(page, "shardlb_etcd_stale", "Whether etcd is silent, or its latest value refused.",
	       daemon->fleet && (daemon->fleet->silence[0] || daemon->fleet->refusal[0]));
	family(page, "shardlb_interface_attached", "Whether the program is on the interface.");
	for (uint32_t i = 0; i < daemon->attachment_count; i++)
		sample(page, LABELS("interface", daemon->attachments[i].name),
		       !!daemon->attachments[i].ifindex);
	family(page, "shardlb_interface_native",
	       "Whether it runs in the driver, not in generic mode.");
	for (uint32_t i = 0; i < daemon->attachment_count; i++)
		sample(page, LABELS("interface", daemon->attachments[i].name),
		       daemon->attachments[i].ifindex && daemon->attachments[i].mode == XDP_NATIVE);
}

static void write_data_path(struct writer *page)
{
	const struct dataplane *dataplane = page->daemon->dataplane;

	family(page, "shardlb_dropped_packets_total", "Packets dropped, by reason.");
#define X(id, name, text) \
	sample(page, LABELS("reason", name), dataplane_drops(dataplane, DROP_##id));
	DROP_REASONS(X)
#undef X
	family(page, "shardlb_events_total", "Spills and other events in the data path.");
#define X(id, name, text) \
	sample(page, LABELS("event", name), dataplane_events(dataplane, EVENT_##id));
	EVENTS(X)
#undef X
	single(page, "shardlb_flows_tracked", "Entries in use in the flow table.",
	       page->readings->census.total);
	single(page, "shardlb_flows_max", "Flows that the table is sized for.",
	       daemon_model(page->daemon)->max_flows);
}

static uint32_t state_of(const struct member *member)
{
	return dataplane_state(member->daemon->dataplane, member->id);
}

static void write_services(struct writer *page)
{
	const struct model *model = daemon_model(page->daemon);

	family(page, "shardlb_service_backends", "Backends, by health.");
	for_each(service, model->services) {
		uint32_t counts[HEALTH_DOWN + 1] = {0};

		for_each(backend, service->by_name)
			counts[member_of(page->daemon, service, *backend)->health]++;
		for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
			sample(page, LABELS("service", service->name, "health", health_names[i]),
			       counts[i]);
	}
	family(page, "shardlb_service_usable_backends", "Backends that are up and not draining.");
	for_each(service, model->services) {
		uint32_t usable = 0;

		for_each(backend, service->by_name)
			usable += !!(state_of(member_of(page->daemon, service, *backend)) &
				     BACKEND_USABLE);
		sample(page, LABELS("service", service->name), usable);
	}
	family(page, "shardlb_service_vacant_seats", "Seats that wait for a backend.");
	for_each(service, model->services)
		sample(page, LABELS("service", service->name),
		       service->backends.count - service->by_name.count);
}

static void write_backend_states(struct writer *page)
{
	family(page, "shardlb_backend_up", "Whether its health is up, and not down or unknown.");
	for_each_member(member, page->daemon)
		sample(page, LABELS(MEMBER(member)), member->health == HEALTH_UP);
	family(page, "shardlb_backend_draining", "Whether a command or its agent has drained it.");
	for_each_member(member, page->daemon)
		sample(page, LABELS(MEMBER(member)),
		       member->backend->drain || member->agent->report.drain);
	family(page, "shardlb_backend_share_ratio",
	       "Its share inside each shard, by its agent and slow start; 1 is normal.");
	for_each_member(member, page->daemon) {
		put_series(page, LABELS(MEMBER(member)));
		put_format(page, " %g\n", (double)(state_of(member) >> SHARE_SHIFT) / SHARE_NORMAL);
	}
	family(page, "shardlb_backend_active_flows", "Flows that are open.");
	for_each_member(member, page->daemon)
		sample(page, LABELS(MEMBER(member)), page->readings->census.flows[member->id]);
	family(page, "shardlb_backend_checks_total", "Health checks, by result.");
	for_each_member(member, page->daemon) {
		sample(page, LABELS(MEMBER(member), "result", "success"), member->probe->passes);
		sample(page, LABELS(MEMBER(member), "result", "failure"), member->probe->failures);
	}
	family(page, "shardlb_backend_health_transitions_total", "Changes of its health.");
	for_each_member(member, page->daemon)
		sample(page, LABELS(MEMBER(member)), member->transitions);
}

static bool applies(const struct count_family *count, const struct service *service)
{
	size_t within_replies = count->offset - offsetof(struct counts, replies);

	return within_replies >= sizeof(struct totals) || service_translates(service);
}

static void write_backend_counts(struct writer *page)
{
	for_each_member(member, page->daemon)
		keep_highest(&member->shown,
			     dataplane_backend_counts(page->daemon->dataplane, member->id));
	for_each_count(count) {
		if (!count->of_backend)
			continue;
		family(page, count->of_backend, count->help);
		for_each_member(member, page->daemon)
			if (applies(count, service))
				sample(page, LABELS(MEMBER(member)),
				       *count_in(&member->shown, count));
	}
}

static void write_tenants(struct writer *page)
{
	const struct model *model = daemon_model(page->daemon);
	uint32_t shown = tenants_shown(model);

	single(page, "shardlb_named_tenants", "Tenants that have a name.", model->tenants.count);
	single(page, "shardlb_named_tenants_omitted", "Those over the cap, which have no metrics.",
	       model->tenants.count - shown);
	read_tenants(page->readings, page->daemon);
	for_each_count(count) {
		struct counts *row = page->readings->tenants;

		family(page, count->of_tenant, count->help);
		for_each(service, model->services) {
			for (uint32_t i = 0; i < shown && applies(count, service); i++)
				sample(page,
				       LABELS("service", service->name, "tenant",
					      model->tenants.at[i].name),
				       *count_in(&row[i], count));
			row += shown;
		}
	}
}

bool metrics_write(struct daemon *daemon, struct readings *readings, struct evbuffer *text)
{
	struct writer page = {.daemon = daemon, .readings = readings, .text = text};

	read_census(readings, daemon);
	write_daemon(&page);
	write_data_path(&page);
	write_services(&page);
	write_backend_states(&page);
	write_backend_counts(&page);
	write_tenants(&page);
	return !page.failed;
}
