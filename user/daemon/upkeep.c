/* What the daemon does as time passes: slow starts, flow counts, history and the end of limits. */
#include "base/log.h"
#include "daemon/activity.h"
#include "daemon/commands.h"
#include "daemon/fleet.h"
#include "daemon/node.h"

enum {
	TICK_MICROSECONDS = 100000,
	TICKS_PER_SECOND = 10,
	RETRY_TICKS = 3000,
	FLOWS_PER_TICK = 200000
};

/* The data path counts flows as they open and close, but cannot see them idle out. */
static void recount_flows(struct daemon *daemon)
{
	CLEANUP(free) struct census *census = NULL;

	for (uint32_t id = 0; id < BACKEND_IDS; id++) {
		if (!daemon->members[id] || !member_is_counted(daemon->members[id]))
			continue;
		if (!census) {
			census = malloc(sizeof(*census));
			if (!census)
				return;
			dataplane_census(daemon->dataplane, census);
		}
		dataplane_set_active(daemon->dataplane, id, census->flows[id]);
	}
}

/* The data path has stopped applying it by itself. Those of the file are the operator's. */
static bool is_spent(const struct limit *limit)
{
	return !limit->node && limit_has_ended(limit);
}

static bool has_ended_limits(const struct daemon *daemon)
{
	for_each(service, daemon_model(daemon)->services)
		for_each(limit, service->limits)
			if (is_spent(limit))
				return true;
	return false;
}

static void drop_ended_limits(void *context)
{
	struct daemon *daemon = context;
	json_auto_t *changes = NULL, *result = NULL;
	REPORT(report);

	if (daemon->detached)
		return;
	daemon_begin_change();
	/* Another node may have tidied up already. */
	if (daemon->fleet && fleet_catch_up(daemon, &report)) {
		daemon->tidy_after = daemon->ticks + RETRY_TICKS;
		return;
	}
	for_each(service, daemon_model(daemon)->services) {
		for_each(limit, service->limits) {
			struct target target = {service->name, CHANGED_LIMITS, limit->name};

			if (!is_spent(limit))
				continue;
			changes = changes ?: json_deep_copy(daemon->changes);
			changes_forget(changes, target);
			log_line("%s: the %s on %s has ended", service->name,
				 limit->block ? "block" : "limit", limit->name);
		}
	}
	if (!changes)
		return;
	result = json_object();
	if (daemon_apply(daemon,
			 &(struct proposal){daemon->file, changes, false, true, NULL, FROM_COMMAND},
			 result, &report))
		daemon->tidy_after = daemon->ticks + RETRY_TICKS;
	if (daemon->fleet && daemon->fleet->outrun) {
		daemon->fleet->outrun = false;
		daemon->tidy_after = 0;
		return;
	}
	report_print(&report, "warning: ", stderr);
}

static void on_tick(evutil_socket_t fd UNUSED, short what UNUSED, void *data)
{
	struct daemon *daemon = data;
	/* A larger table takes longer to read, so it is read less often. */
	uint32_t recount_ticks = MAX(TICKS_PER_SECOND, daemon->file->max_flows / FLOWS_PER_TICK);

	if (daemon->detached)
		return;
	members_ramp(daemon);
	routes_follow(daemon);
	history_record(daemon);
	if (++daemon->ticks % recount_ticks == 0) {
		recount_flows(daemon);
		/* It would sweep away the segments of a change in the making. */
		if (!worker_is_busy(daemon->worker))
			dataplane_shed_stores(daemon->dataplane);
	}
	if (daemon->ticks % TICKS_PER_SECOND == 0)
		fleet_tell(daemon);
	/* No event tells of a change to the sysctl. */
	if (daemon->ticks % TICKS_PER_SECOND == 0 && ports_update(daemon))
		members_update(daemon);
	if (daemon->ticks % TICKS_PER_SECOND == 0 && daemon->ticks >= daemon->tidy_after &&
	    has_ended_limits(daemon))
		worker_submit(daemon->worker, &daemon->tidying);
}

int upkeep_start(struct daemon *daemon, struct report *report)
{
	daemon->tidying = (struct job){.run = drop_ended_limits, .context = daemon};
	history_record(daemon);
	daemon->upkeep = event_new(daemon->base, -1, EV_PERSIST, on_tick, daemon);
	if (!daemon->upkeep || event_add(daemon->upkeep, &(struct timeval){0, TICK_MICROSECONDS}))
		return out_of_memory(report);
	return 0;
}
