#include "check/agent.h"

#include <netinet/in.h>

#include "model/payload.h"

/* A try may take the interval, or this many milliseconds if that is more. */
enum { MIN_TIMEOUT = 1000 };

static bool same_report(const struct agent_report *a, const struct agent_report *b)
{
	return a->percent == b->percent && a->max_connections == b->max_connections &&
	       a->down == b->down && a->drain == b->drain && !strcmp(a->reason, b->reason);
}

static bool on_heard(void *context, const char *bytes, size_t size, bool last UNUSED)
{
	struct agent *agent = context;

	for (size_t i = 0; i < size; i++) {
		if (bytes[i] == '\r' || bytes[i] == '\n')
			return true;
		/* Its last words could undo its first, so a line counts whole or not at all. */
		if (agent->length == AGENT_MAX_LINE) {
			agent->line[0] = '\0';
			return true;
		}
		agent->line[agent->length++] = bytes[i];
	}
	return false;
}

static void on_ended(void *context, enum ending ending, const char *finding UNUSED)
{
	struct agent *agent = context;
	CLEANUP(free) char *line = TAKE(agent->line);
	struct agent_report before = agent->report;

	schedule_next(&agent->schedule);
	if (ending == ENDED_WELL)
		agent->report = agent_parse(before, line);
	if (!same_report(&before, &agent->report))
		agent->changed(agent->context);
}

static void on_due(evutil_socket_t fd UNUSED, short what UNUSED, void *data)
{
	struct agent *agent = data;
	struct payload payload;

	agent->length = 0;
	agent->line = calloc(1, AGENT_MAX_LINE + 1);
	if (!agent->line) {
		schedule_next(&agent->schedule);
		return;
	}
	payload_parse(agent->settings.send, &payload);

	struct request request = {
		.address = &agent->address,
		.port = agent->settings.port,
		.protocol = IPPROTO_TCP,
		.timeout = MAX(agent->settings.interval, MIN_TIMEOUT),
		.bytes = payload.bytes,
		.size = payload.size,
		.hear = on_heard,
		.ended = on_ended,
		.context = agent,
	};

	exchange_start(&agent->exchange, &request);
}

struct agent *agent_new(struct event_base *base, const struct label *address,
			struct agent_report initial, void (*changed)(void *context), void *context)
{
	struct agent *agent = malloc(sizeof(*agent));

	if (!agent)
		return NULL;
	*agent = (struct agent){
		.report = initial,
		.address = *address,
		.changed = changed,
		.context = context,
		.schedule.timer = evtimer_new(base, on_due, agent),
	};
	if (agent->schedule.timer && exchange_init(&agent->exchange, base))
		return agent;
	agent_free(agent);
	return NULL;
}

void agent_free(struct agent *agent)
{
	if (!agent)
		return;
	exchange_clear(&agent->exchange);
	if (agent->schedule.timer)
		event_free(agent->schedule.timer);
	free(agent->line);
	free(agent);
}

void agent_configure(struct agent *agent, const struct agent_settings *settings, uint32_t delay)
{
	bool same = agent->settings.port == settings->port &&
		    agent->settings.interval == settings->interval;

	agent->settings = *settings;
	if (!settings->port)
		agent->report = AGENT_REPORT_DEFAULT;
	if (same)
		return;
	exchange_cancel(&agent->exchange);
	free(TAKE(agent->line));
	event_del(agent->schedule.timer);
	if (settings->port)
		schedule_start(&agent->schedule, settings->interval, delay);
}
