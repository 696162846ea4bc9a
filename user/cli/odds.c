/* `odds`: what a shard size buys, and which size to choose. */
#include "analysis/odds.h"
#include "base/quantity.h"
#include "bounds.h"
#include "cli/cli.h"
#include "cli/view.h"

enum { MAX_ODDS_TENANTS = 4000000000, NEARBY_SIZES = 2, SHORT_OVERLAP = 32, SHORT_HANDS = 24 };

/* Safely above where a double starts to lose digits. */
#define LEAST_REAL 1e-300
#define LEAST_OVERLAP_SHOWN 1e-9

struct query {
	struct odds_question question;
	uint32_t size, tenants; /* 0 if not given */
	struct odds_target target;
};

static int read_blast_radius(const char *text, double *share, struct report *report)
{
	size_t digits = strspn(text, "0123456789.eE+-");
	char *end;

	*share = strtod(text, &end);
	if (!digits || end != text + digits || (*end && strcmp(end, "%") != 0))
		return misuse(report,
			      "--blast-radius \"%s\" is neither a percentage such as 0.1%% nor a "
			      "fraction such as 0.001",
			      text);
	*share /= *end ? 100 : 1;
	if (*share < LEAST_REAL || *share >= 1)
		return misuse(report, "--blast-radius %s must be at least %g and under 100%%%s",
			      text, LEAST_REAL,
			      !*end && *share >= 1 ? "; a percentage ends in %" : "");
	return 0;
}

static int read_target(struct invocation *invocation, struct query *query)
{
	const char *text = request_text(invocation->request, "blast-radius");
	struct report *report = invocation->report;
	uint32_t noisy = query->question.noisy;

	if (!query->tenants)
		return text ? misuse(report, "--blast-radius needs --tenants") : 0;
	if (query->tenants <= noisy)
		return misuse(report, "--tenants %u leaves nobody besides the %u noisy one%s",
			      query->tenants, noisy, plural(noisy));
	if (text)
		return read_blast_radius(text, &query->target.covered, report);
	query->target = (struct odds_target){1.0 / (query->tenants - noisy), .exclusive = true};
	return 0;
}

static int check_counts(const struct query *query, struct report *report)
{
	uint32_t backends = query->question.backends, zones = query->question.zones;

	if (!backends)
		return misuse(report, "odds needs --backends");
	if (!query->size && !query->tenants)
		return misuse(report, "odds needs --size, or --tenants to recommend one");
	if (MAX(query->size, zones) > backends)
		return misuse(report, "--%s %u is more than the %u backend%s",
			      query->size > zones ? "size" : "zones", MAX(query->size, zones),
			      backends, plural(backends));
	return 0;
}

static int read_query(struct invocation *invocation, struct query *query)
{
	struct odds_question *question = &query->question;
	const struct {
		const char *name;
		uint32_t limit, *value;
	} counts[] = {
		{"backends", ODDS_MAX_BACKENDS, &question->backends},
		{"size", ODDS_MAX_SIZE, &query->size},
		{"noisy", ODDS_MAX_NOISY, &question->noisy},
		{"zones", ODDS_MAX_ZONES, &question->zones},
		{"slots", MAX_SLOTS, &question->slots},
		{"tenants", MAX_ODDS_TENANTS, &query->tenants},
	};

	*query = (struct query){.question = {.noisy = 1, .zones = 1}};
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		int error =
			option_count(invocation, counts[i].name, counts[i].limit, counts[i].value);

		if (error)
			return error;
	}
	return check_counts(query, invocation->report) ?: read_target(invocation, query);
}

static int check_effort(const struct oddsmaker *maker, uint32_t size, struct report *report)
{
	uint32_t zones = maker->question.zones, lower = size - size % zones;

	if (odds_effort(maker, size, WITH_OVERLAP) <= 1)
		return 0;
	return refuse(report,
		      "shards of %u over %u zones are above the limit on work for a size that is "
		      "no multiple of the zones; try --size %u",
		      size, zones, lower ?: zones);
}

