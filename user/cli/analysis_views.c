/* `plan`, `diff` and `impact` for people. */
#include "analysis/population.h"
#include "cli/cli.h"
#include "cli/plan_sections.h"

enum { PLAN_ROWS = 12, LISTED_TENANTS = 50 };

/* Long tables show their start, and with `both_ends` their end too. */
static void view_excerpt(json_t *rows, const struct column *columns, size_t most, bool both_ends)
{
	json_auto_t *shown = json_array();
	size_t count = json_array_size(rows), head = both_ends ? most / 2 : most;

	for (size_t i = 0; i < count; i++)
		if (i < head || i + most - head >= count)
			json_array_append(shown, json_array_get(rows, i));
	view_table(shown, columns);
	if (count > most)
		printf("(the %s of %zu rows; --json has all)\n",
		       both_ends ? "highest and lowest" : "first", count);
}

static void print_section(const struct section *section, FILE *stream)
{
	fprintf(stream, "%s%s%s\n", section->population ?: "", section->population ? ": " : "",
		section->title);
	view_excerpt(section->rows, section->columns, section->sorted ? PLAN_ROWS : LISTED_TENANTS,
		     section->sorted);
	view_lines(section->remarks, "", stream);
	fprintf(stream, "\n");
}

/* YAML, to paste into the service. */
static void view_salts(json_t *result)
{
	json_auto_t *settings = json_pack("{sO}", "salts", json_object_get(result, "salts"));
	size_t moved = json_array_size(json_object_get(result, "moved"));

	if (!flag_at(result, "met"))
		return;
	printf("# These salts meet max_overlap in the service %s. They move %zu tenant%s.\n",
	       text_at(result, "service"), moved, plural(moved));
	document_print(settings, stdout);
}

void view_plan(json_t *result)
{
	if (json_object_get(result, "salts")) {
		view_salts(result);
		return;
	}
	plan_sections(result, print_section, stdout);
	view_lines(json_object_get(result, "warnings"), "warning: ", stdout);
	if (!json_array_size(json_object_get(result, "warnings")))
		printf("No warnings.\n");
}

/* A row of a table with a column for each population. Takes over the label. */
static void add_counts(json_t *rows, json_t *label, json_t *result, const char *key, size_t index)
{
	json_t *row = json_pack("{so}", "label", label);

	for (int named = 0; named < 2; named++) {
		json_t *population = json_object_get(result, population_key(named));
		json_t *value = json_object_get(population, key);
		json_int_t count = json_integer_value(
			json_is_array(value) ? json_array_get(value, index) : value);
		json_int_t tenants = integer_at(population, "tenants");

		if (tenants)
			json_object_set_new(row, population_key(named),
					    named ? json_integer(count)
						  : json_real((double)count / (double)tenants));
	}
	json_array_append_new(rows, row);
}

static size_t longest(json_t *result, const char *key)
{
	return MAX(json_array_size(json_object_get(json_object_get(result, "anonymous"), key)),
		   json_array_size(json_object_get(json_object_get(result, "named"), key)));
}

static bool anyone_at(json_t *result, const char *key, size_t index)
{
	return json_integer_value(json_array_get(
		       json_object_get(json_object_get(result, "anonymous"), key), index)) ||
	       json_integer_value(json_array_get(
		       json_object_get(json_object_get(result, "named"), key), index));
}

static void view_counts(json_t *rows)
{
	view_table(rows, COLUMNS(COLUMN("TENANTS THAT", "label"),
				 COLUMN("ANONYMOUS", "anonymous", .percent = true),
				 COLUMN("NAMED", "named", .dull = "")));
}

static void add_figure(json_t *rows, json_t *population, const char *name, const char *label,
		       const char *key)
{
	json_t *before = json_object_get(json_object_get(population, "before"), key);
	json_t *after = json_object_get(json_object_get(population, "after"), key);

	if (before || after)
		json_array_append_new(rows, json_pack("{so sO? sO?}", "label",
						      json_sprintf("%s: %s", name, label), "before",
						      before, "after", after));
}

