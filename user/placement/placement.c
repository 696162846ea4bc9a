#include "placement/placement.h"

#include "counters.h"
#include "util/digest.h"

#define MAX_TABLE_BYTES (8ULL << 30)

struct builder {
	struct placement *placement;
	const struct placement *previous;
	const struct model *model;
	uint64_t tenants_digest;
};

static void digest_group(struct digest *digest, const struct service *service,
			 const struct seat_group *group, bool zoned)
{
	digest_number(digest, (uint64_t)group->first << 32 | group->count);
	for (uint32_t i = 0; i < group->count; i++) {
		const struct backend *backend = &service->backends.at[group->first + i];

		digest_text(digest, backend->seat);
		digest_text(digest, zoned ? backend->zone : NULL);
		digest_number(digest, backend->weight);
	}
}

static uint64_t pool_digest(const struct model *model, const struct service *service)
{
	struct digest digest;

	digest_begin(&digest, "pool");
	digest_bytes(&digest, model->key, KEY_BYTES);
	for_each(cell, service->cells) {
		digest_text(&digest, cell->name);
		digest_number(&digest, cell->dedicated ? 0 : cell->weight);
		digest_group(&digest, service, &cell->primaries, true);
		digest_group(&digest, service, &cell->backups, true);
	}
	return digest_end(&digest);
}

/* Anonymous tenants only have the shapes of the first policy. */
static uint32_t shapes_used(const struct service *service, bool named)
{
	return named ? service->shapes.count : service->cells.count;
}

static uint64_t rows_digest(const struct builder *builder, const struct service *service,
			    uint64_t pool, bool named)
{
	struct digest digest;

	digest_begin(&digest, named ? "named" : "anonymous");
	digest_number(&digest, pool);
	digest_number(&digest, service->balance == BALANCE_PRIMARY);
	digest_number(&digest, named ? builder->tenants_digest : service->identify.slots);
	for (uint32_t i = 0; i < shapes_used(service, named); i++) {
		const struct shape *shape = &service->shapes.at[i];

		digest_text(&digest, shape->policy->class);
		digest_bytes(&digest, shape->sizes, sizeof(shape->sizes));
	}
	for_each(salt, service->salts) {
		if (named && salt->value) {
			digest_text(&digest, salt->name);
			digest_number(&digest, salt->value);
		}
	}
	return digest_end(&digest);
}

static uint32_t row_shift(const struct service *service, bool named)
{
	uint32_t shift = 0;

	for (uint32_t i = 0; i < shapes_used(service, named); i++) {
		uint32_t width = service->balance == BALANCE_PRIMARY ? 1 + SEED_CELLS : 1;

		for (enum tier tier = 0; tier < TIERS; tier++)
			width += shape_listed(&service->shapes.at[i], tier);
		while (1U << shift < width)
			shift++;
	}
	return shift;
}

static struct table *find_table(const struct placement *placement, uint64_t digest)
{
	if (placement)
		for_each(table, placement->tables)
			if ((*table)->digest == digest)
				return *table;
	return NULL;
}

/* `*fresh` tells whether the table is new, and so still to be filled. */
static struct table *get_table(struct builder *builder, const struct table *wanted, bool *fresh)
{
	struct placement *placement = builder->placement;
	struct table *table = find_table(placement, wanted->digest);

	*fresh = false;
	if (table)
		return table;
	table = find_table(builder->previous, wanted->digest);
	if (!table) {
		table = calloc(1, sizeof(*table) + table_bytes(wanted));
		if (!table)
			return NULL;
		*table = *wanted;
		*fresh = true;
	}
	table->references++;
	placement->tables.at[placement->tables.count++] = table;
	return table;
}

static struct table *build_rows(struct builder *builder, const struct service *service,
				uint64_t pool, bool named)
{
	const struct model *model = builder->model;
	struct table wanted = {rows_digest(builder, service, pool, named),
			       named ? model->tenants.count : service->identify.slots,
			       row_shift(service, named), 0};
	bool fresh;
	struct table *table = get_table(builder, &wanted, &fresh);

	if (!fresh || !wanted.rows)
		return table;

	CLEANUP(dealer_free) struct dealer *dealer = dealer_new(model, service, ROW_SHORT);

	if (!dealer)
		return NULL;
	for (uint32_t i = 0; i < table->rows; i++) {
		uint16_t *row = &table->cells[(size_t)i << table->shift];
		uint64_t seed =
			named ? deal_tenant(dealer, &model->tenants.at[i],
					    service_salt(service, &model->tenants.at[i]), row)
			      : deal_slot(dealer, i, row);

		if (service->balance == BALANCE_PRIMARY)
			memcpy(row + (1 << table->shift) - SEED_CELLS, &seed, sizeof(seed));
	}
	return table;
}

static struct table *build_ranks(struct builder *builder, const struct service *service,
				 const struct seat_group *group)
{
	struct digest digest;
	bool fresh;

	digest_begin(&digest, "ranks");
	digest_bytes(&digest, builder->model->key, KEY_BYTES);
	digest_group(&digest, service, group, false);

	struct table wanted = {digest_end(&digest), BUCKETS, __builtin_ctz(CACHED_RANKS), 0};
	struct table *table = get_table(builder, &wanted, &fresh);

	if (!fresh)
		return table;

	CLEANUP(ranker_free)
	struct ranker *ranker = group_ranker(builder->model, service, group, CACHED_RANKS, false);

	if (!ranker)
		return NULL;
	for (size_t bucket = 0; bucket < BUCKETS; bucket++)
		ranker_rank(ranker, bucket_seed(bucket), group->first,
			    &table->cells[bucket * CACHED_RANKS]);
	return table;
}

