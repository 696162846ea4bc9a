/* Stability and agreement, on random pools with weights, uneven zones, cells, salts and backups. */
#include "support.h"

#include "placement/placement.h"

enum { POOLS = 120, MOST_SEATS = 60, CELLS = 3, NAMED = 30, SLOTS = 100, TENANTS = NAMED + SLOTS };

/* The last cell is dedicated. */
static const char *const cell_names[CELLS] = {"default", "east", "big"};

struct seat {
	uint32_t weight, zone, cell;
	bool backup, absent;
};

struct pool {
	struct seat seats[MOST_SEATS];
	uint32_t count, size, salts[NAMED];
	bool zoned;
};

/* Backends as a set, by the number in their seat's name. */
typedef uint64_t seat_set;

struct hand {
	uint32_t cell, sizes[TIERS];
	uint8_t members[MOST_SEATS];
	seat_set tiers[TIERS];
};

static struct pool random_pool(uint64_t seed)
{
	struct pool pool = {0};

	random_seed(seed);
	pool.count = CELLS + 1 + random_below(MOST_SEATS - CELLS);
	pool.size = 1 + random_below(6);
	pool.zoned = seed % 2;
	for (uint32_t i = 0; i < pool.count; i++) {
		struct seat *seat = &pool.seats[i];

		seat->weight = seed % 3 ? 1 + random_below(5) : 1;
		seat->zone = random_below(1 + random_below(4));
		/* The first seats give each cell a primary, and stay. */
		seat->cell = i < CELLS ? i : random_below(1 + random_below(CELLS));
		seat->backup = i >= CELLS && !random_below(4);
	}
	for (uint32_t i = 0; i < NAMED; i++)
		pool.salts[i] = random_below(3);
	return pool;
}

static void make_order(uint32_t *order, uint32_t count, bool shuffled)
{
	for (uint32_t i = 0; i < count; i++) {
		uint32_t other = shuffled ? random_below(i + 1) : i;

		order[i] = i;
		order[i] = order[other];
		order[other] = i;
	}
}

enum disguise { PLAIN, SHUFFLED, REPLACED };

static void write_seat(struct text *text, const struct pool *pool, uint32_t i, bool replaced)
{
	const struct seat *seat = &pool->seats[i];

	if (!replaced)
		text_open_backend(text, i);
	else if (i % 5 == 4)
		text_add(text, "  - {seat: w%u, vacant: true", i);
	else
		text_add(text, "  - {seat: w%u, name: new%u, address: \"2001:db8::%u\", drain: %s",
			 i, MOST_SEATS - i, MOST_SEATS - i, i % 2 ? "true" : "false");
	if (pool->zoned)
		text_add(text, ", zone: z%u", seat->zone);
	text_add(text, ", weight: %u, cell: %s, backup: %s}\n", seat->weight,
		 cell_names[seat->cell], seat->backup ? "true" : "false");
}

static struct model *load_as(const struct pool *pool, enum disguise disguise)
{
	static const char *const classes[] = {"", ", class: gold", ", class: whale"};
	uint32_t tenants[NAMED], seats[MOST_SEATS];
	TEXT_BUFFER(text);

	make_order(tenants, NAMED, disguise == SHUFFLED);
	make_order(seats, pool->count, disguise == SHUFFLED);
	text_add(&text, HEAD "tenants:\n");
	for (uint32_t i = 0; i < NAMED; i++)
		text_add(&text, "- {name: t%02u%s}\n", tenants[i], classes[tenants[i] % 3]);
	text_add(&text,
		 "services:\n- name: %s\n"
		 "  identify: {slots: %d}\n"
		 "  shard: {size: %u}\n"
		 "  cells: {east: {weight: 2}, big: {dedicated: true}}\n"
		 "  classes: {gold: {shard: {size: %u}}, whale: {cell: big}}\n"
		 "  salts:\n",
		 disguise == REPLACED ? "web\n  listen: udp://192.0.2.9:53"
				      : "api\n  listen: tcp://192.0.2.1:443",
		 SLOTS, pool->size, pool->size + 2);
	for (uint32_t i = 0; i < NAMED; i++)
		text_add(&text, "    t%02u: %u\n", tenants[i], pool->salts[tenants[i]]);
	text_add(&text, "  backends:\n");
	for (uint32_t i = 0; i < pool->count; i++)
		if (!pool->seats[seats[i]].absent)
			write_seat(&text, pool, seats[i], disguise == REPLACED);
	return load(text.bytes);
}

