/*
 * The walk picks a count for one zone after another, large zones first. Both chances are carried
 * along as polynomials whose exponent is the number of extras that the zones so far have given.
 */
#include <math.h>

#include "analysis/odds_internal.h"

enum event { HELD, MISSED, EVENTS };

/* For a zone of one kind, by the number of its backends that are in the set. */
struct zone_table {
	uint32_t most;
	mpf_ptr alike;
	mpf_ptr chances[EVENTS][2]; /* as the zone gives no extra, or one */
};

struct walk {
	const struct deal *deal;
	struct zone_table tables[ZONE_KINDS];
	mpf_ptr extra_chances, product;
	mpf_ptr alike, polynomials[EVENTS]; /* by the number of zones done */
	subset_visitor *visit;
	void *context;
};

/* Counts never rise among zones of a kind, which visits each multiset of them once. */
struct position {
	uint32_t zones, members;
	uint32_t full;	    /* zones whose count needs an extra */
	uint32_t last, run; /* the latest count, and how many zones of its kind have it */
};

/* The chances that 0, 1, ... `most` given backends of a zone are all among `some` random ones. */
static mpf_ptr chances_among(struct numbers *numbers, mp_bitcnt_t bits, uint32_t most,
			     uint32_t some, uint32_t backends)
{
	mpf_ptr chances = numbers_new(numbers, most + 1, bits);

	mpf_set_ui(chances, 1);
	for (uint32_t i = 0; i < MIN(most, some); i++)
		number_scale(&chances[i + 1], &chances[i], some - i, backends - i);
	return chances;
}

static void fill_table(struct zone_table *table, const struct deal *deal, uint32_t backends,
		       struct numbers *numbers, mp_bitcnt_t bits)
{
	uint32_t most = table->most = MIN(deal->each + !!deal->extras, backends);

	table->alike = numbers_new(numbers, most + 1, bits);
	mpf_set_ui(table->alike, 1);
	for (uint32_t i = 0; i < most; i++)
		number_scale(&table->alike[i + 1], &table->alike[i], backends - i, i + 1);
	for (uint32_t extra = 0; extra <= !!deal->extras; extra++) {
		uint32_t given = MIN(deal->each + extra, backends);

		table->chances[HELD][extra] = chances_among(numbers, bits, most, given, backends);
		table->chances[MISSED][extra] =
			chances_among(numbers, bits, most, backends - given, backends);
	}
}

/* With fewer extras from the first `zones`, the others could not make up the rest. */
static uint32_t fewest_extras(const struct deal *deal, uint32_t zones)
{
	return deal->extras - MIN(deal->extras, deal->zones - zones);
}

static mpf_ptr polynomial_at(const struct walk *walk, enum event event, uint32_t zones)
{
	return walk->polynomials[event] + (size_t)zones * (walk->deal->extras + 1);
}

static void multiply_in(struct walk *walk, enum event event, const struct zone_table *table,
			uint32_t zone, uint32_t count)
{
	const struct deal *deal = walk->deal;
	mpf_srcptr from = polynomial_at(walk, event, zone);
	mpf_ptr to = polynomial_at(walk, event, zone + 1);

	for (uint32_t i = fewest_extras(deal, zone + 1); i <= MIN(zone + 1, deal->extras); i++) {
		mpf_mul(&to[i], &from[i], &table->chances[event][0][count]);
		if (i) {
			mpf_mul(walk->product, &from[i - 1], &table->chances[event][1][count]);
			mpf_add(&to[i], &to[i], walk->product);
		}
		/* After the last large zone, the exponent is what the extras' chance depends on. */
		if (zone + 1 == deal->groups[LARGE_ZONE].zones)
			mpf_mul(&to[i], &to[i], &walk->extra_chances[i]);
	}
}

static void arrive(struct walk *walk, uint32_t members)
{
	uint32_t zones = walk->deal->zones, extras = walk->deal->extras;
	struct subset subset = {.members = members,
				.alike = &walk->alike[zones],
				.held = polynomial_at(walk, HELD, zones) + extras,
				.missed = polynomial_at(walk, MISSED, zones) + extras};

	walk->visit(&subset, walk->context);
}

static void descend(struct walk *walk, struct position at)
{
	const struct deal *deal = walk->deal;
	uint32_t large = deal->groups[LARGE_ZONE].zones;
	const struct zone_table *table = &walk->tables[at.zones < large ? LARGE_ZONE : SMALL_ZONE];
	uint32_t of_kind = at.zones < large ? at.zones : at.zones - large;
	uint32_t most = MIN(of_kind ? at.last : table->most, deal->each + (at.full < deal->extras));

	for (uint32_t count = 0; count <= most; count++) {
		struct position next = {.zones = at.zones + 1,
					.members = at.members + count,
					.full = at.full + (count > deal->each),
					.last = count,
					.run = of_kind && count == at.last ? at.run + 1 : 1};
		mpf_ptr alike = &walk->alike[next.zones];

		mpf_mul(alike, &walk->alike[at.zones], &table->alike[count]);
		number_scale(alike, alike, of_kind + 1, next.run);
		for (enum event event = 0; event < EVENTS; event++)
			multiply_in(walk, event, table, at.zones, count);
		if (next.zones < deal->zones)
			descend(walk, next);
		else
			arrive(walk, next.members);
	}
}

void subsets_walk(const struct deal *deal, mp_bitcnt_t bits, subset_visitor *visit, void *context)
{
	NUMBERS(numbers);
	size_t levels = deal->zones + 1, terms = deal->extras + 1;
	struct walk walk = {.deal = deal, .visit = visit, .context = context};

	walk.product = numbers_new(&numbers, 1, bits);
	walk.extra_chances = numbers_new(&numbers, terms, bits);
	deal_extra_chances(deal, bits, walk.extra_chances);
	walk.alike = numbers_new(&numbers, levels, bits);
	mpf_set_ui(walk.alike, 1);
	for (enum zone_kind kind = 0; kind < ZONE_KINDS; kind++)
		if (deal->groups[kind].zones)
			fill_table(&walk.tables[kind], deal, deal->groups[kind].backends, &numbers,
				   bits);
	for (enum event event = 0; event < EVENTS; event++) {
		walk.polynomials[event] = numbers_new(&numbers, levels * terms, bits);
		mpf_set_ui(walk.polynomials[event], 1);
		if (!deal->groups[LARGE_ZONE].zones)
			mpf_set(walk.polynomials[event], walk.extra_chances);
	}
	descend(&walk, (struct position){0});
}

double subsets_work(const struct deal *deal, mp_bitcnt_t bits, double multiplications)
{
	uint32_t large = deal->groups[LARGE_ZONE].zones, most = deal->each + !!deal->extras;
	double positions = 1, total = 0;

	for (uint32_t zones = 1; zones <= deal->zones; zones++) {
		uint32_t of_kind = zones <= large ? zones : zones - large;
		uint32_t terms = MIN(zones, deal->extras) - fewest_extras(deal, zones) + 1;

		positions *= (double)(of_kind + most) / of_kind;
		total += positions * (2 * EVENTS * terms + 1);
	}
	/* The time of a multiplication, fitted to GMP on a current x86 core. */
	return (total + positions * multiplications) * (40 + 1.2 * pow((double)bits / 64, 1.7));
}
