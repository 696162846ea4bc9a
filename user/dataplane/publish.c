/* Turns a placement into the idle root and its extents, then makes that root the live one. */
#include <netinet/in.h>

#include "base/digest.h"
#include "dataplane/internal.h"
#include "placement/seed.h"

/* How long an unconfirmed or a closing flow is kept, in milliseconds. */
enum { BRIEF = 10000 };

struct writer {
	struct release *release;
	const struct model *model;
	struct root *root;
	uint64_t tenant_ids; /* a digest; tables that hold ids depend on it */
	uint64_t claims;
	struct budget_table budgets[MAX_SERVICES];
	uint32_t shapes, trusted; /* written so far */
};

static void writer_clear(struct writer *writer)
{
	for (uint32_t i = 0; i < MAX_SERVICES; i++)
		free(writer->budgets[i].by_id);
}

static const struct budget_table *budgets_of(const struct writer *writer,
					     const struct service *service)
{
	return &writer->budgets[service - writer->model->services.at];
}

static uint64_t combine(const char *purpose, uint64_t a, uint64_t b)
{
	struct digest digest;

	digest_begin(&digest, purpose);
	digest_number(&digest, a);
	digest_number(&digest, b);
	return digest_end(&digest);
}

static void fill_table(const struct release *release UNUSED, const void *source, void *pages,
		       uint32_t count UNUSED)
{
	const struct table *table = source;

	memcpy(pages, table->cells, table_bytes(table));
}

/* The placement's rows follow the model's order, the data path's the tenants' ids. */
static void fill_named(const struct release *release, const void *source, void *pages,
		       uint32_t count UNUSED)
{
	const struct table *table = source;
	size_t stride = sizeof(uint16_t) << table->shift;

	for (uint32_t i = 0; i < table->rows; i++)
		memcpy((char *)pages + release->tenants.ids[i] * stride, table_row(table, i),
		       stride);
}

static struct content table_content(const struct table *table)
{
	return table ? (struct content){table->digest, table_bytes(table), fill_table, table}
		     : (struct content){0};
}

static struct content named_content(const struct writer *writer, const struct table *table)
{
	size_t rows = table->rows ? writer->release->tenants.highest + 1 : 0;

	return (struct content){combine("named", table->digest, writer->tenant_ids),
				rows * sizeof(uint16_t) << table->shift, fill_named, table};
}

static struct content totals_content(const struct writer *writer, const struct service *service)
{
	const struct release *release = writer->release;
	size_t rows = service->identify.slots + release->tenants.highest + 1;

	return (struct content){release->services.identities[service - writer->model->services.at],
				rows * sizeof(struct totals), NULL, NULL};
}

static struct content meters_content(const struct writer *writer, const struct service *service)
{
	struct content totals = totals_content(writer, service);

	return (struct content){combine("meters", totals.digest, 0),
				budgets_of(writer, service)->by_id ? totals.bytes : 0, NULL, NULL};
}

static struct content replies_content(const struct writer *writer, const struct service *service)
{
	struct content totals = totals_content(writer, service);

	return (struct content){combine("replies", totals.digest, 0),
				service_translates(service) ? totals.bytes : 0, NULL, NULL};
}

static size_t budgets_bytes(const struct release *release)
{
	return (release->tenants.highest + 1) * sizeof(uint16_t);
}

static void fill_budgets(const struct release *release, const void *source, void *pages,
			 uint32_t count UNUSED)
{
	memcpy(pages, source, budgets_bytes(release));
}

static struct content budgets_content(const struct writer *writer, const struct service *service)
{
	const uint16_t *by_id = budgets_of(writer, service)->by_id;
	size_t bytes = by_id ? budgets_bytes(writer->release) : 0;
	struct digest digest;

	digest_begin(&digest, "budgets");
	digest_bytes(&digest, by_id, bytes);
	return (struct content){digest_end(&digest), bytes, fill_budgets, by_id};
}

static int write_budgets(struct writer *writer, struct report *report)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < writer->model->services.count; i++) {
		int error = budgets_write(writer->release, &writer->model->services.at[i], &count,
					  &writer->budgets[i]);

		if (error)
			return fail(report, error, "cannot store the budgets");
	}
	return 0;
}