static void read_hand(const struct service *service, const uint16_t *row, struct hand *hand)
{
	const struct shape *shape = row_shape(service, row);

	for (uint32_t cell = 0; cell < CELLS; cell++)
		if (!strcmp(cell_names[cell], shape->cell->name))
			hand->cell = cell;
	for (uint32_t tier = 0, at = 0; tier < TIERS; tier++) {
		hand->sizes[tier] = shape->sizes[tier];
		for (uint32_t i = 0; i < shape->sizes[tier]; i++, at++) {
			hand->members[at] =
				strtoul(service->backends.at[row[1 + at]].seat + 1, NULL, 10);
			hand->tiers[tier] |= 1ULL << hand->members[at];
		}
	}
}

/* The named tenants' hands, then the slots'. */
static void deal_all(const struct pool *pool, enum disguise disguise, struct hand *hands)
{
	MODEL *model = load_as(pool, disguise);
	DEALER *dealer = dealer_of(model);
	uint16_t row[MAX_ROW];

	memset(hands, 0, TENANTS * sizeof(*hands));
	for (uint32_t i = 0; i < TENANTS; i++) {
		struct identity identity = {.named = i < NAMED ? &model->tenants.at[i] : NULL,
					    .slot = i - NAMED};

		deal_identity(dealer, model->services.at, &identity, row);
		read_hand(model->services.at, row, &hands[i]);
	}
}

static uint32_t members(seat_set set)
{
	return __builtin_popcountll(set);
}

static seat_set group_of(const struct pool *pool, uint32_t cell, bool backup)
{
	seat_set set = 0;

	for (uint32_t i = 0; i < pool->count; i++)
		if (pool->seats[i].cell == cell && pool->seats[i].backup == backup)
			set |= 1ULL << i;
	return set;
}

/* True if the set changed, which only the seat's coming may cause, and by one member. */
static bool check_stable(seat_set with, seat_set without, seat_set seat)
{
	assert_int_equal(with & ~without, with & seat);
	assert_in_range(members(without & ~with), 0, members(with & seat));
	return with != without;
}

TEST(one_backend_changes_at_most_one_member)
{
	struct hand with[TENANTS], without[TENANTS];
	uint32_t changes = 0;

	for (uint64_t seed = 0; seed < POOLS; seed++) {
		struct pool pool = random_pool(seed);

		deal_all(&pool, PLAIN, with);
		for (int round = 0; round < 3; round++) {
			uint32_t gone = CELLS + random_below(pool.count - CELLS);

			pool.seats[gone].absent = true;
			deal_all(&pool, PLAIN, without);
			pool.seats[gone].absent = false;
			for (uint32_t i = 0; i < TENANTS; i++) {
				const seat_set *a = with[i].tiers, *b = without[i].tiers;

				assert_int_equal(with[i].cell, without[i].cell);
				changes += check_stable(a[TIER_SHARD], b[TIER_SHARD], 1ULL << gone);
				check_stable(a[TIER_SHARD] | a[TIER_SPILL],
					     b[TIER_SHARD] | b[TIER_SPILL], 1ULL << gone);
				/* The backups number k, which shrinks with a small cell. */
				if (with[i].sizes[TIER_SHARD] == without[i].sizes[TIER_SHARD])
					check_stable(a[TIER_BACKUPS], b[TIER_BACKUPS],
						     1ULL << gone);
			}
		}
	}
	assert_true(changes > POOLS);
}

TEST(tiers_have_their_exact_size_and_stay_in_the_cell)
{
	struct hand hands[TENANTS];

	for (uint64_t seed = 0; seed < POOLS; seed++) {
		struct pool pool = random_pool(seed);

		deal_all(&pool, PLAIN, hands);
		for (uint32_t i = 0; i < TENANTS; i++) {
			const seat_set *tiers = hands[i].tiers;
			seat_set primaries = group_of(&pool, hands[i].cell, false);
			seat_set backups = group_of(&pool, hands[i].cell, true);
			bool gold = i < NAMED && i % 3 == 1, whale = i < NAMED && i % 3 == 2;
			uint32_t k = MIN(pool.size + 2 * gold, members(primaries));

			assert_int_equal(hands[i].cell == CELLS - 1, whale);
			assert_int_equal(members(tiers[TIER_SHARD] & primaries), k);
			assert_int_equal(
				members(tiers[TIER_SPILL] & primaries & ~tiers[TIER_SHARD]),
				MIN(k, members(primaries) - k));
			assert_int_equal(members(tiers[TIER_BACKUPS] & backups),
					 MIN(k, members(backups)));
			for (enum tier tier = 0; tier < TIERS; tier++)
				assert_int_equal(members(tiers[tier]), hands[i].sizes[tier]);
		}
	}
}

