/*
 * Gives services, backends and named tenants the small ids that flows and counters hold. An id
 * whose holder has gone is retired, and becomes free only once nothing refers to it any more, so
 * an old flow can never lead to a stranger.
 */
#include "base/digest.h"
#include "dataplane/internal.h"

/* Freeing ids means reading the whole flow table, so it waits until it is worth it. */
enum { RETIRED_BATCH = 256 };

struct roster {
	__u64 *holders;
	uint32_t size;
	const char *what;
};

struct holder {
	uint64_t identity;
	uint32_t id;
};

enum { ROSTERS = 3 };

static struct roster roster_of(const struct dataplane *dataplane, int index)
{
	struct rosters *rosters = dataplane->rosters;

	return (struct roster[ROSTERS]){{rosters->services, SERVICE_IDS, "services"},
					{rosters->backends, BACKEND_IDS, "backends"},
					{rosters->tenants, TENANT_IDS, "tenants"}}[index];
}

static const struct enrolment *enrolment_of(const struct release *release, int index)
{
	return (const struct enrolment *[ROSTERS]){&release->services, &release->backends,
						   &release->tenants}[index];
}

static uint64_t identity_of(uint64_t owner, const void *detail, size_t size)
{
	struct digest digest;

	digest_begin(&digest, "identity");
	digest_number(&digest, owner);
	digest_bytes(&digest, detail, size);
	return digest_end(&digest) | 2; /* never ID_FREE or ID_RETIRED */
}

uint64_t name_digest(const char *name)
{
	return identity_of(0, name, strlen(name));
}

static bool is_among(uint64_t wanted, const uint64_t *digests, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		if (digests[i] == wanted)
			return true;
	return false;
}

/* A service continues the live one of its name, or else one that left it a listen address. */
static uint64_t find_lineage(const struct release *release, const uint64_t *names, uint32_t index)
{
	const struct model *model = release->placement->model;
	struct root *live = live_root(release->dataplane);

	for (uint32_t id = 1; id < SERVICE_IDS; id++)
		if (live->services[id].name == names[index])
			return live->services[id].lineage;
	for_each(listen, model->services.at[index].listen) {
		const struct listener_entry *listener =
			listener_slot(release->dataplane->state, live, &listen->label);
		const struct service_entry *old = &live->services[listener ? listener->service : 0];

		if (old->name && !is_among(old->name, names, model->services.count) &&
		    !is_among(old->lineage, release->lineages, index))
			return old->lineage;
	}
	return identity_of(names[index], &live->generation, sizeof(live->generation));
}

static int find_lineages(struct release *release)
{
	const struct model *model = release->placement->model;
	uint64_t names[MAX_SERVICES];

	release->lineages = zeroed(model->services.count, sizeof(uint64_t));
	if (!release->lineages)
		return -ENOMEM;
	for (uint32_t i = 0; i < model->services.count; i++)
		names[i] = name_digest(model->services.at[i].name);
	for (uint32_t i = 0; i < model->services.count; i++)
		release->lineages[i] = find_lineage(release, names, i);
	return 0;
}

static int enrolment_open(struct enrolment *enrolment, uint32_t count)
{
	enrolment->identities = zeroed(count, sizeof(uint64_t));
	enrolment->ids = zeroed(count, sizeof(uint32_t));
	return enrolment->identities && enrolment->ids ? 0 : -ENOMEM;
}

void enrolment_free(struct enrolment *enrolment)
{
	free(enrolment->identities);
	free(enrolment->ids);
}

static int list_identities(struct release *release)
{
	const struct model *model = release->placement->model;
	struct enrolment *services = &release->services, *backends = &release->backends;

	release->first_backend = zeroed(model->services.count, sizeof(uint32_t));
	release->first_limit = zeroed(model->services.count, sizeof(uint32_t));
	if (!release->first_backend || !release->first_limit ||
	    enrolment_open(services, model->services.count) ||
	    enrolment_open(backends, MAX_BACKENDS) ||
	    enrolment_open(&release->tenants, model->tenants.count + MAX_LIMITS))
		return -ENOMEM;
	for_each(service, model->services) {
		release->first_backend[services->count] = backends->count;
		/* Other slots make other rows, whose counters start anew. */
		services->identities[services->count++] =
			identity_of(release->lineages[service - model->services.at],
				    &service->identify.slots, sizeof(uint32_t));
		for_each(backend, service->backends) {
			struct label socket = backend_socket(backend);

			backends->identities[backends->count++] =
				backend->vacant
					? ID_FREE
					: identity_of(
						  release->lineages[service - model->services.at],
						  &socket, sizeof(socket));
		}
	}
	for_each(tenant, model->tenants)
		release->tenants.identities[release->tenants.count++] = name_digest(tenant->name);
	for_each(service, model->services) {
		release->first_limit[service - model->services.at] = release->tenants.count;
		for_each(limit, service->limits)
			release->tenants.identities[release->tenants.count++] =
				limit->label.kind
					? identity_of(
						  release->lineages[service - model->services.at],
						  &limit->label, sizeof(struct label))
					: ID_FREE;
	}
	return 0;
}

