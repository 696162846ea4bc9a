/* Salts and max_overlap. Shards are dealt afresh and compared pair by pair. */
#include "analysis/salts.h"
#include "base/text.h"
#include "support.h"

enum { MOST_TENANTS = 200 };

#define PLACEMENT CLEANUP(placement_free) struct placement

/* Every `gold`-th tenant has the class gold. */
static struct placement *place(const char *settings, uint32_t backends, uint32_t tenants,
			       uint32_t gold)
{
	struct placement *placement = NULL;
	TEXT_BUFFER(text);
	REPORT(report);

	text_add(&text, HEAD "tenants:\n");
	for (uint32_t i = 0; i < tenants; i++)
		text_add(&text, "- {name: t%03u%s}\n", i,
			 gold && i % gold == 0 ? ", class: gold" : "");
	text_add(&text, SERVICE "  identify: {slots: 1}\n  %s\n  backends:\n", settings);
	for (uint32_t i = 0; i < backends; i++) {
		text_open_backend(&text, i);
		text_add(&text, "}\n");
	}

	MODEL *model = load(text.bytes);

	assert_int_equal(placement_build(model, NULL, FOR_ANALYSIS, NULL, &placement, &report), 0);
	return placement;
}

static struct population named_of(const struct placement *placement)
{
	return population_of(placement, placement->model->services.at, true);
}

/* As a mask of seats. */
static uint64_t shard_of(const struct model *model, const struct tenant *tenant, uint32_t salt)
{
	DEALER *dealer = dealer_of(model);
	uint16_t row[MAX_ROW];
	uint64_t shard = 0;

	deal_tenant(dealer, tenant, salt, row);
	for (uint32_t i = 0; i < row_shape(model->services.at, row)->sizes[TIER_SHARD]; i++)
		shard |= 1ULL << row[1 + i];
	return shard;
}

/* `salts` may be NULL. A pair with a gold tenant in it is held to `gold_bound`. */
static uint32_t pairs_above(const struct model *model, json_t *salts, int bound, int gold_bound)
{
	const struct tenant *tenants = model->tenants.at;
	uint64_t shards[MOST_TENANTS];
	uint32_t count = 0;

	for (uint32_t i = 0; i < model->tenants.count; i++) {
		shards[i] = shard_of(model, &tenants[i], integer_at(salts, tenants[i].name));
		for (uint32_t j = 0; j < i; j++)
			count += __builtin_popcountll(shards[i] & shards[j]) >
				 (tenants[i].class || tenants[j].class ? gold_bound : bound);
	}
	return count;
}

static json_t *plan_of(const struct placement *placement)
{
	struct population named = named_of(placement);
	REPORT(report);
	json_t *plan = salts_plan(&named, &report);

	assert_int_equal(report.count, !flag_at(plan, "met"));
	return plan;
}

TEST(salts_fit_125_tenants_on_30_backends_with_one_in_common)
{
	PLACEMENT *placement = place("shard: {size: 3, max_overlap: 1}", 30, 125, 0);
	json_auto_t *plan = plan_of(placement), *again = plan_of(placement);
	json_t *salts = json_object_get(plan, "salts");

	assert_true(pairs_above(placement->model, NULL, 1, 1) > 100);
	assert_true(flag_at(plan, "met"));
	assert_int_equal(pairs_above(placement->model, salts, 1, 1), 0);
	assert_int_equal(json_array_size(json_object_get(plan, "moved")), json_object_size(salts));
	assert_true(json_equal(plan, again));
}

/* Seven lines of three points on seven: the Fano plane, which a greedy search seldom finds. */
TEST(the_search_reaches_the_bound_and_knows_what_lies_beyond_it)
{
	PLACEMENT *full = place("shard: {size: 3, max_overlap: 1}", 7, 7, 0);
	PLACEMENT *over = place("shard: {size: 3, max_overlap: 1}", 7, 8, 0);
	json_auto_t *met = plan_of(full), *unmet = plan_of(over);

	assert_true(flag_at(met, "met"));
	assert_int_equal(pairs_above(full->model, json_object_get(met, "salts"), 1, 1), 0);
	assert_false(flag_at(unmet, "met"));
	assert_int_equal(integer_at(unmet, "at_most"), 7);
	assert_true(json_array_size(json_object_get(unmet, "unplaced")) > 0);
}

TEST(tenants_within_the_bound_keep_their_salts)
{
	PLACEMENT *placement =
		place("shard: {size: 3, max_overlap: 2}\n  salts: {t001: 77}", 60, 5, 0);
	json_auto_t *plan = plan_of(placement), *salts = json_pack("{si}", "t001", 77);

	assert_true(json_equal(json_object_get(plan, "salts"), salts));
	assert_int_equal(json_array_size(json_object_get(plan, "moved")), 0);
}

TEST(the_stricter_of_two_bounds_applies)
{
	PLACEMENT *placement = place("shard: {size: 3, max_overlap: 2}\n"
				     "  classes: {gold: {shard: {size: 4, max_overlap: 1}}}",
				     20, 60, 12);
	struct population named = named_of(placement);
	CLEANUP(free) violation_list violations = violations_find(&named, 1000);
	CLEANUP(free) violation_list few = violations_find(&named, 3);
	json_auto_t *plan = plan_of(placement);

	assert_int_equal(violations.count, pairs_above(placement->model, NULL, 2, 1));
	assert_int_equal(few.count, 3);
	assert_true(flag_at(plan, "met"));
	assert_int_equal(pairs_above(placement->model, json_object_get(plan, "salts"), 2, 1), 0);
}

TEST(a_picked_salt_gives_a_shard_with_no_old_member)
{
	PLACEMENT *placement = place("shard: {size: 3}", 12, 20, 0);
	struct population named = named_of(placement);

	for_each(tenant, named.model->tenants) {
		struct salt_choice choice =
			salt_pick(&named, &(struct salt_wish){tenant, true, NULL});

		assert_int_equal(salt_pick(&named, &(struct salt_wish){tenant, false, NULL}).salt,
				 0);
		assert_true(choice.moved);
		assert_int_equal(shard_of(named.model, tenant, 0) &
					 shard_of(named.model, tenant, choice.salt),
				 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(salts_fit_125_tenants_on_30_backends_with_one_in_common),
		cmocka_unit_test(the_search_reaches_the_bound_and_knows_what_lies_beyond_it),
		cmocka_unit_test(tenants_within_the_bound_keep_their_salts),
		cmocka_unit_test(the_stricter_of_two_bounds_applies),
		cmocka_unit_test(a_picked_salt_gives_a_shard_with_no_old_member),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