static json_t *number_json(mpf_srcptr number)
{
	char digits[48];

	if (!mpf_sgn(number) || mpf_cmp_d(number, LEAST_REAL) >= 0)
		return json_real(mpf_get_d(number));
	gmp_snprintf(digits, sizeof(digits), "%.14Fe", number);
	return number_literal(digits);
}

static json_t *expected_json(mpf_srcptr share, uint32_t tenants)
{
	NUMBERS(numbers);
	mpf_ptr count = numbers_new(&numbers, 1, PLAIN_BITS);

	if (!count)
		return NULL;
	mpf_mul_ui(count, share, tenants);
	return number_json(count);
}

static json_t *hands_json(const struct odds *odds)
{
	CLEANUP(free) char *digits = malloc(mpz_sizeinbase(odds->hands, 10) + 2);

	return digits ? json_string(mpz_get_str(digits, 10, odds->hands)) : NULL;
}

static json_t *describe_odds(const struct oddsmaker *maker, uint32_t size)
{
	const struct odds_question *question = &maker->question;
	CLEANUP(odds_free) struct odds *odds = odds_new(maker, size, WITH_OVERLAP);
	json_auto_t *overlap = json_array();

	if (!odds)
		return NULL;
	for (uint32_t i = 0; i <= size; i++)
		if (json_array_append_new(overlap, number_json(&odds->overlap[i])))
			return NULL;
	return json_pack("{si si si si so so so so sO so so}", "backends", question->backends,
			 "size", size, "noisy", question->noisy, "zones", question->zones, "slots",
			 question->slots ? json_integer(question->slots) : json_null(), "hands",
			 hands_json(odds), "identical", number_json(&odds->overlap[size]),
			 "any_overlap", number_json(odds->any_overlap), "overlap", overlap,
			 "covered", number_json(odds->covered), "touched",
			 number_json(odds->touched));
}

static json_t *describe_choice(const struct oddsmaker *maker, uint32_t size, uint32_t tenants)
{
	CLEANUP(odds_free) struct odds *odds = odds_new(maker, size, WITHOUT_OVERLAP);
	uint32_t others = tenants - maker->question.noisy;

	if (!odds)
		return NULL;
	return json_pack("{si so so so so so sf}", "size", size, "hands", hands_json(odds),
			 "covered", number_json(odds->covered), "tenants_out",
			 expected_json(odds->covered, others), "touched",
			 number_json(odds->touched), "tenants_touched",
			 expected_json(odds->touched, others), "pool_share",
			 (double)size / maker->question.backends);
}

/* The sizes around the advised one, and the one that was asked about. */
static json_t *describe_trade_off(const struct oddsmaker *maker, const struct query *query,
				  uint32_t advised)
{
	json_auto_t *rows = json_array();

	for (uint32_t size = 1; size <= MIN(maker->question.backends, ODDS_MAX_SIZE); size++) {
		bool nearby = size + NEARBY_SIZES >= advised && size <= advised + NEARBY_SIZES;

		if (size != query->size &&
		    (!nearby || odds_effort(maker, size, WITHOUT_OVERLAP) > 1))
			continue;
		if (json_array_append_new(rows, describe_choice(maker, size, query->tenants)))
			return NULL;
	}
	return json_incref(rows);
}

static json_t *describe_advice(const struct oddsmaker *maker, const struct query *query,
			       const struct odds_advice *advice)
{
	return json_pack(
		"{sI sf sb so si si sb so}", "tenants", (json_int_t)query->tenants, "blast_radius",
		query->target.covered, "default_target", query->target.exclusive, "recommended",
		advice->met ? json_integer(advice->size) : json_null(), "best", advice->size,
		"searched", advice->searched, "needs_slots", advice->needs_slots, "trade_off",
		describe_trade_off(maker, query, advice->size));
}

