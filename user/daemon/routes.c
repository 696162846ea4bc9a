/* Keeps a route for each VIP that this balancer can serve. They stay when the daemon goes. */
#include "io/routes.h"
#include "base/digest.h"
#include "base/log.h"
#include "daemon/node.h"

#define CONSULTED                                                                               \
	"announce: an `ip rule` looks up table %u, so its routes would change this host's own " \
	"routing; choose a table that nothing else uses"

/* Each of a VIP's services adds to its metric, so the balancers that serve most of them win. */
enum { BEST_METRIC = 100 };
static const uint32_t penalties[] = {[FIT_DEGRADED] = 100, [FIT_CUT_OFF] = 200};

struct vip {
	struct announcement route; /* metric 0: it is to have none */
	const struct service *worst;
	enum fitness fitness; /* of that service */
	bool waits;	      /* too little is known, so whatever route it has stays */
};

struct plan {
	LIST(struct vip) vips;
	struct reason obstacle;
	announcement_list present;
};

#define PLAN(name) __attribute__((cleanup(plan_clear))) struct plan name = {0}

static void plan_clear(struct plan *plan)
{
	free(plan->vips.at);
	free(plan->present.at);
}

static int by_address_and_service(const void *a, const void *b)
{
	const struct vip *x = a, *y = b;

	return by_label(a, b) ?: COMPARE(x->worst, y->worst);
}

/* From the entries of one address, which has one for each of its listeners. */
static struct vip vip_judge(const struct vip *first, const struct vip *end)
{
	struct vip vip = *first;
	uint32_t metric = BEST_METRIC;
	bool serves = false;

	for (const struct vip *use = first; use < end; use++) {
		if (use > first && use->worst == use[-1].worst)
			continue;
		metric += penalties[use->fitness];
		serves |= use->fitness != FIT_CUT_OFF;
		vip.waits |= use->fitness == FIT_UNKNOWN;
		if (use->fitness > vip.fitness) {
			vip.worst = use->worst;
			vip.fitness = use->fitness;
		}
	}
	vip.route.metric = serves && !vip.waits ? metric : 0;
	return vip;
}

static int plan_make(const struct daemon *daemon, struct plan *plan)
{
	uint32_t count = 0;

	for_each(service, daemon_model(daemon)->services)
		count += service->listen.count;

	struct vip *uses = plan->vips.at = zeroed(count, sizeof(*uses)), *end = uses;

	if (!uses)
		return -ENOMEM;
	for_each(service, daemon_model(daemon)->services) {
		enum fitness fitness = service_fitness(daemon, service);

		for_each(listen, service->listen)
			*end++ = (struct vip){
				{endpoint_address(&listen->label), 0}, service, fitness, false};
	}
	sort(uses, count, sizeof(*uses), by_address_and_service);
	plan->obstacle = node_obstacle(daemon);
	for (const struct vip *first = uses, *next = uses; first < end; first = next) {
		while (next < end && !by_label(first, next))
			next++;
		uses[plan->vips.count++] = plan->obstacle.text[0] ? *first : vip_judge(first, next);
	}
	return 0;
}

static struct reason vip_reason(const struct plan *plan, const struct vip *vip)
{
	return plan->obstacle.text[0] ? plan->obstacle : fitness_reason(vip->worst, vip->fitness);
}

static uint64_t plan_digest(const struct plan *plan)
{
	struct digest digest;

	digest_begin(&digest, "routes");
	for_each(vip, plan->vips) {
		digest_bytes(&digest, &vip->route, sizeof(vip->route));
		digest_number(&digest, vip->waits);
	}
	return digest_end(&digest);
}

static int add_route(struct mnl_socket *socket, uint32_t table, const struct plan *plan,
		     struct vip *vip, struct report *report)
{
	if (!vip->route.metric || list_search(plan->present, &vip->route, announcement_compare))
		return 0;

	int error = announcement_add(socket, table, &vip->route);
	struct reason reason = vip_reason(plan, vip);

	if (error) {
		/* Its old route is better than none. */
		vip->waits = true;
		return fail(report, error, "cannot add a route for %s with metric %u to table %u",
			    label_text(&vip->route.address), vip->route.metric, table);
	}
	log_line("%s: announced with metric %u%s%s", label_text(&vip->route.address),
		 vip->route.metric, reason.text[0] ? ": " : "", reason.text);
	return 0;
}

