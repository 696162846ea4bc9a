/* Which tenant a name, an address or a tag stands for. */
#include "support.h"

#include "base/text.h"

enum { PREFIXES = 600 };

struct bits {
	uint8_t bytes[16];
	uint32_t length;
	bool ipv6;
};

static bool covers(const struct bits *outer, const struct bits *inner)
{
	if (outer->ipv6 != inner->ipv6 || outer->length > inner->length)
		return false;
	for (uint32_t i = 0; i < outer->length; i++)
		if ((outer->bytes[i / 8] ^ inner->bytes[i / 8]) & 0x80 >> i % 8)
			return false;
	return true;
}

/* A prefix that shares a random number of its first bits with `near`. */
static struct bits random_near(const struct bits *near, bool address)
{
	uint32_t width = near->ipv6 ? 128 : 32, shared = random_below(width + 1);
	struct bits bits = {.length = address ? width : 3 + random_below(width - 2),
			    .ipv6 = near->ipv6};

	for (uint32_t i = 0; i < bits.length; i++)
		bits.bytes[i / 8] |=
			(i < shared ? near->bytes[i / 8] : random_next()) & 0x80 >> i % 8;
	return bits;
}

static struct label label_of(const struct bits *bits)
{
	struct label label = {.kind = prefix_kind(bits->ipv6, bits->length)};

	memcpy(label.words, bits->bytes, sizeof(label.words));
	return label;
}

static int longest_plainly(const struct bits *prefixes, int count, const struct bits *wanted)
{
	int best = -1;

	for (int i = 0; i < count; i++)
		if (covers(&prefixes[i], wanted) &&
		    (best < 0 || prefixes[i].length > prefixes[best].length))
			best = i;
	return best;
}

TEST(the_longest_prefix_wins)
{
	/* The same bytes in both families, which must not match each other. */
	struct bits prefixes[PREFIXES] = {{{0x20, 0x01}, 16, false}, {{0x20, 0x01}, 16, true}};
	uint32_t misses = 0;
	TEXT_BUFFER(text);

	random_seed(1);
	for (int count = 2; count < PREFIXES;) {
		struct bits next = random_near(&prefixes[random_below(count)], false);
		int outer = longest_plainly(prefixes, count, &next);

		if (outer < 0 || prefixes[outer].length != next.length)
			prefixes[count++] = next;
	}
	text_add(&text, HEAD SERVICE "  backends: [10.0.0.1]\ntenants:\n");
	for (int i = 0; i < PREFIXES; i++) {
		struct label label = label_of(&prefixes[i]);

		text_add(&text, "- {name: t%d, prefixes: [\"%s\"]}\n", i, label_text(&label));
	}

	MODEL *model = load(text.bytes);

	for (int i = 0; i < 10000; i++) {
		struct bits wanted = random_near(&prefixes[random_below(PREFIXES)], i % 4);
		struct label label = label_of(&wanted);
		const struct rule *rule = model_rule(model, &label);

		assert_int_equal(rule ? strtol(rule->tenant->name + 1, NULL, 10) : -1,
				 longest_plainly(prefixes, PREFIXES, &wanted));
		misses += !rule;
	}
	assert_in_range(misses, 10, 5000);
}

static const char file[] = HEAD
	"tenants:\n"
	"- {name: north, prefixes: [198.51.100.0/24, \"2001:db8:17::/48\"], tags: [\"udp-payload:42\"]}\n"
	"- {name: inner, prefixes: [198.51.100.128/25], tags: [\"vlan:43\"]}\n"
	"- {name: cafe, prefixes: [198.51.100.255]}\n" SERVICE "  backends: [10.0.0.1]\n"
	"- name: dns\n"
	"  listen: [\"udp://192.0.2.1:53\"]\n"
	"  identify: {ipv4_prefix: 20, tag: {from: udp-payload, length: 2, trusted: [10.0.0.0/8]}}\n"
	"  backends: [10.0.0.1]\n";

TEST(text_names_its_tenant)
{
	static const char *const cases[][2] = {
		{"north", "north"},
		{"cafe", "cafe"},
		{"198.51.100.127", "north"},
		{"198.51.100.128", "inner"},
		{"198.51.100.255", "cafe"},
		{"198.51.100.192/26", "inner"},
		{"::ffff:198.51.100.1", "north"},
		{"2001:DB8:17:FFFF::1", "north"},
		{"198.51.101.0", "198.51.96.0/20"},
		{"203.0.112.0/20", "203.0.112.0/20"},
		{"2001:db8:18:1::1", "2001:db8:18::/48"},
		{"udp-payload:0x2A", "north"},
		{"udp-payload:43", "udp-payload:43"},
	};
	MODEL *model = load(file);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct identity identity;
		REPORT(report);

		assert_int_equal(
			identify(model, &model->services.at[1], cases[i][0], &identity, &report),
			0);

		json_auto_t *described = identity_describe(&identity, cases[i][0]);

		assert_string_equal(text_at(described, "tenant"), cases[i][1]);
	}
}

TEST(text_that_names_no_single_tenant_is_refused)
{
	static const char *const cases[][2] = {
		{"nort", "did you mean"},
		{"203.0.0.0/16", "spans several tenants"},
		{"198.51.100.256", "is not an IP address"},
		{"vlan:43", "does not read vlan tags"},
		{"udp-payload:65536", "longer than the 2 bytes"},
	};
	MODEL *model = load(file);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct identity identity;
		REPORT(report);

		assert_int_equal(
			identify(model, &model->services.at[1], cases[i][0], &identity, &report),
			-EINVAL);
		assert_contains(report_first(&report), cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_longest_prefix_wins),
		cmocka_unit_test(text_names_its_tenant),
		cmocka_unit_test(text_that_names_no_single_tenant_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
