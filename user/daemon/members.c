/* Joins each backend's check, path and drain into the one word that the data path reads. */
#include <time.h>

#include "daemon/daemon.h"
#include "util/log.h"

/* First checks start in quick succession, so that a large pool sends no burst. */
enum { CHECKS_PER_MILLISECOND = 4 };

struct member *member_of(const struct daemon *daemon, const struct service *service,
			 const struct backend *backend)
{
	return daemon->members[release_backend_id(daemon->release, service, backend)];
}

static void member_judge(struct member *member)
{
	struct delivery delivery;
	enum reachability reach =
		delivery_find(member, &delivery, member->path_fault, sizeof(member->path_fault));
	enum health checked = member->probe->verdict.health, health = HEALTH_DOWN;

	/* While a new hop is being resolved, tracked flows are best served by the old one. */
	if (delivery.ifindex || reach == REACH_BROKEN)
		dataplane_set_delivery(member->daemon->dataplane, member->id, &delivery);
	member->reachable = reach == REACH_READY;
	if (reach == REACH_READY)
		health = checked;
	else if (reach == REACH_PENDING && checked != HEALTH_DOWN)
		health = HEALTH_UNKNOWN;
	if (health == member->health)
		return;
	log_line("%s: %s went from %s to %s: %s", member->service->name, member->backend->name,
		 health_names[member->health], health_names[health], member_reason(member));
	member->health = health;
	member->since = time(NULL);
}

static uint32_t member_state(const struct member *member, bool cell_fails)
{
	enum health checked = member->probe->verdict.health;
	bool trusted = cell_fails && member->reachable && checked == HEALTH_DOWN;
	uint32_t state = BACKEND_KEEPS_TCP;

	if (member->health != HEALTH_DOWN || trusted)
		state |= BACKEND_KEEPS_UDP;
	if (member->health == HEALTH_UP && !member->backend->drain)
		state |= BACKEND_USABLE;
	if (trusted && !member->backend->drain)
		state |= BACKEND_LAST_RESORT;
	if (checked != HEALTH_UNKNOWN)
		state |= checked == HEALTH_UP ? BACKEND_CHECK_UP : BACKEND_CHECK_DOWN;
	return state;
}

/* When no backend of a cell passes, the check is the likelier fault. */
static void cell_publish(struct daemon *daemon, const struct service *service,
			 const struct cell *cell)
{
	/* Backups follow their cell's primaries. */
	const struct backend *first =
		&service->backends
			 .at[cell->primaries.count ? cell->primaries.first : cell->backups.first];
	const struct backend *end = first + cell->primaries.count + cell->backups.count;
	bool fails = true;

	for (const struct backend *backend = first; backend < end && fails; backend++)
		fails = backend->vacant || member_of(daemon, service, backend)->health != HEALTH_UP;
	for (const struct backend *backend = first; backend < end; backend++) {
		const struct member *member = member_of(daemon, service, backend);

		if (member)
			dataplane_set_state(daemon->dataplane, member->id,
					    member_state(member, fails));
	}
}

static void on_verdict(void *context)
{
	struct member *member = context;

	member_judge(member);
	cell_publish(member->daemon, member->service,
		     list_find(member->service->cells, member->backend->cell));
}

void members_update(struct daemon *daemon)
{
	for_each(service, daemon_model(daemon)->services) {
		for_each(backend, service->backends)
			if (!backend->vacant)
				member_judge(member_of(daemon, service, backend));
		for_each(cell, service->cells)
			cell_publish(daemon, service, cell);
	}
}

void members_configure(struct daemon *daemon)
{
	uint32_t started = 0;

	for_each(service, daemon_model(daemon)->services) {
		struct check check = service_check(service);

		for_each(backend, service->backends) {
			struct member *member = member_of(daemon, service, backend);

			if (!member)
				continue;
			member->service = service;
			member->backend = backend;
			started += probe_configure(member->probe, &check,
						   started / CHECKS_PER_MILLISECOND);
		}
	}
	members_update(daemon);
}

static void member_free(struct member *member)
{
	probe_free(member->probe);
	network_release(member->daemon->network, member->path);
	free(member);
}

static struct member *member_new(struct daemon *daemon, uint16_t id, const struct label *address)
{
	struct member *member = calloc(1, sizeof(*member));
	uint32_t state = dataplane_state(daemon->dataplane, id);

	if (!member)
		return NULL;
	member->daemon = daemon;
	member->id = id;
	member->since = time(NULL);
	member->health = state & BACKEND_CHECK_UP     ? HEALTH_UP
			 : state & BACKEND_CHECK_DOWN ? HEALTH_DOWN
						      : HEALTH_UNKNOWN;
	member->path = network_hold(daemon->network, address);
	member->probe = probe_new(daemon->base, address, member->health, on_verdict, member);
	if (member->path && member->probe)
		return member;
	member_free(member);
	return NULL;
}

int members_create(struct daemon *daemon, const struct model *model, const struct release *release,
		   struct report *report)
{
	for_each(service, model->services) {
		for_each(backend, service->backends) {
			uint16_t id = release_backend_id(release, service, backend);

			if (!id || daemon->members[id])
				continue;
			daemon->members[id] = member_new(daemon, id, &backend->address.label);
			if (!daemon->members[id])
				return out_of_memory(report);
		}
	}
	return 0;
}

void members_prune(struct daemon *daemon)
{
	uint8_t kept[BACKEND_IDS / NBBY] = {0};

	if (daemon->placement)
		for_each(service, daemon_model(daemon)->services)
			for_each(backend, service->backends)
				setbit(kept, release_backend_id(daemon->release, service, backend));
	for (uint32_t id = 0; id < BACKEND_IDS; id++)
		if (daemon->members[id] && isclr(kept, id))
			member_free(TAKE(daemon->members[id]));
}