static int by_identity(const void *a, const void *b)
{
	return COMPARE(((const struct holder *)a)->identity, ((const struct holder *)b)->identity);
}

/* Newcomers get the lowest free ids, which keeps tables dense. The roster does not change. */
static int enrol(struct roster roster, struct enrolment *enrolment)
{
	CLEANUP(free) struct holder *known = zeroed(roster.size, sizeof(*known));
	uint32_t count = 0, next = 1;

	if (!known)
		return -ENOMEM;
	for (uint32_t id = 1; id < roster.size; id++)
		if (roster.holders[id] > ID_RETIRED)
			known[count++] = (struct holder){roster.holders[id], id};
	sort(known, count, sizeof(*known), by_identity);
	for (uint32_t i = 0; i < enrolment->count; i++) {
		struct holder wanted = {enrolment->identities[i], 0};
		const struct holder *found =
			search(&wanted, known, count, sizeof(*known), by_identity);

		if (wanted.identity == ID_FREE)
			continue;
		while (!found && next < roster.size && roster.holders[next] != ID_FREE)
			next++;
		if (!found && next == roster.size)
			return -ENOSPC;
		enrolment->ids[i] = found ? found->id : next++;
		enrolment->highest = MAX(enrolment->highest, enrolment->ids[i]);
	}
	return 0;
}

static bool is_crowded(struct roster roster, uint32_t wanted)
{
	uint32_t retired = 0, unused = 0;

	for (uint32_t id = 1; id < roster.size; id++) {
		retired += roster.holders[id] == ID_RETIRED;
		unused += roster.holders[id] == ID_FREE;
	}
	return retired >= RETIRED_BATCH || (retired && unused < wanted);
}

static void free_retired(struct dataplane *dataplane)
{
	flows_forget_retired(dataplane);
	counters_forget_retired(dataplane);
	for (int index = 0; index < ROSTERS; index++) {
		struct roster roster = roster_of(dataplane, index);

		for (uint32_t id = 1; id < roster.size; id++)
			if (roster.holders[id] == ID_RETIRED)
				roster.holders[id] = ID_FREE;
	}
}

int rosters_enrol(struct release *release, struct report *report)
{
	if (find_lineages(release) || list_identities(release))
		return out_of_memory(report);
	for (int index = 0; index < ROSTERS; index++) {
		struct roster roster = roster_of(release->dataplane, index);
		struct enrolment *enrolment = (struct enrolment *)enrolment_of(release, index);

		if (is_crowded(roster, enrolment->count))
			free_retired(release->dataplane);

		int error = enrol(roster, enrolment);

		if (error == -ENOSPC)
			return refuse(report,
				      "this replaces too many %s at once; do it in two steps",
				      roster.what);
		if (error)
			return out_of_memory(report);
	}
	/* A daemon that died before its claim may have left another backend's entry there. */
	for (uint32_t i = 0; i < release->backends.count; i++)
		if (release->dataplane->rosters->backends[release->backends.ids[i]] == ID_FREE)
			release->dataplane->state->backends[release->backends.ids[i]] =
				(struct backend_entry){0};
	return 0;
}

void rosters_claim(const struct release *release)
{
	for (int index = 0; index < ROSTERS; index++) {
		const struct enrolment *enrolment = enrolment_of(release, index);

		for (uint32_t i = 0; i < enrolment->count; i++)
			roster_of(release->dataplane, index).holders[enrolment->ids[i]] =
				enrolment->identities[i];
	}
}

void rosters_retire(const struct release *release)
{
	for (int index = 0; index < ROSTERS; index++) {
		const struct enrolment *enrolment = enrolment_of(release, index);
		struct roster roster = roster_of(release->dataplane, index);
		uint8_t held[TENANT_IDS / NBBY] = {0};

		for (uint32_t i = 0; i < enrolment->count; i++)
			setbit(held, enrolment->ids[i]);
		for (uint32_t id = 1; id < roster.size; id++) {
			if (roster.holders[id] == ID_FREE || isset(held, id))
				continue;
			if (enrolment == &release->backends)
				dataplane_set_state(release->dataplane, id, 0);
			roster.holders[id] = ID_RETIRED;
		}
	}
}