int run_odds(struct invocation *invocation)
{
	struct report *report = invocation->report;
	struct odds_advice advice = {0};
	struct query query;
	int error = read_query(invocation, &query);

	if (error)
		return error;

	CLEANUP(oddsmaker_free) struct oddsmaker *maker = oddsmaker_new(&query.question);

	if (!maker)
		return out_of_memory(report);
	if (query.size && check_effort(maker, query.size, report))
		return -EINVAL;
	if (query.tenants && odds_advise(maker, query.target, &advice))
		return out_of_memory(report);

	json_auto_t *result = describe_odds(maker, query.size ?: advice.size);

	if (!result || (query.tenants &&
			json_object_update_new(result, describe_advice(maker, &query, &advice))))
		return out_of_memory(report);
	invocation->result = json_incref(result);
	return 0;
}

struct figure {
	char text[48];
};

/* Rounds a number that is spelt in digits, whose exponent may be beyond any float's. */
static struct figure scientific(double mantissa, long exponent, int digits, const char *unit)
{
	struct figure out;

	snprintf(out.text, sizeof(out.text), "%.*g", digits, mantissa);

	bool carried = !strcmp(out.text, "10");

	snprintf(out.text, sizeof(out.text), "%.*ge%+ld%s", digits, carried ? 1 : mantissa,
		 exponent + carried, unit);
	return out;
}

static struct figure literal_figure(const char *literal, int shift, int digits, const char *unit)
{
	int length = (int)strcspn(literal, "e");
	char mantissa[32];

	snprintf(mantissa, sizeof(mantissa), "%.*s", length, literal);
	return scientific(strtod(mantissa, NULL), strtol(literal + length + 1, NULL, 10) + shift,
			  digits, unit);
}

static struct figure number_figure(const json_t *value, int digits)
{
	struct figure out;

	if (literal_at(value))
		return literal_figure(literal_at(value), 0, digits, "");
	snprintf(out.text, sizeof(out.text), "%.*g", digits, json_number_value(value));
	return out;
}

static struct figure percent_figure(const json_t *value)
{
	struct figure out;

	if (literal_at(value))
		return literal_figure(literal_at(value), 2, 3, "%");
	snprintf(out.text, sizeof(out.text), "%s", percent_text(json_number_value(value)));
	return out;
}

static struct figure tenants_figure(const json_t *value)
{
	struct figure out;

	if (json_number_value(value) < 100)
		return number_figure(value, 3);
	snprintf(out.text, sizeof(out.text), "%.0f", json_number_value(value));
	return out;
}

static struct figure hands_figure(const char *digits)
{
	struct figure out;

	if (strlen(digits) <= SHORT_HANDS) {
		snprintf(out.text, sizeof(out.text), "%s", digits);
		return out;
	}
	snprintf(out.text, sizeof(out.text), "%c.%.16s", digits[0], digits + 1);
	return scientific(strtod(out.text, NULL), (long)strlen(digits) - 1, 10, "");
}

static void add_chance(json_t *rows, json_t *label, const json_t *chance)
{
	json_array_append_new(rows, json_pack("{so ss ss}", "label", label, "chance",
					      percent_figure(chance).text, "probability",
					      number_figure(chance, 10).text));
}

static void view_chances(json_t *rows, const char *title)
{
	printf("\n");
	view_table(rows, COLUMNS(COLUMN(title, "label"), COLUMN("CHANCE", "chance"),
				 COLUMN("PROBABILITY", "probability")));
}

static void view_events(json_t *result)
{
	json_int_t noisy = integer_at(result, "noisy");
	const char *verb = noisy == 1 ? "tenant holds" : "tenants hold";
	json_auto_t *rows = json_array();

	add_chance(rows, json_string("two tenants have identical shards"),
		   json_object_get(result, "identical"));
	add_chance(rows, json_string("two tenants have any overlap"),
		   json_object_get(result, "any_overlap"));
	add_chance(rows, json_sprintf("%lld noisy %s all of another's shard", noisy, verb),
		   json_object_get(result, "covered"));
	add_chance(rows, json_sprintf("%lld noisy %s any of another's shard", noisy, verb),
		   json_object_get(result, "touched"));
	view_chances(rows, "EVENT");
}

