/* The analysis takes short cuts. These tests get the same figures the slow way, from full rows. */
#include "analysis/plan.h"
#include "base/text.h"
#include "support.h"

enum { POOLS = 120, MOST_SEATS = 64, MOST_ROWS = 300 };

#define PLACEMENT CLEANUP(placement_free) struct placement
#define CLOSE 1e-9

/* Sets of seats are bit masks, and hold no vacant seat. */
struct listing {
	const struct population *population;
	uint32_t rows;
	struct reach {
		uint64_t tiers[TIERS];
		bool by_weight[TIERS];
	} reaches[MOST_ROWS];
};

static uint64_t bit(uint32_t seat)
{
	return 1ULL << seat;
}

static void add_shard(struct text *text)
{
	static const char *const tails[] = {"", ", spill: all", ", spill: 1", ", spill: 0",
					    ", mode: strict"};
	static const uint32_t sizes[] = {1, 2, 2, 3, 3, 4, 5, 7, 40};
	uint32_t size = sizes[random_below(ARRAY_SIZE(sizes))];
	uint32_t tail = random_below(ARRAY_SIZE(tails));

	text_add(text, "shard: {size: %u%s%s}", size, tails[tail],
		 strstr(tails[tail], "mode") ? "" : ", mode: fallback");
}

static void add_cell(struct text *text, const char *cell, uint32_t first)
{
	uint32_t primaries = 2 + random_below(14), backups = random_below(6);
	uint32_t zones = random_below(4), heaviest = 1 + random_below(3);
	bool vacancies = random_below(2);

	for (uint32_t i = 0; i < primaries + backups; i++) {
		if (vacancies && i && !random_below(3))
			text_add(text, "  - {seat: w%u, vacant: true", first + i);
		else
			text_open_backend(text, first + i);
		if (zones)
			text_add(text, ", zone: z%u", random_below(zones));
		text_add(text, ", cell: %s, weight: %u, backup: %s}\n", cell,
			 1 + random_below(heaviest), i < primaries ? "false" : "true");
	}
}

static struct model *random_pool(void)
{
	static const char *const classes[] = {"", "", ", class: gold", ", class: whale"};
	uint32_t tenants = 2 + random_below(MOST_ROWS - 2);
	bool east = random_below(2);
	TEXT_BUFFER(text);

	text_add(&text, HEAD "tenants:\n");
	for (uint32_t i = 0; i < tenants; i++)
		text_add(&text, "- {name: t%u%s}\n", i, classes[random_below(4)]);
	text_add(&text, SERVICE "  identify: {slots: %u}\n  ",
		 1 + random_below(random_below(4) ? MOST_ROWS : 3));
	add_shard(&text);
	text_add(&text, "\n  classes: {whale: {cell: big}, gold: {");
	add_shard(&text);
	text_add(&text, "}}\n  cells: {big: {dedicated: true}%s}\n  backends:\n",
		 east ? ", east: {weight: 2}" : "");
	add_cell(&text, "default", 100);
	add_cell(&text, "big", 200);
	if (east)
		add_cell(&text, "east", 300);
	return load(text.bytes);
}

static struct placement *place(struct model *model)
{
	struct placement *placement = NULL;
	REPORT(report);

	assert_int_equal(placement_build(model, NULL, FOR_ANALYSIS, NULL, &placement, &report), 0);
	return placement;
}

static void take_listing(const struct population *population, struct listing *listing)
{
	const struct service *service = population->service;
	DEALER *dealer = dealer_of(population->model);

	*listing = (struct listing){.population = population, .rows = population->table->rows};
	for (uint32_t i = 0; i < listing->rows; i++) {
		uint16_t row[MAX_ROW], *member = row + 1;

		if (population->named)
			deal_tenant(dealer, &population->model->tenants.at[i], 0, row);
		else
			deal_slot(dealer, i, row);
		for (enum tier tier = 0; tier < TIERS; tier++) {
			listing->reaches[i].by_weight[tier] = row_shape(service, row)->whole[tier];
			for (uint32_t n = row_shape(service, row)->sizes[tier]; n--; member++)
				if (!service->backends.at[*member].vacant)
					listing->reaches[i].tiers[tier] |= bit(*member);
		}
	}
}