TEST(a_shard_is_a_prefix_of_the_next_size)
{
	struct hand small[TENANTS], large[TENANTS];

	for (uint64_t seed = 0; seed < POOLS; seed++) {
		struct pool pool = random_pool(seed);

		deal_all(&pool, PLAIN, small);
		pool.size++;
		deal_all(&pool, PLAIN, large);
		for (uint32_t i = 0; i < TENANTS; i++)
			assert_memory_equal(small[i].members, large[i].members,
					    small[i].sizes[TIER_SHARD]);
	}
}

static void check_zones(const struct pool *pool, const struct hand *hand)
{
	uint32_t taken[4] = {0}, most = 0;
	seat_set left = group_of(pool, hand->cell, false) & ~hand->tiers[TIER_SHARD];

	for (uint32_t i = 0; i < hand->sizes[TIER_SHARD]; i++) {
		uint32_t count = ++taken[pool->seats[hand->members[i]].zone];

		most = MAX(most, count);
	}
	for (uint32_t i = 0; i < pool->count; i++)
		if (left >> i & 1)
			assert_in_range(most - taken[pool->seats[i].zone], 0, 1);
}

TEST(a_zone_falls_behind_only_when_it_runs_out)
{
	struct hand hands[TENANTS];

	for (uint64_t seed = 0; seed < POOLS; seed++) {
		struct pool pool = random_pool(seed);

		pool.zoned = true;
		deal_all(&pool, PLAIN, hands);
		for (uint32_t i = 0; i < TENANTS; i++)
			check_zones(&pool, &hands[i]);
	}
}

TEST(a_salt_moves_one_tenant_within_its_cell)
{
	struct hand before[TENANTS], after[TENANTS];
	uint32_t moved = 0;

	for (uint64_t seed = 0; seed < POOLS; seed++) {
		struct pool pool = random_pool(seed);
		uint32_t salted = random_below(NAMED);

		deal_all(&pool, PLAIN, before);
		pool.salts[salted]++;
		deal_all(&pool, PLAIN, after);
		assert_int_equal(before[salted].cell, after[salted].cell);
		moved += before[salted].tiers[TIER_SHARD] != after[salted].tiers[TIER_SHARD];
		memcpy(&after[salted], &before[salted], sizeof(*after));
		assert_memory_equal(before, after, sizeof(before));
	}
	/* A shard that is its whole cell has nowhere to go. */
	assert_true(moved > POOLS / 3);
}

TEST(only_the_key_and_the_seats_count)
{
	struct hand plain[TENANTS], other[TENANTS];

	for (uint64_t seed = 0; seed < POOLS; seed++) {
		struct pool pool = random_pool(seed);

		deal_all(&pool, PLAIN, plain);
		deal_all(&pool, SHUFFLED, other);
		assert_memory_equal(plain, other, sizeof(plain));
		deal_all(&pool, REPLACED, other);
		assert_memory_equal(plain, other, sizeof(plain));
	}
}

static struct placement *build(const struct pool *pool, enum disguise disguise,
			       const struct placement *previous)
{
	MODEL *model = load_as(pool, disguise);
	struct placement *placement = NULL;
	REPORT(report);

	assert_int_equal(placement_build(model, NULL, FOR_ANALYSIS, previous, &placement, &report),
			 0);
	return placement;
}

static void assert_tables_equal(const struct table *a, const struct table *b)
{
	assert_int_equal(table_bytes(a), table_bytes(b));
	assert_memory_equal(a->words, b->words, table_bytes(a));
}

static void change_one_input(struct pool *pool, uint32_t step)
{
	struct seat *seat = &pool->seats[CELLS + random_below(pool->count - CELLS)];

	switch (step % 7) {
	case 0:
		seat->absent ^= true;
		break;
	case 1:
		seat->weight++;
		break;
	case 2:
		seat->zone++;
		break;
	case 3:
		seat->cell = (seat->cell + 1) % CELLS;
		break;
	case 4:
		seat->backup ^= true;
		break;
	case 5:
		pool->salts[random_below(NAMED)]++;
		break;
	default:
		pool->size = pool->size % 6 + 1;
	}
}

