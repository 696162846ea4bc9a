/* Judges whether this balancer can serve, for the routes and for `ready` alike. */
#include "base/clock.h"
#include "daemon/node.h"

/*
 * Until each backend has had its first try, the few that are up would get flows that other
 * balancers send elsewhere. That holds a service back only once, not for each backend added later.
 */
static bool has_settled(const struct daemon *daemon, const struct service *service)
{
	bool settled = false, waits = false;

	for_each(backend, service->by_name) {
		const struct member *member = member_of(daemon, service, *backend);

		settled |= member->settled;
		waits |= member->health == HEALTH_UNKNOWN && !member->probe->verdict.streak;
	}
	if (waits && !settled)
		return false;
	for_each(backend, service->by_name)
		member_of(daemon, service, *backend)->settled = true;
	return true;
}

/*
 * After an outage, the first backends to come up would get flows that belong to the others. So a
 * cell is well again once none is down, or once each has had the time for another try.
 */
static enum fitness cell_fitness(const struct daemon *daemon, const struct service *service,
				 const struct cell *cell)
{
	/* Backups follow their cell's primaries. */
	const struct backend *first = &service->backends.at[cell->primaries.first];
	uint64_t now = now_milliseconds(),
		 round = (uint64_t)service->check.interval + service->check.timeout;
	bool usable = false, has[HEALTH_DOWN + 1] = {0};

	for (uint32_t i = 0; i < cell->primaries.count + cell->backups.count; i++) {
		const struct member *member = member_of(daemon, service, first + i);

		if (!member)
			continue;
		has[member->health] = true;
		if (!(dataplane_state(daemon->dataplane, member->id) & BACKEND_USABLE))
			continue;
		if (!member->recovered || now - member->recovered >= round)
			return FIT_WELL;
		usable = true;
	}
	if (usable)
		return has[HEALTH_DOWN] ? FIT_DEGRADED : FIT_WELL;
	return has[HEALTH_UNKNOWN] ? FIT_UNKNOWN : FIT_DEGRADED;
}

enum fitness service_fitness(const struct daemon *daemon, const struct service *service)
{
	enum fitness fitness = FIT_WELL;
	bool reaches = false, resolves = false;

	if (!has_settled(daemon, service))
		return FIT_UNKNOWN;
	for_each(backend, service->by_name) {
		reaches |= member_of(daemon, service, *backend)->reachable;
		resolves |= member_of(daemon, service, *backend)->resolving;
	}
	if (!reaches)
		return resolves ? FIT_UNKNOWN : FIT_CUT_OFF;
	for_each(cell, service->cells) {
		enum fitness own =
			cell->primaries.count ? cell_fitness(daemon, service, cell) : FIT_WELL;

		fitness = MAX(fitness, own);
	}
	return fitness;
}

struct reason fitness_reason(const struct service *service, enum fitness fitness)
{
	static const char *const texts[] = {
		[FIT_UNKNOWN] = "the health of its backends is not known yet",
		[FIT_DEGRADED] = "a cell has no usable backend, or is still recovering",
		[FIT_CUT_OFF] = "there is no path to any backend",
	};
	struct reason reason = {0};

	if (fitness != FIT_WELL)
		snprintf(reason.text, sizeof(reason.text), "%s: %s", service->name, texts[fitness]);
	return reason;
}

/* An interface that is gone brings no traffic, but one without the program would lose it. */
static const char *bare_interface(const struct daemon *daemon)
{
	const char *gone = NULL;
	bool attached = false;

	for (uint32_t i = 0; i < daemon->attachment_count; i++) {
		const struct attachment *attachment = &daemon->attachments[i];

		if (attachment->ifindex)
			attached = true;
		else if (if_nametoindex(attachment->name))
			return attachment->name;
		else
			gone = attachment->name;
	}
	return attached ? NULL : gone;
}

struct reason node_obstacle(const struct daemon *daemon)
{
	const char *bare = bare_interface(daemon);
	struct reason reason = {0};

	if (fleet_objection(daemon) || daemon->drained)
		snprintf(reason.text, sizeof(reason.text), "%s",
			 fleet_objection(daemon) ?: "this balancer is drained");
	else if (bare)
		snprintf(reason.text, sizeof(reason.text), "the program is not on %s", bare);
	return reason;
}

struct reason node_unready(struct daemon *daemon, const struct service *only, bool well)
{
	/* The first service of each fitness. */
	const struct service *found[FIT_CUT_OFF + 1] = {0};
	struct reason obstacle = node_obstacle(daemon);

	if (obstacle.text[0])
		return obstacle;
	if (!daemon_model(daemon)->services.count)
		return (struct reason){"there is no service"};
	for_each(service, daemon_model(daemon)->services) {
		if (only && service != only)
			continue;

		enum fitness fitness = service_fitness(daemon, service);

		found[fitness] = found[fitness] ?: service;
	}

	bool serves = found[FIT_WELL] || found[FIT_DEGRADED];

	/* A start waits for all services. One that is added later does not take the others out. */
	daemon->settled |= !only && !found[FIT_UNKNOWN];
	if (found[FIT_UNKNOWN] && (!daemon->settled || !serves))
		return fitness_reason(found[FIT_UNKNOWN], FIT_UNKNOWN);
	if (found[FIT_CUT_OFF] && (well || !serves))
		return fitness_reason(found[FIT_CUT_OFF], FIT_CUT_OFF);
	return fitness_reason(found[FIT_DEGRADED],
			      found[FIT_DEGRADED] && well ? FIT_DEGRADED : FIT_WELL);
}
