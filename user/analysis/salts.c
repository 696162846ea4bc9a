#include "analysis/salts.h"

#include <math.h>

/* Salts tried in vain before a plan gives up, which takes a few seconds. */
enum { PATIENCE = 1 << 23 };

struct planner {
	const struct population *named;
	struct dealer *dealer;
	struct ledger *ledger;
	uint32_t *salts;
	LIST(uint32_t) waiting;
	int64_t patience;
	uint64_t turn;
};

static void deal_index(struct planner *planner, uint32_t tenant, uint32_t salt, uint16_t *row)
{
	deal_tenant(planner->dealer, &planner->named->model->tenants.at[tenant], salt, row);
}

static int place(struct planner *planner, uint32_t tenant, uint32_t salt)
{
	uint16_t row[MAX_ROW];

	planner->salts[tenant] = salt;
	deal_index(planner, tenant, salt, row);
	return ledger_add(planner->ledger, tenant, row);
}

/*
 * Places the waiting tenant and returns 1, or else returns 0. With `may_evict`, it then swaps
 * places with a tenant that alone is in its way, which often can move where this one cannot.
 */
static int try_tenant(struct planner *planner, uint32_t *tenant, bool may_evict)
{
	uint32_t clashes[2], evicted = UNSET, evicting_salt = 0, choices = 0;
	uint16_t row[MAX_ROW];

	for (uint32_t salt = 0; salt < SALT_TRIES; salt++) {
		deal_index(planner, *tenant, salt, row);

		uint32_t count = ledger_clashes(planner->ledger, row, clashes, may_evict ? 2 : 1);

		if (!count)
			return place(planner, *tenant, salt) ?: 1;
		if (may_evict && count == 1 && mix(++planner->turn) % ++choices == 0) {
			evicted = clashes[0];
			evicting_salt = salt;
		}
	}
	planner->patience -=
		SALT_TRIES * (1 + (int64_t)planner->named->service->backends.count / 200);
	if (evicted == UNSET)
		return 0;
	deal_index(planner, evicted, planner->salts[evicted], row);
	ledger_remove(planner->ledger, evicted, row);

	int error = place(planner, *tenant, evicting_salt);

	*tenant = evicted;
	return error;
}

static int serve_waiting(struct planner *planner, bool may_evict)
{
	uint32_t left = 0;

	for_each(tenant, planner->waiting) {
		int placed = planner->patience > 0 ? try_tenant(planner, tenant, may_evict) : 0;

		if (placed < 0)
			return placed;
		if (!placed)
			planner->waiting.at[left++] = *tenant;
	}
	planner->waiting.count = left;
	return 0;
}

/* Johnson's bound on sets of one size that overlap this little. -1 if the tenants differ. */
static double most_tenants(const struct service *service)
{
	const struct shape *shape = service->shapes.at;
	uint32_t size = shape->sizes[TIER_SHARD], bound = shape->policy->shard.max_overlap;
	double most = 1;

	if (service->shapes.count > 1 || bound >= size)
		return -1;
	for (uint32_t i = bound + 1; i--;)
		most = floor(most * (shape->cell->primaries.count - i) / (size - i));
	return most < MAX_TENANTS ? most : -1;
}

static int run_planner(struct planner *planner)
{
	const struct population *named = planner->named;
	double most = most_tenants(named->service);
	uint32_t clash;
	int error = 0;

	for (uint32_t i = 0; i < named->table->rows && !error; i++) {
		planner->salts[i] = service_salt(named->service, &named->model->tenants.at[i]);
		if (ledger_clashes(planner->ledger, table_row(named->table, i), &clash, 1))
			planner->waiting.at[planner->waiting.count++] = i;
		else
			error = ledger_add(planner->ledger, i, table_row(named->table, i));
	}
	error = error ?: serve_waiting(planner, false);
	while (!error && planner->waiting.count && planner->patience > 0 &&
	       (most < 0 || named->table->rows <= most))
		error = serve_waiting(planner, true);
	return error;
}

static json_t *describe_plan(struct planner *planner)
{
	const struct population *named = planner->named;
	json_t *salts = json_object(), *moved = json_array(), *unplaced = json_array();
	double most = most_tenants(named->service);
	int error = 0;

	for_each(tenant, planner->waiting) {
		error |= json_array_append_new(unplaced, population_name(named, *tenant));
		planner->salts[*tenant] =
			service_salt(named->service, &named->model->tenants.at[*tenant]);
	}
	for (uint32_t i = 0; i < named->table->rows; i++) {
		const struct tenant *tenant = &named->model->tenants.at[i];

		if (planner->salts[i])
			error |= json_object_set_new(salts, tenant->name,
						     json_integer(planner->salts[i]));
		if (planner->salts[i] != service_salt(named->service, tenant))
			error |= json_array_append_new(moved, population_name(named, i));
	}

	json_auto_t *plan = json_pack("{ss sb si so so so so?}", "service", named->service->name,
				      "met", !planner->waiting.count, "tenants", named->table->rows,
				      "salts", salts, "moved", moved, "unplaced", unplaced,
				      "at_most", most < 0 ? NULL : json_integer((json_int_t)most));

	return error ? NULL : json_incref(plan);
}

