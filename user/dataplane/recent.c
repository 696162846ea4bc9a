/*
 * Finds who has sent what since the last look. Only those in some CPU's tally can have sent
 * anything lately, so this reads the tallies, and not every row of every service.
 */
#include "dataplane/internal.h"
#include "dataplane/names.h"

/* A row's totals at the last look. */
struct mark {
	struct totals totals;
	uint64_t holder;   /* its service's and its tenant's identity; ids are used again */
	uint32_t position; /* among the readings, if the one there is its own */
};

/* Backends go as the tenants of service 0. Rows that stay empty take no memory. */
struct recent {
	LIST(struct mark) services[SERVICE_IDS];
};

struct reading {
	uint32_t owner;
	struct totals totals;
	struct label sender;
	double load;
};

struct look {
	const struct release *release;
	struct dataplane *dataplane;
	LIST(struct reading) readings;
	uint32_t room;
	int error;
};

void recent_free(struct recent *recent)
{
	for (uint32_t id = 0; recent && id < SERVICE_IDS; id++)
		free(recent->services[id].at);
	free(recent);
}

static const struct totals *rows_of(const struct dataplane *dataplane, uint32_t service,
				    uint32_t *count)
{
	struct extent extent = live_root(dataplane)->services[service].totals;

	*count = service ? extent.pages * PAGE_TOTALS : BACKEND_IDS;
	return !service ? dataplane->state->backend_totals
	       : *count ? extent_memory(dataplane, extent)
			: NULL;
}

static uint32_t row_of(const struct dataplane *dataplane, uint32_t owner)
{
	return tenant_totals_index(live_root(dataplane)->services[owner >> TENANT_BITS].slots,
				   owner & TENANT_MASK);
}

static uint64_t holder_of(const struct dataplane *dataplane, uint32_t owner)
{
	const struct rosters *rosters = dataplane->rosters;

	if (!(owner >> TENANT_BITS))
		return rosters->backends[owner % BACKEND_IDS];
	return rosters->services[owner >> TENANT_BITS] +
	       (owner & TENANT_NAMED ? rosters->tenants[owner % TENANT_IDS] : 0);
}

static int size_marks(struct dataplane *dataplane, uint32_t service)
{
	typeof(dataplane->recent->services[0]) *marks = &dataplane->recent->services[service];
	uint32_t count;

	rows_of(dataplane, service, &count);
	if (count && count <= marks->count)
		return 0;

	struct mark *grown = count ? calloc(count, sizeof(*grown)) : NULL;

	if (count && !grown)
		return -ENOMEM;
	for (uint32_t row = 0; row < MIN(count, marks->count); row++)
		if (marks->at[row].holder)
			grown[row] = marks->at[row];
	free(marks->at);
	marks->at = grown;
	marks->count = count;
	return 0;
}

/* What was counted before this daemon is no news. */
static void mark_all(struct dataplane *dataplane, uint32_t service)
{
	uint32_t count,
		slots = service ? live_root(dataplane)->services[service].slots : UINT32_MAX;
	const struct totals *rows = rows_of(dataplane, service, &count);

	for (uint32_t row = 0; row < count; row++) {
		uint32_t owner =
			tenant_owner(service, row < slots ? row : TENANT_NAMED + row - slots);

		if (rows[row].packets)
			dataplane->recent->services[service].at[row] =
				(struct mark){rows[row], holder_of(dataplane, owner), 0};
	}
}

static struct mark *mark_of(const struct dataplane *dataplane, uint32_t owner)
{
	return &dataplane->recent->services[owner >> TENANT_BITS].at[row_of(dataplane, owner)];
}

/* It starts from the owner's shared totals. NULL if the owner has gone. */
static struct reading *reading_of(struct look *look, uint32_t owner)
{
	uint32_t count, row = row_of(look->dataplane, owner);
	const struct totals *rows = rows_of(look->dataplane, owner >> TENANT_BITS, &count);

	if (row >= count)
		return NULL;

	struct mark *mark = mark_of(look->dataplane, owner);

	if (mark->position < look->readings.count &&
	    look->readings.at[mark->position].owner == owner)
		return &look->readings.at[mark->position];
	if (look->readings.count == look->room) {
		struct reading *grown =
			reallocarray(look->readings.at, 2 * look->room + 64, sizeof(*grown));

		look->error = grown ? look->error : -ENOMEM;
		if (!grown)
			return NULL;
		look->readings.at = grown;
		look->room = 2 * look->room + 64;
	}

	struct witness witness = look->dataplane->state->witnesses[owner_tally_index(owner)];
	struct reading *reading = &look->readings.at[mark->position = look->readings.count++];