static struct content claims_content(const struct writer *writer)
{
	return (struct content){writer->claims, claims_bytes(writer->release), claims_fill, NULL};
}

static int store_tables(const struct writer *writer, struct report *report)
{
	size_t most = 1, count = 0;

	for_each(service, writer->model->services)
		most += 6 + 2 * service->cells.count;

	CLEANUP(free) struct content *contents = zeroed(most, sizeof(*contents));

	if (!contents)
		return out_of_memory(report);
	contents[count++] = claims_content(writer);
	for_each(service, writer->model->services) {
		const struct service_tables *tables =
			placement_of(writer->release->placement, service);

		contents[count++] = table_content(tables->anonymous);
		contents[count++] = named_content(writer, tables->named);
		contents[count++] = totals_content(writer, service);
		contents[count++] = meters_content(writer, service);
		contents[count++] = replies_content(writer, service);
		contents[count++] = budgets_content(writer, service);
		for (uint32_t i = 0; i < 2 * service->cells.count; i++)
			contents[count++] = table_content(tables->ranks[i / 2][i % 2]);
	}
	return segments_place(writer->release, contents, count, report);
}

static struct group_entry group_entry(const struct writer *writer, const struct seat_group *group,
				      const struct table *ranks)
{
	return (struct group_entry){ranks ? catalog_find(writer->root, ranks->digest)
					  : (struct extent){0},
				    group->first, group->count, group->uniform};
}

static void write_shapes(struct writer *writer, const struct service *service,
			 const struct service_tables *tables)
{
	for_each(shape, service->shapes) {
		struct shape_entry *entry = &writer->root->shapes[writer->shapes++];

		*entry = (struct shape_entry){0};
		if (!shape->cell)
			continue;

		struct table *const *ranks = tables->ranks[shape->cell - service->cells.at];

		for (enum tier tier = 0; tier < TIERS; tier++)
			entry->sizes[tier] = shape->whole[tier] ? TIER_WHOLE : shape->sizes[tier];
		entry->primaries = group_entry(writer, &shape->cell->primaries, ranks[0]);
		entry->backups = group_entry(writer, &shape->cell->backups, ranks[1]);
	}
}

static void write_members(struct writer *writer, const struct service *service, uint32_t first)
{
	struct member_entry *entry = &writer->root->members[first];

	for_each(backend, service->backends) {
		uint64_t hash = seat_hash(writer->model->key, backend->seat);

		*entry++ = (struct member_entry){
			hash, hash >> 32, release_backend_id(writer->release, service, backend),
			backend->weight, 0};
	}
}

static void write_trusted(struct writer *writer, const struct service *service)
{
	for_each(prefix, service->identify.tag.trusted) {
		struct trusted_entry *entry = &writer->root->trusted[writer->trusted++];

		memcpy(entry->words, prefix->label.words, sizeof(entry->words));
		entry->ipv6 = label_is_ipv6(&prefix->label);
		entry->length = prefix_length(&prefix->label);
	}
}

static void write_service(struct writer *writer, const struct service *service, uint32_t id)
{
	const struct service_tables *tables = placement_of(writer->release->placement, service);
	const struct identify *identify = &service->identify;
	struct root *root = writer->root;

	root->services[id] = (struct service_entry){
		.anonymous = {catalog_find(root, tables->anonymous->digest),
			      tables->anonymous->shift},
		.named = {catalog_find(root, named_content(writer, tables->named).digest),
			  tables->named->shift},
		.totals = catalog_find(root, totals_content(writer, service).digest),
		.meters = catalog_find(root, meters_content(writer, service).digest),
		.replies = catalog_find(root, replies_content(writer, service).digest),
		.budgets = catalog_find(root, budgets_content(writer, service).digest),
		.budget = budgets_of(writer, service)->anonymous,
		.limits_anonymous = budgets_of(writer, service)->limits_anonymous,
		.balance = service->balance,
		.retry_syn = service->retry_syn,
		.watches = service_watches_load(service),
		.name = name_digest(service->name),
		.lineage = writer->release->lineages[service - writer->model->services.at],
		.slots = identify->slots,
		.first_member =
			writer->release->first_backend[service - writer->model->services.at],
		.first_shape = writer->shapes,
		.first_trusted = writer->trusted,
		.trusted = identify->tag.trusted.count,
		.tag_offset = identify->tag.offset,
		.tag_length = identify->tag.length,
		.tag_option = identify->tag.kind,
		.prefix_lengths = {identify->ipv4_prefix, identify->ipv6_prefix},
	};
	write_members(writer, service, root->services[id].first_member);
	write_shapes(writer, service, tables);
	write_trusted(writer, service);
}