/* Tables are reused by a digest of their inputs, so an input that it missed would show here. */
TEST(history_leaves_no_trace)
{
	for (uint64_t seed = 0; seed < 48; seed++) {
		struct pool pool = random_pool(seed);
		CLEANUP(placement_free) struct placement *running = build(&pool, PLAIN, NULL);

		for (uint32_t step = 0; step < 21; step++) {
			change_one_input(&pool, step);

			CLEANUP(placement_free) struct placement *old = running;
			CLEANUP(placement_free)
			struct placement *fresh = build(&pool, SHUFFLED, NULL);

			running = build(&pool, PLAIN, old);
			assert_tables_equal(running->services->anonymous,
					    fresh->services->anonymous);
			assert_tables_equal(running->services->named, fresh->services->named);
			assert_int_equal(placement_fingerprint(running),
					 placement_fingerprint(fresh));
		}
	}
}

TEST(a_new_key_changes_the_tables_and_the_fingerprint)
{
	MODEL *first = load_pool("shard: {size: 3}\n  identify: {slots: 100}", 30, 1);
	MODEL *second = load_pool("shard: {size: 3}\n  identify: {slots: 100}", 30, 1);
	CLEANUP(placement_free) struct placement *a = NULL;
	CLEANUP(placement_free) struct placement *b = NULL;
	REPORT(report);

	second->key[KEY_BYTES - 1] ^= 1;
	assert_int_equal(placement_build(first, NULL, FOR_ANALYSIS, NULL, &a, &report), 0);
	assert_int_equal(placement_build(second, NULL, FOR_ANALYSIS, a, &b, &report), 0);
	for (uint32_t slot = 0; slot < 100; slot++)
		assert_memory_not_equal(table_row(a->services->anonymous, slot),
					table_row(b->services->anonymous, slot),
					7 * sizeof(uint16_t));
	assert_int_not_equal(placement_fingerprint(a), placement_fingerprint(b));
}

static void check_short_row(const struct service *service, const uint16_t *listed,
			    const uint16_t *complete)
{
	const struct shape *shape = row_shape(service, complete);

	assert_int_equal(*listed++, *complete++);
	for (enum tier tier = 0; tier < TIERS; tier++) {
		assert_memory_equal(listed, complete, shape_listed(shape, tier) * sizeof(*listed));
		listed += shape_listed(shape, tier);
		complete += shape->sizes[tier];
	}
}

/* The data path reads the tables, and the CLI deals complete rows. */
TEST(tables_agree_with_complete_rows)
{
	for (uint64_t seed = 0; seed < POOLS; seed++) {
		struct pool pool = random_pool(seed);
		CLEANUP(placement_free) struct placement *placement = build(&pool, PLAIN, NULL);
		const struct model *model = placement->model;
		DEALER *dealer = dealer_of(model);
		uint16_t row[MAX_ROW];

		for (uint32_t i = 0; i < SLOTS; i++) {
			deal_slot(dealer, i, row);
			check_short_row(model->services.at,
					table_row(placement->services->anonymous, i), row);
		}
		for (uint32_t i = 0; i < NAMED; i++) {
			deal_tenant(dealer, &model->tenants.at[i], pool.salts[i], row);
			check_short_row(model->services.at,
					table_row(placement->services->named, i), row);
		}
	}
}

TEST(ranks_by_bucket_are_revised_to_what_they_would_be_anew)
{
	static const uint32_t pools[][2] = {{12, 1}, {14, 1}, {11, 1}, {11, 2}};
	CLEANUP(placement_free) struct placement *running = NULL;
	REPORT(report);

	for (size_t i = 0; i < ARRAY_SIZE(pools); i++) {
		MODEL *model = load_pool("identify: {slots: 1}", pools[i][0], pools[i][1]);
		CLEANUP(placement_free) struct placement *old = running;
		CLEANUP(placement_free) struct placement *fresh = NULL;

		assert_int_equal(
			placement_build(model, NULL, FOR_DATA_PATH, old, &running, &report), 0);
		assert_int_equal(placement_build(model, NULL, FOR_DATA_PATH, NULL, &fresh, &report),
				 0);
		assert_tables_equal(running->services->ranks[0][0], fresh->services->ranks[0][0]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_backend_changes_at_most_one_member),
		cmocka_unit_test(tiers_have_their_exact_size_and_stay_in_the_cell),
		cmocka_unit_test(a_shard_is_a_prefix_of_the_next_size),
		cmocka_unit_test(a_zone_falls_behind_only_when_it_runs_out),
		cmocka_unit_test(a_salt_moves_one_tenant_within_its_cell),
		cmocka_unit_test(only_the_key_and_the_seats_count),
		cmocka_unit_test(history_leaves_no_trace),
		cmocka_unit_test(ranks_by_bucket_are_revised_to_what_they_would_be_anew),
		cmocka_unit_test(a_new_key_changes_the_tables_and_the_fingerprint),
		cmocka_unit_test(tables_agree_with_complete_rows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
