/* Joins each backend's check, agent, path and drain into the one word that the data path reads. */
#include "base/clock.h"
#include "base/log.h"
#include "daemon/daemon.h"

const char *member_reason(const struct member *member)
{
	return member->fault[0] ? member->fault : member->probe->reason;
}

/* Returns the health that it had before. */
static enum health member_judge(struct member *member)
{
	struct delivery delivery;
	enum reachability reach =
		delivery_find(member, &delivery, member->fault, sizeof(member->fault));
	enum health before = member->health;
	enum health told = member->agent->report.down ? HEALTH_DOWN : member->probe->verdict.health;

	/* While a new hop is being resolved, flows are best served by the old one. */
	if (delivery.ifindex || reach == REACH_BROKEN)
		dataplane_set_delivery(member->daemon->dataplane, member->id, &delivery);
	dataplane_set_allowance(member->daemon->dataplane, member->id,
				(struct allowance){member->backend->max_connections_per_second,
						   member->agent->report.max_connections,
						   member->agent->report.percent});
	if (reach == REACH_PENDING &&
	    dataplane_state(member->daemon->dataplane, member->id) & BACKEND_USABLE)
		reach = REACH_READY;
	member->reachable = reach == REACH_READY;
	member->resolving = reach == REACH_PENDING;
	if (member->reachable)
		member->fault[0] = '\0';
	if (member->reachable && member->agent->report.down)
		snprintf(member->fault, sizeof(member->fault), "its agent says %s",
			 member->agent->report.reason);
	member->health = reach == REACH_READY				 ? told
			 : reach == REACH_PENDING && told != HEALTH_DOWN ? HEALTH_UNKNOWN
									 : HEALTH_DOWN;
	return before;
}

static void note_health(struct member *member, enum health before)
{
	if (member->health == before)
		return;
	log_line("%s: %s went from %s to %s: %s", member->service->name, member->backend->name,
		 health_names[before], health_names[member->health], member_reason(member));
	member->since = time(NULL);
	if (before == HEALTH_DOWN && member->health == HEALTH_UP)
		member->recovered = now_milliseconds();
	member->transitions++;
}

/* It ramps up from the moment that the backend becomes usable, and is never 0 for that alone. */
static uint32_t member_share(struct member *member, bool usable)
{
	uint64_t share = member->agent->report.percent * SHARE_NORMAL / 100,
		 span = member->service->slow_start;

	if (usable && span &&
	    !(dataplane_state(member->daemon->dataplane, member->id) & BACKEND_USABLE))
		member->ramp_start = now_milliseconds();
	if (!member->ramp_start)
		return share;

	uint64_t elapsed = now_milliseconds() - member->ramp_start;

	if (!usable || elapsed >= span) {
		member->ramp_start = 0;
		return share;
	}
	member->daemon->ramping = true;
	return howmany(share * MAX(elapsed, 1), span);
}

static uint32_t member_state(struct member *member, bool cell_fails)
{
	const struct agent_report *agent = &member->agent->report;
	enum health checked = member->probe->verdict.health;
	bool trusted = cell_fails && member->reachable && checked == HEALTH_DOWN && !agent->down;
	bool open = !member->backend->drain && !agent->drain,
	     usable = open && member->health == HEALTH_UP;
	bool watched = member->backend->max_connections_per_second || member_is_counted(member);
	uint32_t share = member_share(member, usable),
		 state = BACKEND_KEEPS_TCP | share << SHARE_SHIFT;

	state |= member->health != HEALTH_DOWN || trusted ? BACKEND_KEEPS_UDP : 0;
	state |= usable ? BACKEND_USABLE : 0;
	state |= trusted && open ? BACKEND_LAST_RESORT : 0;
	state |= watched ? BACKEND_WATCHED : 0;
	state |= watched || share != SHARE_NORMAL ? BACKEND_STEERED : 0;
	state |= checked == HEALTH_UP ? BACKEND_CHECK_UP : 0;
	state |= checked == HEALTH_DOWN ? BACKEND_CHECK_DOWN : 0;
	state |= agent->down ? BACKEND_AGENT_DOWN : 0;
	return state | (agent->drain ? BACKEND_AGENT_DRAIN : 0);
}

static void member_publish(struct member *member, bool cell_fails)
{
	member->cell_fails = cell_fails;
	dataplane_set_state(member->daemon->dataplane, member->id,
			    member_state(member, cell_fails));
}

static bool passes(const struct member *member)
{
	return member && member->reachable && member->probe->verdict.health == HEALTH_UP;
}

/* When no backend of a cell passes, the check is the likelier fault. */
static void cell_publish(struct daemon *daemon, const struct service *service,
			 const struct cell *cell, struct member *only)
{
	/* Backups follow their cell's primaries. */
	const struct backend *first =
		&service->backends
			 .at[cell->primaries.count ? cell->primaries.first : cell->backups.first];
	const struct backend *end = first + cell->primaries.count + cell->backups.count;
	bool fails = true;

	for (const struct backend *backend = first; backend < end && fails; backend++)
		fails = !passes(member_of(daemon, service, backend));
	if (only && only->cell_fails == fails) {
		member_publish(only, fails);
		return;
	}
	for (const struct backend *backend = first; backend < end; backend++)
		if (!backend->vacant)
			member_publish(member_of(daemon, service, backend), fails);
}

/* The data path hears of it before the log does. */
void member_update(void *context)
{
	struct member *member = context;
	enum health before = member_judge(member);

	cell_publish(member->daemon, member->service,
		     list_find(member->service->cells, member->backend->cell), member);
	note_health(member, before);
}

void members_update(struct daemon *daemon)
{
	for_each(service, daemon_model(daemon)->services) {
		for_each(backend, service->backends) {
			struct member *member = member_of(daemon, service, backend);

			if (member)
				note_health(member, member_judge(member));
		}
		for_each(cell, service->cells)
			cell_publish(daemon, service, cell, NULL);
	}
}

void members_ramp(struct daemon *daemon)
{
	if (!daemon->ramping)
		return;
	daemon->ramping = false;
	for (uint32_t id = 0; id < BACKEND_IDS; id++)
		if (daemon->members[id] && daemon->members[id]->ramp_start)
			member_publish(daemon->members[id], daemon->members[id]->cell_fails);
}