struct listener_entry *listener_slot(const struct state *state, struct root *root,
				     const struct label *label)
{
	uint32_t index = listener_index(label_sum(&state->flow_key.destination, label));

	for (uint32_t i = 0; i < LISTENER_PROBES; i++) {
		struct listener_entry *entry = &root->listeners[(index + i) % LISTENER_ENTRIES];

		if (!entry->service || label_equal(&entry->label, label))
			return entry;
	}
	return NULL;
}

static bool is_plain(const struct service *service)
{
	return service->balance <= BALANCE_SOURCE_HASH && !service->retry_syn &&
	       !service->slow_start && !service_watches_load(service) &&
	       !service_translates(service) && service->identify.tag.from != LABEL_TCP_OPTION;
}

static int write_listener(struct writer *writer, const struct service *service, uint32_t id,
			  const struct label *label)
{
	struct listener_entry *entry =
		listener_slot(writer->release->dataplane->state, writer->root, label);
	bool tcp = endpoint_protocol(label) == IPPROTO_TCP;
	uint32_t idle = tcp ? service->idle.tcp : service->idle.udp,
		 from = service->identify.tag.from;

	if (!entry)
		return -ENOSPC;
	*entry = (struct listener_entry){
		.label = *label,
		.service = id,
		.epoch = writer->root->epoch,
		.tag_from = from == LABEL_VLAN || tcp == (from == LABEL_TCP_OPTION) ? from : 0,
		.metered = budgets_of(writer, service)->by_id != NULL,
		.plain = is_plain(service),
		.idle = milliseconds_to_ticks(idle),
		.brief = milliseconds_to_ticks(MIN(idle, BRIEF)),
	};
	return 0;
}

static int write_vip(struct writer *writer, uint32_t id, const struct label *listen)
{
	const struct dataplane *dataplane = writer->release->dataplane;
	struct label label = vip_label(listen);
	struct listener_entry *entry = listener_slot(dataplane->state, writer->root, &label);

	if (!entry)
		return -ENOSPC;
	entry->label = label;
	entry->service = id;
	entry->vip |= endpoint_protocol(listen) == IPPROTO_TCP ? VIP_TCP : VIP_UDP;
	return 0;
}

/* A new epoch makes each flow look its tenant up again, with its next packet. */
static void write_epoch(struct writer *writer)
{
	const struct root *live = live_root(writer->release->dataplane);
	struct digest digest;

	digest_begin(&digest, "epoch");
	digest_number(&digest, writer->claims);
	for_each(service, writer->model->services) {
		digest_number(&digest, identify_digest(writer->model, service));
		for_each(listen, service->listen)
			digest_bytes(&digest, &listen->label, sizeof(listen->label));
	}
	writer->root->identify_digest = digest_end(&digest);
	writer->root->epoch =
		live->epoch + (live->identify_digest != writer->root->identify_digest);
	writer->root->generation = live->generation + 1;
}

static int write_root(struct writer *writer, struct report *report)
{
	const struct model *model = writer->model;
	struct root *root = writer->root;

	memset(root->listeners, 0, sizeof(root->listeners));
	memset(root->services, 0, sizeof(root->services));
	root->slot_key = slot_key(model->key);
	root->choice_key = choice_key(model->key);
	root->claims = catalog_find(root, writer->claims);
	claims_lengths(model, root->lengths);
	write_epoch(writer);
	for_each(service, model->services) {
		uint32_t id = writer->release->services.ids[service - model->services.at];

		write_service(writer, service, id);
		for_each(listen, service->listen)
			if (write_listener(writer, service, id, &listen->label) ||
			    write_vip(writer, id, &listen->label))
				return refuse(report, "the listener table has no room for %s",
					      endpoint_text(&listen->label));
	}
	return 0;
}