static void on_random_pools(void (*check)(const struct listing *listing))
{
	static struct listing listing;

	for (uint32_t seed = 0; seed < POOLS; seed++) {
		random_seed(seed);

		MODEL *model = random_pool();
		PLACEMENT *placement = place(model);

		for (int named = 0; named < 2; named++) {
			struct population population =
				population_of(placement, model->services.at, named);

			take_listing(&population, &listing);
			check(&listing);
		}
	}
}

static uint64_t hand(const struct listing *listing, uint32_t row, enum span span)
{
	const uint64_t *tiers = listing->reaches[row].tiers;

	return tiers[TIER_SHARD] |
	       (span == SPAN_REACH ? tiers[TIER_SPILL] | tiers[TIER_BACKUPS] : 0);
}

static uint32_t row_named(const struct listing *listing, const json_t *name)
{
	for (uint32_t row = 0; row < listing->rows; row++) {
		json_auto_t *own = population_name(listing->population, row);

		if (json_equal(own, name))
			return row;
	}
	fail_msg("no tenant is called %s", json_string_value(name));
	return 0;
}

static void check_worst(const struct listing *listing, enum span span, json_t *worst, int highest)
{
	json_t *pair = json_object_get(worst, "tenants");

	assert_int_equal(integer_at(worst, "overlap"), highest);
	if (!highest)
		return;

	uint32_t a = row_named(listing, json_array_get(pair, 0));
	uint32_t b = row_named(listing, json_array_get(pair, 1));

	assert_int_not_equal(a, b);
	assert_int_equal(__builtin_popcountll(hand(listing, a, span) & hand(listing, b, span)),
			 highest);
}

/* Two anonymous tenants can fall in one slot, so there a row also pairs with itself. */
static void check_overlap(const struct listing *listing)
{
	for (enum span span = SPAN_SHARD; span <= SPAN_REACH; span++) {
		json_auto_t *result = overlap_describe(listing->population, span);
		double counts[MOST_SEATS + 1] = {0}, pairs = 0, identical = 0;
		int highest = 0;

		for (uint32_t i = 0; i < listing->rows * listing->rows; i++) {
			uint32_t a = i / listing->rows, b = i % listing->rows;
			uint64_t first = hand(listing, a, span), second = hand(listing, b, span);
			int common = __builtin_popcountll(first & second);

			if (a == b && listing->population->named)
				continue;
			pairs++;
			counts[common]++;
			identical += first == second;
			highest = MAX(highest, a == b ? 0 : common);
		}
		assert_true(flag_at(result, "exact"));
		for (uint32_t j = 0; j <= MOST_SEATS; j++)
			assert_near(json_real_value(
					    json_array_get(json_object_get(result, "overlap"), j)),
				    counts[j] / pairs, CLOSE);
		assert_near(number_at(result, "identical"), identical / pairs, CLOSE);
		assert_near(number_at(result, "any_overlap"), 1 - counts[0] / pairs, CLOSE);
		check_worst(listing, span, json_object_get(result, "worst"), highest);
	}
}

TEST(overlap_agrees_with_a_visit_to_every_pair)
{
	on_random_pools(check_overlap);
}

TEST(too_many_pairs_are_sampled_and_say_so)
{
	MODEL *model = load_pool("shard: {size: 20, mode: strict}", 100, 1);
	PLACEMENT *placement = place(model);
	struct population slots = population_of(placement, model->services.at, false);
	json_auto_t *result = overlap_describe(&slots, SPAN_SHARD);
	double total = 0, mean = 0;
	json_t *part;
	size_t common;

	json_array_foreach(json_object_get(result, "overlap"), common, part) {
		total += json_real_value(part);
		mean += (double)common * json_real_value(part);
	}
	assert_true(json_is_false(json_object_get(result, "exact")));
	assert_near(total, 1, CLOSE);
	assert_near(mean, 20.0 * 20 / 100, 0.1);
}

/* As shares of all tenants. */
struct flow {
	double seats[MOST_SEATS], out;
};

static struct flow flow_without(const struct listing *listing, uint64_t failed)
{
	const struct service *service = listing->population->service;
	struct flow flow = {0};

	for (const struct reach *reach = listing->reaches; reach < listing->reaches + listing->rows;
	     reach++) {
		double weights[MOST_SEATS] = {0}, total = 0;

		for (enum tier tier = 0; tier < TIERS && total == 0; tier++)
			for (uint32_t seat = 0; seat < service->backends.count; seat++)
				if (reach->tiers[tier] & ~failed & bit(seat))
					total += weights[seat] =
						reach->by_weight[tier]
							? service->backends.at[seat].weight
							: 1;
		for (uint32_t seat = 0; seat < MOST_SEATS && total > 0; seat++)
			flow.seats[seat] += weights[seat] / total / listing->rows;
		flow.out += total > 0 ? 0 : 1.0 / listing->rows;
	}
	return flow;
}