static void view_service_diff(json_t *service)
{
	json_auto_t *counts = json_array(), *figures = json_array();
	json_t *moves = json_object_get(json_object_get(service, "named"), "moves");

	printf("Service %s\n", text_at(service, "service"));
	add_counts(counts, json_string("keep their shard"), service, "by_members", 0);
	for (size_t i = 1; i < longest(service, "by_members"); i++)
		if (anyone_at(service, "by_members", i))
			add_counts(counts, json_sprintf("change %zu member%s", i, plural(i)),
				   service, "by_members", i);
	add_counts(counts, json_string("keep no member"), service, "uprooted", 0);
	view_counts(counts);
	for (int named = 0; named < 2; named++) {
		const char *name = population_key(named);
		json_t *population = json_object_get(service, name);

		add_figure(figures, population, name, "pairs that overlap", "any_overlap");
		add_figure(figures, population, name, "identical pairs", "identical");
		add_figure(figures, population, name, "highest backend load, of its fair share",
			   "highest_ratio");
		add_figure(figures, population, name, "lowest backend load, of its fair share",
			   "lowest_ratio");
	}
	printf("\n");
	view_table(figures, COLUMNS(COLUMN("OVERLAP AND UTILISATION", "label"),
				    COLUMN("BEFORE", "before", .percent = true),
				    COLUMN("AFTER", "after", .percent = true)));
	printf("\n");
	if (!json_array_size(moves))
		return;
	view_excerpt(moves,
		     COLUMNS(COLUMN("MOVES", "tenant"), COLUMN("CHANGED", "changed"),
			     COLUMN("KEPT", "kept")),
		     LISTED_TENANTS, false);
	printf("\n");
}

void view_diff(json_t *result)
{
	json_t *tenants = json_object_get(result, "tenants"), *service;
	size_t added = json_array_size(json_object_get(tenants, "added")), i;
	size_t removed = json_array_size(json_object_get(tenants, "removed"));

	json_array_foreach(json_object_get(result, "services"), i, service) {
		if (json_object_get(service, "anonymous"))
			view_service_diff(service);
		else
			printf("Service %s is %s.\n", text_at(service, "service"),
			       text_at(service, "change"));
	}
	if (added || removed || integer_at(tenants, "reassigned"))
		printf("Named tenants: %zu added and %zu removed. Prefixes and tags that change tenant, and so shard: %lld.\n",
		       added, removed, integer_at(tenants, "reassigned"));
	view_lines(json_object_get(result, "warnings"), "warning: ", stdout);
	if (flag_at(result, "needs_force"))
		printf("`reload` would refuse this without --force: over a quarter of the tenants keep no member.\n");
}

void view_impact(json_t *result)
{
	json_t *failed = json_object_get(result, "backends"),
	       *reach = json_object_get(result, "reach");
	json_t *affected = json_object_get(json_object_get(result, "named"), "affected");
	CLEANUP(free) char *names = view_value(failed);
	json_auto_t *rows = json_array();
	bool spreads = json_array_size(reach) > json_array_size(failed);

	printf("If %zu backend%s of %s go%s bad: %s\n\n", json_array_size(failed),
	       plural(json_array_size(failed)), text_at(result, "service"),
	       json_array_size(failed) == 1 ? "es" : "", names ?: "");
	add_counts(rows, json_string("lose no member"), result, "lost", 0);
	for (size_t i = 1; i < longest(result, "lost"); i++)
		if (i <= 2 || anyone_at(result, "lost", i))
			add_counts(rows, json_sprintf("lose %zu member%s", i, plural(i)), result,
				   "lost", i);
	add_counts(rows, json_string("lose all members"), result, "all", 0);
	add_counts(rows, json_string("have nothing left in reach"), result, "out", 0);
	if (spreads)
		add_counts(rows,
			   json_sprintf("have nothing left if it crashes all %zu that it reaches",
					json_array_size(reach)),
			   result, "out_if_reach_fails", 0);
	view_counts(rows);
	if (!json_array_size(affected))
		return;
	printf("\n");
	view_excerpt(affected,
		     COLUMNS(COLUMN("TENANT", "tenant"), COLUMN("LOSES", "lost"),
			     COLUMN("OF", "members"), COLUMN("OUT", "out"),
			     COLUMN(spreads ? "OUT IF ITS REACH FAILS" : NULL, "out_if_reach_fails",
				    .dull = "no")),
		     SIZE_MAX / 2, false);
}
