#include "analysis/ledger.h"

#include "base/text.h"

/* The tenants whose shards hold one seat. */
struct holders {
	uint32_t *at, count, room;
};

struct entry {
	uint32_t bound, query, common; /* common: with the row of that query */
};

struct ledger {
	const struct service *service;
	struct holders seats[MAX_SERVICE_BACKENDS];
	uint32_t query;
	struct entry tenants[];
};

bool service_is_bounded(const struct service *service)
{
	for_each(policy, service->policies)
		if (policy->shard.max_overlap != UNSET)
			return true;
	return false;
}

struct ledger *ledger_new(const struct model *model, const struct service *service)
{
	struct ledger *ledger =
		calloc(1, sizeof(*ledger) + model->tenants.count * sizeof(struct entry));

	if (ledger)
		ledger->service = service;
	return ledger;
}

void ledger_free(struct ledger *ledger)
{
	for (uint32_t seat = 0; ledger && seat < MAX_SERVICE_BACKENDS; seat++)
		free(ledger->seats[seat].at);
	free(ledger);
}

static uint32_t row_bound(const struct service *service, const uint16_t *row)
{
	return row_shape(service, row)->policy->shard.max_overlap;
}

/* Vacant seats count, since their next backends will be shared just the same. */
int ledger_add(struct ledger *ledger, uint32_t tenant, const uint16_t *row)
{
	struct members shard = members_of(ledger->service, row, TIER_SHARD);

	ledger->tenants[tenant].bound = row_bound(ledger->service, row);
	for (uint32_t i = 0; i < shard.count; i++) {
		struct holders *holders = &ledger->seats[members_at(shard, i)];

		if (holders->count == holders->room) {
			uint32_t *grown =
				reallocarray(holders->at, 2 * holders->room + 4, sizeof(*grown));

			if (!grown)
				return -ENOMEM;
			*holders = (struct holders){grown, holders->count, 2 * holders->room + 4};
		}
		holders->at[holders->count++] = tenant;
	}
	return 0;
}

void ledger_remove(struct ledger *ledger, uint32_t tenant, const uint16_t *row)
{
	struct members shard = members_of(ledger->service, row, TIER_SHARD);

	for (uint32_t i = 0; i < shard.count; i++) {
		struct holders *holders = &ledger->seats[members_at(shard, i)];

		for (uint32_t j = 0; j < holders->count; j++)
			if (holders->at[j] == tenant)
				holders->at[j] = holders->at[--holders->count];
	}
}

uint32_t ledger_clashes(struct ledger *ledger, const uint16_t *row, uint32_t *clashes,
			uint32_t room)
{
	struct members shard = members_of(ledger->service, row, TIER_SHARD);
	uint32_t bound = row_bound(ledger->service, row), query = ++ledger->query, count = 0;

	for (uint32_t i = 0; i < shard.count; i++) {
		const struct holders *holders = &ledger->seats[members_at(shard, i)];

		for (uint32_t j = 0; j < holders->count; j++) {
			struct entry *other = &ledger->tenants[holders->at[j]];

			other->common = other->query == query ? other->common + 1 : 1;
			other->query = query;
			if (other->common - 1 != MIN(bound, other->bound))
				continue;
			clashes[count++] = holders->at[j];
			if (count == room)
				return count;
		}
	}
	return count;
}

static json_t *describe_violation(const struct population *named, uint32_t first, uint32_t second)
{
	const struct service *service = named->service;
	const uint16_t *a = table_row(named->table, first), *b = table_row(named->table, second);
	struct seat_set shard = {0};

	seat_set_put_tier(&shard, service, a, TIER_SHARD);
	return json_pack("{s[oo] si si}", "tenants", population_name(named, first),
			 population_name(named, second), "overlap",
			 seat_set_count(&shard, service, b, TIER_SHARD), "max_overlap",
			 MIN(row_bound(service, a), row_bound(service, b)));
}

json_t *violations_list(const struct population *named, uint32_t limit)
{
	json_auto_t *list = json_array();

	if (!service_is_bounded(named->service))
		return json_incref(list);

	CLEANUP(ledger_free) struct ledger *ledger = ledger_new(named->model, named->service);
	CLEANUP(free) uint32_t *clashes = zeroed(limit, sizeof(*clashes));

	if (!ledger || !clashes)
		return NULL;
	for (uint32_t i = 0; i < named->table->rows && json_array_size(list) < limit; i++) {
		const uint16_t *row = table_row(named->table, i);
		uint32_t count =
			ledger_clashes(ledger, row, clashes, limit - json_array_size(list));

		for (uint32_t j = 0; j < count; j++)
			if (json_array_append_new(list, describe_violation(named, clashes[j], i)))
				return NULL;
		if (ledger_add(ledger, i, row))
			return NULL;
	}
	return json_incref(list);
}

json_t *violation_text(const struct service *service, const json_t *violation)
{
	const json_t *tenants = json_object_get(violation, "tenants");

	return json_sprintf("%s: the shards of %s and %s overlap by %lld, above max_overlap %lld",
			    service->name, json_string_value(json_array_get(tenants, 0)),
			    json_string_value(json_array_get(tenants, 1)),
			    integer_at(violation, "overlap"), integer_at(violation, "max_overlap"));
}
