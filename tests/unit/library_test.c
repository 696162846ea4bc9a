/* libshardlb through its header. tests/e2e/package.bats compares the installed one with the CLI. */
#include "support.h"

#include <pthread.h>

#include "library/shardlb.h"

#define POOL                                                                                    \
	"tenants: [{name: north, prefixes: [198.51.100.0/24], class: gold},\n"                  \
	"          {name: south, tags: [\"vlan:17\"], class: whale}]\n" SERVICE                 \
	"  forward: snat\n"                                                                     \
	"  identify: {tag: {from: vlan, trusted: [10.0.0.0/8]}}\n"                              \
	"  shard: {size: 2, spill: 1}\n"                                                        \
	"  salts: {north: 3}\n"                                                                 \
	"  classes: {gold: {shard: {spill: all}}, whale: {cell: big}}\n"                        \
	"  cells: {big: {dedicated: true}}\n"                                                   \
	"  backends: [10.0.1.1, 10.0.1.2, 10.0.1.3, 10.0.1.4, 10.0.1.5, 10.0.1.6,\n"            \
	"    {address: 10.0.2.1, backup: true}, {seat: s, vacant: true, cell: big, zone: a},\n" \
	"    {name: b, address: \"10.0.3.1\", port: 81, cell: big, zone: b, weight: 7, drain: true}]\n"

enum { THREADS = 4, TENANTS = 250, ROUNDS = 20 };

static struct shardlb_config *parse(const char *text)
{
	struct shardlb_config *config;
	char *error = "stale";

	assert_int_equal(shardlb_config_parse(text, strlen(text), &config, &error), 0);
	assert_null(error);
	return config;
}

/* In the form of reach_text(); empty if it fails. */
static void describe(struct shardlb_config *config, const char *tenant, struct text *text)
{
	const struct shardlb_backend *backend;
	struct shardlb_reach *reach;

	text_add(text, "%s", "");
	if (shardlb_place(config, "api", tenant, &reach, NULL))
		return;
	text_add(text, "%s:", shardlb_reach_cell(reach));
	for (enum shardlb_tier tier = SHARDLB_SHARD; tier <= SHARDLB_BACKUPS; tier++) {
		text_add(text, "%s", tier ? " |" : "");
		for (size_t rank = 0; (backend = shardlb_reach_backend(reach, tier, rank)); rank++)
			text_add(text, " %s", backend->name);
	}
	shardlb_reach_free(reach);
}

TEST(it_places_names_addresses_and_tags_as_the_balancer_does)
{
	static const char *const tenants[] = {"north", "198.51.100.9", "203.0.113.5", "2001:db8::1",
					      "vlan:18"};
	struct shardlb_config *config = parse(HEAD POOL);
	MODEL *model = load(HEAD POOL);

	for (size_t i = 0; i < ARRAY_SIZE(tenants); i++) {
		TEXT_BUFFER(text);

		describe(config, tenants[i], &text);
		assert_string_equal(text.bytes, reach_text(model, tenants[i]));
	}
	shardlb_config_free(config);
}

TEST(a_reach_describes_its_backends_and_leaves_vacant_seats_out)
{
	struct shardlb_config *config = parse(HEAD POOL);
	struct shardlb_reach *reach;

	assert_int_equal(shardlb_place(config, "api", "vlan:17", &reach, NULL), 0);
	assert_string_equal(shardlb_reach_tenant(reach), "south");
	assert_string_equal(shardlb_reach_cell(reach), "big");
	assert_int_equal(shardlb_reach_count(reach, SHARDLB_SHARD), 1);
	assert_int_equal(shardlb_reach_count(reach, SHARDLB_BACKUPS), 0);
	assert_null(shardlb_reach_backend(reach, SHARDLB_SHARD, 1));
	assert_null(shardlb_reach_backend(reach, SHARDLB_BACKUPS + 1, 0));

	const struct shardlb_backend *backend = shardlb_reach_backend(reach, SHARDLB_SHARD, 0);

	assert_string_equal(backend->name, "b");
	assert_string_equal(backend->address, "10.0.3.1");
	assert_string_equal(backend->zone, "b");
	assert_int_equal(backend->port, 81);
	assert_int_equal(backend->weight, 7);
	assert_true(backend->draining);
	shardlb_reach_free(reach);
	shardlb_config_free(config);
}

static void check_failure(int status, int expected, const void *result, char *error,
			  const char *part)
{
	assert_int_equal(status, expected);
	assert_null(result);
	assert_contains(error, part);
	assert_int_not_equal(error[strlen(error) - 1], '\n');
	free(error);
}

TEST(a_failure_gives_a_code_and_its_reasons)
{
	static const struct {
		const char *text, *reason;
		int status;
	} files[] = {
		{"interfaces: [eth0]\n" POOL, "sets no key", -ENOKEY},
		{HEAD "max_flows: many\n" POOL, "the text:3:12: max_flows", -EINVAL},
		{"interfaces: [eth0]\nkey_file: /absent\n" POOL, "cannot read /absent", -EINVAL},
		{"", "empty", -EINVAL},
	};
	struct shardlb_config *config;
	struct shardlb_reach *reach;
	char *error;
	int status;

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		status =
			shardlb_config_parse(files[i].text, strlen(files[i].text), &config, &error);
		check_failure(status, files[i].status, config, error, files[i].reason);
	}
	status = shardlb_config_read("/absent", &config, &error);
	check_failure(status, -ENOENT, config, error, "cannot read /absent");
	assert_int_equal(shardlb_config_read("/absent", &config, NULL), -ENOENT);
	shardlb_config_free(config);

	config = parse(HEAD POOL);
	status = shardlb_place(config, "apu", "north", &reach, &error);
	check_failure(status, -ENOENT, reach, error, "api");
	status = shardlb_place(config, "api", "10.0.0.0/8", &reach, &error);
	check_failure(status, -EINVAL, reach, error, "spans several tenants");
	status = shardlb_place(config, "api", "\xff\n", &reach, &error);
	check_failure(status, -EINVAL, reach, error, "??");
	shardlb_config_free(config);
}

struct worker {
	pthread_t thread;
	struct shardlb_config *config;
	struct text text;
};

static void *place_many(void *data)
{
	struct worker *worker = data;
	char tenant[32];

	for (int i = 0; i < ROUNDS * TENANTS; i++) {
		snprintf(tenant, sizeof(tenant), "100.64.%d.1", i % TENANTS);
		describe(worker->config, tenant, &worker->text);
	}
	return NULL;
}

TEST(threads_share_a_configuration)
{
	struct worker alone = {.config = parse(HEAD POOL)}, workers[THREADS] = {0};
	struct shardlb_config *shared = parse(HEAD POOL);

	place_many(&alone);
	assert_contains(alone.text.bytes, "10.0.2.1");
	for (int i = 0; i < THREADS; i++) {
		workers[i].config = shared;
		assert_int_equal(pthread_create(&workers[i].thread, NULL, place_many, &workers[i]),
				 0);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(workers[i].thread, NULL);
	for (int i = 0; i < THREADS; i++) {
		assert_true(!strcmp(workers[i].text.bytes, alone.text.bytes));
		text_free(&workers[i].text);
	}
	text_free(&alone.text);
	shardlb_config_free(alone.config);
	shardlb_config_free(shared);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_places_names_addresses_and_tags_as_the_balancer_does),
		cmocka_unit_test(a_reach_describes_its_backends_and_leaves_vacant_seats_out),
		cmocka_unit_test(a_failure_gives_a_code_and_its_reasons),
		cmocka_unit_test(threads_share_a_configuration),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