static void view_overlap(json_t *overlap)
{
	json_auto_t *rows = json_array();
	json_t *chance;
	size_t i;

	json_array_foreach(overlap, i, chance)
		if (json_array_size(overlap) <= SHORT_OVERLAP + 1 ||
		    json_number_value(chance) >= LEAST_OVERLAP_SHOWN)
			add_chance(rows, json_integer((json_int_t)i), chance);
	view_chances(rows, "OVERLAP");
	if (json_array_size(rows) < json_array_size(overlap))
		printf("Every other overlap has a probability under %g; --json lists them.\n",
		       LEAST_OVERLAP_SHOWN);
}

static json_t *choice_row(json_t *choice, const char *note)
{
	return json_pack("{sO ss ss ss ss sO ss}", "size", json_object_get(choice, "size"), "hands",
			 hands_figure(text_at(choice, "hands")).text, "covered",
			 percent_figure(json_object_get(choice, "covered")).text, "out",
			 tenants_figure(json_object_get(choice, "tenants_out")).text, "touched",
			 tenants_figure(json_object_get(choice, "tenants_touched")).text, "pool",
			 json_object_get(choice, "pool_share"), "note", note);
}

static void view_trade_off(json_t *result)
{
	const char *note = integer_at(result, "recommended") ? "recommended" : "best";
	json_auto_t *rows = json_array();
	json_t *choice;
	size_t i;

	json_array_foreach(json_object_get(result, "trade_off"), i, choice) {
		bool advised = integer_at(choice, "size") == integer_at(result, "best");

		json_array_append_new(rows, choice_row(choice, advised ? note : ""));
	}
	printf("\n");
	view_table(rows,
		   COLUMNS(COLUMN("SIZE", "size"), COLUMN("HANDS", "hands"),
			   COLUMN("FULLY OUT", "covered"), COLUMN("TENANTS OUT", "out"),
			   COLUMN("TENANTS TOUCHED", "touched"),
			   COLUMN("POOL SHARE", "pool", .percent = true), COLUMN("NOTE", "note")));
}

static void view_advice(json_t *result)
{
	json_int_t noisy = integer_at(result, "noisy"), best = integer_at(result, "best");
	json_int_t others = integer_at(result, "tenants") - noisy;
	json_int_t searched = integer_at(result, "searched");

	printf("\nTarget: %lld noisy tenant%s ", noisy, noisy == 1 ? " takes" : "s take");
	if (flag_at(result, "default_target"))
		printf("fewer than one");
	else
		printf("at most %s", percent_text(number_at(result, "blast_radius")));
	printf(" of the other %lld fully out, on average.\n", others);
	if (integer_at(result, "recommended"))
		printf("Recommended size: %lld, the smallest that meets it.\n", best);
	else if (flag_at(result, "needs_slots"))
		printf("No size meets it, because slot collisions alone exceed it: raise --slots. "
		       "The best size is %lld.\n",
		       best);
	else if (searched < integer_at(result, "backends"))
		printf("No size up to %lld meets it. The best of them is %lld.\n", searched, best);
	else
		printf("No size meets it: that takes more backends. The best size is %lld.\n",
		       best);
	view_trade_off(result);
}

void view_odds(json_t *result)
{
	json_int_t backends = integer_at(result, "backends"), zones = integer_at(result, "zones");
	json_int_t slots = integer_at(result, "slots");
	const char *hands = text_at(result, "hands");

	printf("Shards of %lld on %lld backend%s", integer_at(result, "size"), backends,
	       plural(backends));
	if (zones > 1)
		printf(" in %lld zones", zones);
	if (slots)
		printf(", with %lld slot%s", slots, plural(slots));
	printf(": %s hand%s\n", hands_figure(hands).text, strcmp(hands, "1") != 0 ? "s" : "");
	view_events(result);
	view_overlap(json_object_get(result, "overlap"));
	if (json_object_get(result, "tenants"))
		view_advice(result);
}
