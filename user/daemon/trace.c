/* `trace`. Its client asks again and again, each time with its filter and the last answer's ticket.
 */
#include <netinet/in.h>
#include <sodium.h>
#include <time.h>

#include "base/quantity.h"
#include "daemon/commands.h"
#include "dataplane/names.h"

static const char *const fate_names[FATES] = {"forwarded", "dropped", "answered", "returned",
					      "passed"};
static const char *const form_names[] = {NULL,	       "first fragment", "later fragment",
					 "ICMP error", "echo",		 "no ports"};

#define X(id, name, text) [DROP_##id] = (name),
static const char *const drop_names[] = {DROP_REASONS(X)};
#undef X

static int read_verdict(struct call *call, struct trace_filter *filter)
{
	const char *verdict = request_text(call->request, "verdict");
	struct guess guess = {.typed = verdict};

	/* What passes is the host's, and may well be the session that asks. */
	filter->fates = ~(1U << FATE_PASSED);
	if (!verdict)
		return 0;
	for (uint32_t i = 0; i < FATES + DROP_COUNT - 1; i++) {
		const char *name = i < FATES ? fate_names[i] : drop_names[i - FATES + 1];

		guess_consider(&guess, name);
		if (strcasecmp(verdict, name) != 0)
			continue;
		filter->fates = 1U << (i < FATES ? i : FATE_DROPPED);
		filter->reason = i < FATES ? DROP_NONE : i - FATES + 1;
		return 0;
	}
	return refuse(
		call->report,
		"--verdict must be forwarded, dropped, answered, returned, passed or a drop reason, not \"%.80s\"%s",
		verdict, guess.hint);
}

/* False if the service has no such tenant or backend. */
static bool make_wish(const struct call *call, const struct service *service,
		      struct trace_wish *wish, struct report *misses)
{
	const char *tenant = request_text(call->request, "tenant"),
		   *name = request_text(call->request, "backend");
	const struct backend *backend = name ? service_need_backend(service, name, misses) : NULL;
	const struct release *release = call->daemon->release;
	struct identity identity;

	if ((name && !backend) ||
	    (tenant && identify(daemon_model(call->daemon), service, tenant, &identity, misses)))
		return false;
	*wish = (struct trace_wish){tenant ? release_tenant_id(release, service, &identity) + 1 : 0,
				    backend ? release_backend_id(release, service, backend) + 1
					    : 0};
	return true;
}

static int read_filter(struct call *call, struct trace_filter *filter)
{
	const struct model *model = daemon_model(call->daemon);
	const char *name = request_text(call->request, "service") ?: call->name;
	const struct service *only = name ? model_need_service(model, name, call->report) : NULL;
	bool narrow = name || request_option(call->request, "tenant") ||
		      request_option(call->request, "backend");
	uint32_t found = 0;
	REPORT(misses);

	if ((name && !only) || read_verdict(call, filter))
		return -EINVAL;
	if (narrow && filter->fates == 1U << FATE_PASSED)
		return refuse(call->report,
			      "a packet that passes has no service, tenant or backend");
	filter->sample = json_integer_value(request_option(call->request, "one-in"));
	for (uint32_t id = 0; narrow && id < SERVICE_IDS; id++)
		filter->wishes[id].tenant = WISH_NOTHING;
	for_each(service, model->services)
		if (!only || service == only)
			found += make_wish(
				call, service,
				&filter->wishes[release_service_id(call->daemon->release, service)],
				&misses);
	if (found || !narrow)
		return 0;
	return refuse(call->report, "%s",
		      misses.count ? report_first(&misses) : "there is no service");
}

static json_t *describe_flags(uint8_t flags)
{
	static const char letters[] = "FSRPAUEC";
	char text[sizeof(letters)] = "", *at = text;

	for (int bit = 0; letters[bit]; bit++)
		if (flags >> bit & 1)
			*at++ = letters[bit];
	return json_string(text);
}