static bool needs_ranks(const struct shape *shape, enum tier tier)
{
	return shape->whole[tier] && shape_group(shape, tier)->count > SMALL_GROUP;
}

static int build_service(struct builder *builder, const struct service *service,
			 enum placement_use use, struct service_tables *tables)
{
	uint64_t pool = pool_digest(builder->model, service);

	tables->anonymous = build_rows(builder, service, pool, false);
	tables->named = build_rows(builder, service, pool, true);
	tables->ranks = zeroed(service->cells.count, sizeof(*tables->ranks));
	if (!tables->anonymous || !tables->named || !tables->ranks)
		return -ENOMEM;
	for_each(shape, service->shapes) {
		for (enum tier tier = 0;
		     tier < TIERS && use == FOR_DATA_PATH && service->balance != BALANCE_PRIMARY;
		     tier++) {
			if (!needs_ranks(shape, tier))
				continue;

			struct table **ranks = &tables->ranks[shape->cell - service->cells.at]
							     [tier == TIER_BACKUPS];

			*ranks = *ranks ?: build_ranks(builder, service, shape_group(shape, tier));
			if (!*ranks)
				return -ENOMEM;
		}
	}
	return 0;
}

int placement_check_size(const struct model *model, struct report *report)
{
	uint64_t bytes = 0;

	for_each(service, model->services) {
		uint64_t slots = service->identify.slots, tenants = model->tenants.count;

		bytes += 2 * (slots << row_shift(service, false)) +
			 2 * (tenants << row_shift(service, true)) +
			 (slots + tenants) * (sizeof(struct totals) + sizeof(struct meter));
		if (bytes > MAX_TABLE_BYTES)
			return refuse_at(
				report, node_place(service->node, "name"),
				"with service %s, the tables of all services exceed the limit of %llu GiB; lower slots or the shard size",
				service->name, MAX_TABLE_BYTES >> 30);
	}
	return 0;
}

static uint64_t tenants_digest(const struct model *model)
{
	struct digest digest;

	digest_begin(&digest, "tenants");
	for_each(tenant, model->tenants) {
		digest_text(&digest, tenant->name);
		digest_text(&digest, tenant->class);
	}
	return digest_end(&digest);
}

int placement_build(struct model *model, const struct service *only, enum placement_use use,
		    const struct placement *previous, struct placement **out, struct report *report)
{
	if (placement_check_size(model, report))
		return -EINVAL;

	CLEANUP(placement_free) struct placement *placement = calloc(1, sizeof(*placement));
	struct builder builder = {placement, previous, model, tenants_digest(model)};
	size_t most = 0;

	if (!placement)
		return out_of_memory(report);
	for_each(service, model->services)
		most += 2 + 2 * service->cells.count;
	placement->model = model_hold(model);
	placement->services = zeroed(model->services.count, sizeof(*placement->services));
	placement->tables.at = zeroed(most, sizeof(void *));
	if (!placement->services || !placement->tables.at)
		return out_of_memory(report);
	for_each(service, model->services)
		if ((!only || service == only) &&
		    build_service(&builder, service, use,
				  &placement->services[service - model->services.at]))
			return out_of_memory(report);
	*out = TAKE(placement);
	return 0;
}

void placement_free(struct placement *placement)
{
	if (!placement)
		return;
	for_each(table, placement->tables)
		if (!--(*table)->references)
			free(*table);
	for (uint32_t i = 0; placement->services && i < placement->model->services.count; i++)
		free(placement->services[i].ranks);
	free(placement->tables.at);
	free(placement->services);
	model_release(placement->model);
	free(placement);
}

uint64_t identify_digest(const struct model *model, const struct service *service)
{
	const struct identify *identify = &service->identify;
	const struct tag_settings *tag = &identify->tag;
	uint32_t numbers[] = {identify->ipv4_prefix,
			      identify->ipv6_prefix,
			      identify->slots,
			      tag->from,
			      tag->kind,
			      tag->offset,
			      tag->length};
	struct digest digest;
	uint64_t trusted = 0;

	/* A sum, so that the order of the list does not count. */
	for_each(prefix, tag->trusted) {
		digest_begin(&digest, "trusted");
		digest_bytes(&digest, &prefix->label, sizeof(prefix->label));
		trusted += digest_end(&digest);
	}
	digest_begin(&digest, "identify");
	digest_bytes(&digest, model->key, KEY_BYTES);
	digest_bytes(&digest, numbers, sizeof(numbers));
	digest_number(&digest, trusted);
	return digest_end(&digest);
}

uint64_t claims_digest(const struct model *model)
{
	struct digest digest;

	digest_begin(&digest, "claims");
	for_each(claim, model->claims) {
		digest_bytes(&digest, &claim->source->label, sizeof(struct label));
		digest_text(&digest, claim->tenant->name);
	}
	return digest_end(&digest);
}

uint64_t placement_fingerprint(const struct placement *placement)
{
	const struct model *model = placement->model;
	struct digest digest;

	digest_begin(&digest, "fingerprint");
	digest_number(&digest, claims_digest(model));
	for_each(service, model->services) {
		digest_text(&digest, service->name);
		digest_number(&digest, identify_digest(model, service));
		digest_number(&digest, placement_of(placement, service)->anonymous->digest);
		digest_number(&digest, placement_of(placement, service)->named->digest);
		for_each(backend, service->backends) {
			struct label socket = backend_socket(backend);

			digest_bytes(&digest, &socket, sizeof(socket));
		}
	}
	return digest_end(&digest);
}