	*reading = (struct reading){.owner = owner, .totals = rows[row]};
	if (witness.owner == owner)
		reading->sender = witness.sender;
	return reading;
}

static void read_tallies(struct look *look, const struct tally *tallies, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		struct tally tally = tallies[i];
		struct reading *reading = tally.owner ? reading_of(look, tally.owner) : NULL;

		if (reading)
			add_tally(&reading->totals, tally, tally.owner);
	}
}

static void read_pending(struct look *look, struct pending last, uint32_t owner)
{
	struct reading *reading = last.owner && owner ? reading_of(look, owner) : NULL;

	if (!reading)
		return;
	add_pending(&reading->totals, last);
	if (!reading->sender.kind)
		reading->sender = last.sender;
}

/* A count that is on its way from a tally to the totals can make a sum look smaller. */
static __u64 gain(__u64 now, __u64 *then)
{
	__u64 gained = now - MIN(now, *then);

	*then += gained;
	return gained;
}

static void subtract_mark(struct look *look, struct reading *reading, bool advance)
{
	struct mark *mark = mark_of(look->dataplane, reading->owner);
	uint64_t holder = holder_of(look->dataplane, reading->owner);
	struct totals then = mark->holder == holder ? mark->totals : (struct totals){0};
	struct totals now = reading->totals;

	reading->totals =
		(struct totals){gain(now.packets, &then.packets), gain(now.bytes, &then.bytes),
				gain(now.flows, &then.flows), gain(now.dropped, &then.dropped)};
	if (advance)
		*mark = (struct mark){then, holder, 0};
}

static int by_load(const void *a, const void *b)
{
	return COMPARE(((const struct reading *)b)->load, ((const struct reading *)a)->load);
}

/* Leaves those that have sent something, the heaviest first. */
static void rank_readings(struct look *look, bool advance)
{
	struct totals sums[2] = {0};
	uint32_t kept = 0;

	for_each(reading, look->readings) {
		subtract_mark(look, reading, advance);
		totals_add(&sums[reading->owner < BACKEND_IDS], &reading->totals);
		if (reading->totals.packets)
			look->readings.at[kept++] = *reading;
	}
	look->readings.count = kept;
	for_each(reading, look->readings)
		reading->load = totals_load(&reading->totals, &sums[reading->owner < BACKEND_IDS]);
	list_sort(look->readings, by_load);
}

static void add_usage(struct look *look, struct usages *usages, usage_list *list,
		      struct usage usage)
{
	usage.service = arena_text(&usages->arena, usage.service);
	usage.name = arena_text(&usages->arena, usage.name);
	if (usage.service && usage.name)
		list->at[list->count++] = usage;
	else
		look->error = -ENOMEM;
}

static int name_readings(struct look *look, struct usages *usages)
{
	CLEANUP(free) struct names *names = names_new(look->release);
	size_t room = MIN(look->readings.count, MAX_USAGES);

	usages->tenants.at = arena_array(&usages->arena, room, sizeof(struct usage));
	usages->backends.at = arena_array(&usages->arena, room, sizeof(struct usage));
	if (!names || !usages->tenants.at || !usages->backends.at)
		return -ENOMEM;
	for_each(reading, look->readings) {
		usage_list *list =
			reading->owner < BACKEND_IDS ? &usages->backends : &usages->tenants;
		struct naming naming;

		if (list->count < room &&
		    (list == &usages->backends
			     ? name_backend(names, reading->owner, &naming)
			     : name_tenant(names, reading->owner, &reading->sender, &naming)))
			add_usage(look, usages, list,
				  (struct usage){naming.service->name, naming.name, naming.slot,
						 reading->totals});
	}
	return look->error;
}

int release_read_recent(const struct release *release, bool advance, struct usages *usages)
{
	struct dataplane *dataplane = release->dataplane;
	struct look look = {.release = release, .dataplane = dataplane};
	bool first = !dataplane->recent;

	dataplane->recent = dataplane->recent ?: calloc(1, sizeof(*dataplane->recent));
	if (!dataplane->recent)
		return -ENOMEM;
	for (uint32_t service = 0; service < SERVICE_IDS; service++) {
		if (size_marks(dataplane, service))
			return -ENOMEM;
		if (first)
			mark_all(dataplane, service);
	}
	for_each_cpu(cpu, dataplane) {
		read_tallies(&look, cpu->tenants, TENANT_TALLIES);
		read_tallies(&look, cpu->backends, BACKEND_TALLIES);

		struct pending last = cpu->pending;

		read_pending(&look, last, last.owner);
		read_pending(&look, last, last.backend);
	}
	rank_readings(&look, advance || first);

	int error = first || !look.readings.count ? look.error : name_readings(&look, usages);

	free(look.readings.at);
	return error;
}