json_t *salts_plan(const struct population *named)
{
	CLEANUP(dealer_free)
	struct dealer *dealer = dealer_new(named->model, named->service, ROW_SHORT);
	CLEANUP(ledger_free) struct ledger *ledger = ledger_new(named->model, named->service);
	CLEANUP(free) uint32_t *salts = zeroed(named->table->rows, sizeof(*salts));
	CLEANUP(free) uint32_t *waiting = zeroed(named->table->rows, sizeof(*waiting));
	struct planner planner = {named, dealer, ledger, salts, {waiting, 0}, PATIENCE, 0};

	return dealer && ledger && salts && waiting && !run_planner(&planner)
		       ? describe_plan(&planner)
		       : NULL;
}

/* What a new shard is judged against. */
struct judge {
	const struct service *service;
	struct ledger *ledger;
	struct seat_set old_shard, avoided_shard, avoided_reach;
};

enum { FLAW_BITS = 13 };

/* 0 is perfect. In falling order of weight: the bound, the tenant to avoid, the old shard. */
static uint64_t flaws(struct judge *judge, const uint16_t *row, struct salt_choice *choice)
{
	uint32_t kept = seat_set_count(&judge->old_shard, judge->service, row, TIER_SHARD),
		 near = 0, clash;

	for (enum tier tier = 0; tier < TIERS; tier++)
		near += seat_set_count(&judge->avoided_reach, judge->service, row, tier);
	choice->bounded = !ledger_clashes(judge->ledger, row, &clash, 1);
	choice->shared = seat_set_count(&judge->avoided_shard, judge->service, row, TIER_SHARD);
	choice->moved = kept < row_shape(judge->service, row)->sizes[TIER_SHARD];
	return (((uint64_t)!choice->bounded << FLAW_BITS | choice->shared) << FLAW_BITS | near)
		       << FLAW_BITS |
	       kept;
}

static int prepare_judge(struct judge *judge, const struct population *named,
			 const struct salt_wish *wish)
{
	uint32_t own = wish->tenant - named->model->tenants.at;

	seat_set_put_tier(&judge->old_shard, judge->service, table_row(named->table, own),
			  TIER_SHARD);
	for (enum tier tier = 0; wish->avoid && tier < TIERS; tier++)
		seat_set_put_tier(&judge->avoided_reach, judge->service, wish->avoid, tier);
	if (wish->avoid)
		seat_set_put_tier(&judge->avoided_shard, judge->service, wish->avoid, TIER_SHARD);
	for (uint32_t i = 0; i < named->table->rows && service_is_bounded(judge->service); i++)
		if (i != own && ledger_add(judge->ledger, i, table_row(named->table, i)))
			return -ENOMEM;
	return 0;
}

int salt_pick(const struct population *named, const struct salt_wish *wish,
	      struct salt_choice *choice)
{
	CLEANUP(dealer_free)
	struct dealer *dealer = dealer_new(named->model, named->service, ROW_SHORT);
	CLEANUP(ledger_free) struct ledger *ledger = ledger_new(named->model, named->service);
	struct judge judge = {.service = named->service, .ledger = ledger};
	uint32_t current = service_salt(named->service, wish->tenant);
	uint16_t row[MAX_ROW];

	if (!dealer || !ledger || prepare_judge(&judge, named, wish))
		return -ENOMEM;
	deal_tenant(dealer, wish->tenant, current, row);
	choice->salt = current;

	uint64_t fewest = flaws(&judge, row, choice);

	/* One that need not move does so only for a real gain, so asking twice changes nothing. */
	if (!wish->must_move)
		fewest = fewest >> 2 * FLAW_BITS << 2 * FLAW_BITS;
	for (uint32_t i = 1; i <= SALT_TRIES && fewest; i++) {
		struct salt_choice next = {.salt = ((uint64_t)current + i) % (UNSET - 1)};

		deal_tenant(dealer, wish->tenant, next.salt, row);

		uint64_t found = flaws(&judge, row, &next);

		if (found < fewest) {
			fewest = found;
			*choice = next;
		}
	}
	return 0;
}