/* Anonymous tenants with a limit have claims too, which hold their service's id. */
static uint64_t claims_identity(const struct writer *writer)
{
	const struct release *release = writer->release;
	struct digest digest;

	digest_begin(&digest, "claims");
	digest_number(&digest, claims_digest(writer->model));
	digest_number(&digest, writer->tenant_ids);
	for (uint32_t i = 0; i < writer->model->services.count; i++) {
		uint32_t limits = writer->model->services.at[i].limits.count;

		digest_bytes(&digest, &release->services.ids[i], limits ? sizeof(uint32_t) : 0);
		digest_bytes(&digest, release->tenants.identities + release->first_limit[i],
			     limits * sizeof(uint64_t));
	}
	return digest_end(&digest);
}

/* At the last moment: the host may gain or lose a VIP while a release is being prepared. */
static void carry_held(const struct release *release)
{
	const struct dataplane *dataplane = release->dataplane;

	for_each(service, release->placement->model->services) {
		for_each(listen, service->listen) {
			struct label label = vip_label(&listen->label);
			const struct listener_entry *old =
				listener_slot(dataplane->state, live_root(dataplane), &label);
			struct listener_entry *entry =
				listener_slot(dataplane->state, idle_root(dataplane), &label);

			if (old && entry)
				entry->vip |= old->vip & VIP_HELD;
		}
	}
}

static void activate(const struct release *release)
{
	struct layout *layout = &release->dataplane->state->layout;

	carry_held(release);
	rosters_claim(release);
	__atomic_store_n(&layout->live, !layout->live, __ATOMIC_SEQ_CST);
}

int dataplane_prepare(struct dataplane *dataplane, const struct placement *placement,
		      struct release **out, struct report *report)
{
	CLEANUP(release_free) struct release *release = calloc(1, sizeof(*release));
	struct digest digest;

	if (!release)
		return out_of_memory(report);
	release->dataplane = dataplane;
	release->placement = placement;

	int error = rosters_enrol(release, report);

	if (error)
		return error;
	digest_begin(&digest, "ids");
	digest_bytes(&digest, release->tenants.ids, release->tenants.count * sizeof(uint32_t));

	__attribute__((cleanup(writer_clear))) struct writer writer = {.release = release,
								       .model = placement->model,
								       .root = idle_root(dataplane),
								       .tenant_ids =
									       digest_end(&digest)};

	writer.claims = claims_identity(&writer);
	error = write_budgets(&writer, report) ?: store_tables(&writer, report);
	error = error ?: stores_place(release, report) ?: write_root(&writer, report);
	if (error)
		return error;
	/* No packet sees this state yet, and it has no other root to start on. */
	if (dataplane->former.memory)
		activate(release);
	*out = TAKE(release);
	return 0;
}

/* In this order, a crash at any point leaves ids that the next daemon can sort out. */
void dataplane_commit(struct release *release)
{
	struct dataplane *dataplane = release->dataplane;

	if (!dataplane->former.memory)
		activate(release);
	/* Only a takeover with every interface gone has not pinned its maps by now. */
	pins_store(dataplane);
	release->new_count = 0;
	segments_settle(dataplane);
	rosters_retire(release);
	if (dataplane->former.memory)
		layout_add_counts(dataplane);
	unmap_memory(&dataplane->former);
}

void release_free(struct release *release)
{
	if (!release)
		return;

	const struct dataplane *dataplane = release->dataplane;
	/* A takeover that failed on a later interface has left this release on the first. */
	bool running = dataplane->former.memory && dataplane->pinned;

	for (uint32_t i = 0; i < release->new_count && !running; i++)
		segment_remove(release->dataplane, release->new_segments[i]);
	enrolment_free(&release->services);
	enrolment_free(&release->backends);
	enrolment_free(&release->tenants);
	free(release->first_backend);
	free(release->first_limit);
	free(release->lineages);
	free(release);
}

uint16_t release_backend_id(const struct release *release, const struct service *service,
			    const struct backend *backend)
{
	uint32_t first = release->first_backend[service - release->placement->model->services.at];

	return release->backends.ids[first + (backend - service->backends.at)];
}