static json_t *describe_record(const struct call *call, const struct names *names,
			       const struct trace_record *record, int64_t offset)
{
	const struct link *link = network_link(call->daemon->network, record->ifindex);
	const struct service *service = name_service(names, record->owner >> TENANT_BITS);
	uint8_t protocol = endpoint_protocol(&record->destination);
	struct naming tenant, backend;
	char frame[2 * TRACE_BYTES + 1];

	sodium_bin2hex(frame, sizeof(frame), record->frame.bytes,
		       MIN(record->frame.length, TRACE_BYTES));
	return json_pack(
		"{sI so ss ss ss so* ss* si ss ss? ss? ss? ss? si ss}", "microseconds",
		((int64_t)record->time + offset) / 1000, "interface",
		link ? text_json(link->name) : json_null(), "protocol",
		protocol == IPPROTO_TCP	    ? "tcp"
		: protocol == IPPROTO_UDP   ? "udp"
		: record->form == FORM_ECHO ? "icmp"
					    : "ip",
		"source", socket_format(&record->source).text, "destination",
		socket_format(&record->destination).text, "flags",
		record->tcp_flags ? describe_flags(record->tcp_flags) : NULL, "form",
		form_names[record->form % ARRAY_SIZE(form_names)], "length", record->length,
		"verdict", fate_names[record->fate % FATES], "reason",
		drop_names[record->reason % DROP_COUNT], "service", service ? service->name : NULL,
		"tenant",
		name_tenant(names, record->owner, &record->sender, &tenant) ? tenant.name : NULL,
		"backend", name_backend(names, record->backend, &backend) ? backend.name : NULL,
		"frame_length", record->frame.length, "frame", frame);
}

static int64_t nanoseconds_on(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static int read_records(struct call *call, uint32_t index, uint64_t position)
{
	CLEANUP(free) struct trace_record *records = calloc(TRACE_RING, sizeof(*records));
	CLEANUP(free) struct names *names = names_new(call->daemon->release);
	int64_t offset = nanoseconds_on(CLOCK_REALTIME) - nanoseconds_on(CLOCK_MONOTONIC);
	uint64_t missed;

	if (!records || !names)
		return out_of_memory(call->report);

	uint32_t count = tracer_read(call->daemon->dataplane, index, &position, records, &missed);
	json_t *packets = json_array();

	for (uint32_t i = 0; i < count; i++)
		json_array_append_new(packets, describe_record(call, names, &records[i], offset));
	return json_object_update_new(call->result,
				      json_pack("{so sI s{si sI sI}}", "packets", packets, "missed",
						missed, "ticket", "tracer", index, "position",
						position, "number",
						(json_int_t)call->daemon->tickets[index]))
		       ? out_of_memory(call->report)
		       : 0;
}

int serve_trace(struct call *call)
{
	struct daemon *daemon = call->daemon;
	const json_t *ticket = request_option(call->request, "ticket");
	CLEANUP(free) struct trace_filter *filter = calloc(1, sizeof(*filter));
	int index = (int)((uint64_t)integer_at(ticket, "tracer") % TRACERS);
	/* A client that slept, or whose daemon has restarted, may have lost its tracer to another.
	 */
	bool holds =
		daemon->tickets[index] && integer_at(ticket, "number") == daemon->tickets[index];

	if (!filter)
		return out_of_memory(call->report);
	if (read_filter(call, filter))
		return -EINVAL;
	if (!holds) {
		index = tracer_find_idle(daemon->dataplane);
		if (index < 0)
			return refuse(call->report, "%d traces are running, which is the limit",
				      TRACERS);
		daemon->tickets[index] = randombytes_random() | 1;
	}
	if (request_option(call->request, "last"))
		tracer_stop(daemon->dataplane, index);
	else
		tracer_feed(daemon->dataplane, index, filter);
	return read_records(call, index, holds ? integer_at(ticket, "position") : 0);
}