static int prune_route(struct mnl_socket *socket, uint32_t table, const struct plan *plan,
		       const struct announcement *route, struct report *report)
{
	const struct vip *vip = list_search(plan->vips, route, by_label);

	if (vip && (vip->waits || (vip->route.metric && vip->route.metric == route->metric)))
		return 0;

	int error = announcement_remove(socket, table, route);

	if (error)
		return fail(report, error, "cannot remove the route for %s from table %u",
			    label_text(&route->address), table);
	if (!vip || !vip->route.metric)
		log_line("%s: withdrawn: %s", label_text(&route->address),
			 vip ? vip_reason(plan, vip).text : "no service listens on it");
	return 0;
}

/* A new metric is added before the old one goes, so the VIP is never without a route. */
static void plan_apply(struct plan *plan, uint32_t table, struct report *report)
{
	CLEANUP(mnl_socket_close) struct mnl_socket *socket = netlink_open(false);
	int error = socket ? announcements_read(socket, table, &plan->present) : -errno;

	if (error) {
		fail(report, error, "cannot read table %u", table);
		return;
	}
	for_each(vip, plan->vips)
		add_route(socket, table, plan, vip, report);
	for_each(route, plan->present)
		prune_route(socket, table, plan, route, report);
}

/* The maps remember the table, for the next daemon and for `detach` without one. */
static void reconcile(struct daemon *daemon, bool always, struct report *report)
{
	uint32_t table = daemon_model(daemon)->announce.table,
		 former = dataplane_announced(daemon->dataplane);
	PLAN(plan);

	if (table && plan_make(daemon, &plan)) {
		report_add(report, NOWHERE, "cannot update the routes: out of memory");
		return;
	}

	uint64_t digest = plan_digest(&plan);

	if (!always && digest == daemon->routes_digest)
		return;
	daemon->routes_digest = digest;
	if (!former)
		dataplane_set_announced(daemon->dataplane, table);
	if (table)
		plan_apply(&plan, table, report);
	if (former != table && announcements_clear(former, report) >= 0)
		dataplane_set_announced(daemon->dataplane, table);
}

static void tend(struct daemon *daemon, bool always)
{
	REPORT(report);

	if (!daemon->placement || daemon->detached)
		return;
	reconcile(daemon, always, &report);

	const char *fault = report.count ? report_first(&report) : "";

	if (fault[0] && strcmp(fault, daemon->routes_fault) != 0)
		log_warning("%s", fault);
	snprintf(daemon->routes_fault, sizeof(daemon->routes_fault), "%s", fault);
}

void routes_update(struct daemon *daemon)
{
	tend(daemon, true);
}

void routes_follow(struct daemon *daemon)
{
	tend(daemon, daemon->routes_fault[0]);
}

/* A table that is in use already is not refused: that would stop a restart, or any change. */
int routes_check(const struct daemon *daemon, const struct model *next, struct report *report)
{
	uint32_t table = next->announce.table;

	if (table && table != dataplane_announced(daemon->dataplane) && table_is_consulted(table))
		return refuse(report, CONSULTED, table);
	return 0;
}

json_t *routes_describe(const struct daemon *daemon, json_t *problems)
{
	uint32_t table = daemon_model(daemon)->announce.table;
	PLAN(plan);

	if (daemon->routes_fault[0])
		json_array_append_new(problems, json_string(daemon->routes_fault));
	if (!table)
		return json_null();

	CLEANUP(mnl_socket_close) struct mnl_socket *socket = netlink_open(false);
	json_t *routes = json_array();

	if (!socket || plan_make(daemon, &plan) || announcements_read(socket, table, &plan.present))
		json_array_append_new(problems, json_sprintf("cannot read table %u", table));
	if (table_is_consulted(table))
		json_array_append_new(problems, json_sprintf(CONSULTED, table));
	for_each(vip, plan.vips) {
		const struct announcement *route = list_search(plan.present, vip, by_label);
		struct reason reason = vip_reason(&plan, vip);

		json_array_append_new(
			routes, json_pack("{ss sb so ss?}", "vip", label_text(&vip->route.address),
					  "announced", !!route, "metric",
					  route ? json_integer(route->metric) : json_null(),
					  "reason", reason.text[0] ? reason.text : NULL));
	}
	return json_pack("{sI so}", "table", (json_int_t)table, "routes", routes);
}