static uint32_t seat_of(const struct service *service, const char *name)
{
	return service_backend(service, name) - service->backends.at;
}

static double fair_share(const struct service *service, const struct flow *flow,
			 const struct backend *own)
{
	double load = 0, weight = 0;

	for_each(backend, service->backends) {
		if (backend->vacant || backend->backup || strcmp(backend->cell, own->cell) != 0)
			continue;
		load += flow->seats[backend - service->backends.at];
		weight += backend->weight;
	}
	return own->backup ? 0 : load * own->weight / weight;
}

static void check_load(const struct listing *listing)
{
	const struct service *service = listing->population->service;
	json_auto_t *result = load_describe(listing->population, &(struct ratios){0});
	struct flow flow = flow_without(listing, 0);
	json_t *entry;
	size_t i;

	assert_int_equal(json_array_size(result), service->by_name.count);
	json_array_foreach(result, i, entry) {
		uint32_t seat = seat_of(service, text_at(entry, "name")), tenants = 0;
		double fair = fair_share(service, &flow, &service->backends.at[seat]);

		for (uint32_t row = 0; row < listing->rows; row++)
			tenants += hand(listing, row, SPAN_SHARD) >> seat & 1;
		assert_int_equal(integer_at(entry, "tenants"), tenants);
		assert_near(number_at(entry, "load"), flow.seats[seat], CLOSE);
		assert_near(number_at(entry, "fair"), fair, CLOSE);
		assert_near(number_at(entry, "ratio"), share(flow.seats[seat], fair), CLOSE);
	}
}

TEST(load_agrees_with_following_every_tenant)
{
	on_random_pools(check_load);
}

static void check_failure(const struct listing *listing, const struct flow *before, json_t *entry,
			  uint64_t failed)
{
	struct flow after = flow_without(listing, failed);
	const char *hottest = text_at(entry, "hottest");
	double shifted = 0, rise = 0;

	for (uint32_t seat = 0; seat < MOST_SEATS; seat++) {
		shifted += failed & bit(seat) ? before->seats[seat] : 0;
		rise = MAX(rise, share(after.seats[seat], before->seats[seat]) - 1);
	}
	assert_near(number_at(entry, "shifted"), shifted, CLOSE);
	assert_near(number_at(entry, "out"), after.out - before->out, CLOSE);
	assert_near(number_at(entry, "rise"), rise, 10 * CLOSE);
	assert_int_equal(hottest != NULL, rise > CLOSE);
	if (hottest) {
		uint32_t seat = seat_of(listing->population->service, hottest);

		assert_near(after.seats[seat] / before->seats[seat] - 1, rise, 10 * CLOSE);
	}
}

static void check_failures(const struct listing *listing)
{
	const struct service *service = listing->population->service;
	json_auto_t *result = failures_describe(listing->population), *zones = json_object();
	struct flow before = flow_without(listing, 0);
	json_t *entry;
	size_t i;

	for_each(backend, service->by_name)
		if ((*backend)->zone)
			json_object_set(zones, (*backend)->zone, json_null());
	assert_int_equal(json_array_size(json_object_get(result, "zones")),
			 json_object_size(zones));
	assert_int_equal(json_array_size(json_object_get(result, "backends")),
			 service->by_name.count);
	json_array_foreach(json_object_get(result, "backends"), i, entry)
		check_failure(listing, &before, entry,
			      bit(seat_of(service, text_at(entry, "name"))));
	json_array_foreach(json_object_get(result, "zones"), i, entry) {
		uint64_t failed = 0;

		for_each(backend, service->backends)
			if (!text_compare(backend->zone, text_at(entry, "name")))
				failed |= bit(backend - service->backends.at);
		check_failure(listing, &before, entry, failed);
	}
}

TEST(failures_agree_with_following_every_tenant_again)
{
	on_random_pools(check_failures);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(overlap_agrees_with_a_visit_to_every_pair),
		cmocka_unit_test(too_many_pairs_are_sampled_and_say_so),
		cmocka_unit_test(load_agrees_with_following_every_tenant),
		cmocka_unit_test(failures_agree_with_following_every_tenant_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
