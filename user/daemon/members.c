/* Makes, configures and frees the members as the model changes. */
#include <netinet/in.h>
#include <time.h>

#include "daemon/daemon.h"

/* First checks start in quick succession, so that a large pool sends no burst. */
enum { CHECKS_PER_MILLISECOND = 4 };

struct member *member_of(const struct daemon *daemon, const struct service *service,
			 const struct backend *backend)
{
	return daemon->members[release_backend_id(daemon->release, service, backend)];
}

static void on_steer(void *context, uint8_t protocol, uint16_t port, bool on)
{
	const struct member *member = context;

	if (on)
		dataplane_steer_port(member->daemon->dataplane, member->id, &member->vip, port);
	else
		dataplane_release_port(member->daemon->dataplane, protocol, port);
}

/* True if its check starts anew. */
static bool member_configure(struct member *member, struct check check, const struct label *vip,
			     uint32_t delay)
{
	/* NAT's forwarding path ends at the backend's own address and port. */
	if (forward_translates(backend_forward(member->service, member->backend))) {
		check.via = VIA_ADDRESS;
		check.port = member->service->check.port ?: member->backend->port ?: check.port;
	} else if (vip) {
		member->vip = *vip;
		member->vip.kind = endpoint_kind(
			label_is_ipv6(vip), check.type == CHECK_UDP ? IPPROTO_UDP : IPPROTO_TCP,
			htons(check.port));
	}
	agent_configure(member->agent, &member->service->agent, delay);
	return probe_configure(member->probe, &check, check.via == VIA_VIP ? vip : NULL, delay);
}

void members_configure(struct daemon *daemon)
{
	uint32_t started = 0;

	for_each(service, daemon_model(daemon)->services) {
		struct check check = service_check(service);
		const struct label *vips[2] = {NULL, NULL};

		for (int ipv6 = 0; ipv6 < 2 && check.via == VIA_VIP; ipv6++)
			vips[ipv6] = service_checked_vip(service, ipv6);
		for_each(backend, service->backends) {
			struct member *member = member_of(daemon, service, backend);

			if (!member)
				continue;
			member->service = service;
			member->backend = backend;
			started += member_configure(member, check,
						    vips[label_is_ipv6(&backend->address.label)],
						    started / CHECKS_PER_MILLISECOND);
		}
	}
	members_update(daemon);
}

/* What the last daemon's agent check had heard, until the agent speaks again. */
static struct agent_report inherited_report(const struct daemon *daemon, uint16_t id,
					    uint32_t state)
{
	struct allowance allowance = dataplane_allowance(daemon->dataplane, id);

	if (!state)
		return AGENT_REPORT_DEFAULT;
	return (struct agent_report){allowance.percent, allowance.max_active,
				     state & BACKEND_AGENT_DOWN, state & BACKEND_AGENT_DRAIN,
				     "down, before the daemon started"};
}

static void member_free(struct member *member)
{
	probe_free(member->probe);
	agent_free(member->agent);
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
	member->probe = probe_new(daemon->base, address, member->health,
				  (struct probe_owner){member_update, on_steer, member});
	member->agent = agent_new(daemon->base, address, inherited_report(daemon, id, state),
				  member_update, member);
	if (!state)
		dataplane_set_active(daemon->dataplane, id, 0);
	if (member->path && member->probe && member->agent)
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
			daemon->members[id]->service = service;
			daemon->members[id]->backend = backend;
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
