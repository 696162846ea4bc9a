#include "cli/plan_sections.h"

#include "model/model.h"

struct layout {
	section_printer *print;
	FILE *stream;
	const char *population;
};

static void emit(const struct layout *layout, struct section section)
{
	section.population = layout->population;
	if (json_array_size(section.rows))
		layout->print(&section, layout->stream);
}

static void lay_out_classes(const struct layout *layout, json_t *plan)
{
	json_auto_t *remarks = json_pack(
		"[s]",
		"Peak is the share of the pool that one tenant can use. Footprint is the number of backends that all use together.");

	emit(layout,
	     (struct section){.title = "Classes",
			      .rows = json_object_get(plan, "classes"),
			      .remarks = remarks,
			      .columns = COLUMNS(COLUMN("CLASS", "class"),
						 COLUMN("CELL", "cell", .dull = DEFAULT_CELL),
						 COLUMN("SLOTS", "slots"), COLUMN("NAMED", "named"),
						 COLUMN("SHARD", "shard"), COLUMN("SPILL", "spill"),
						 COLUMN("BACKUPS", "backups", .dull = "0"),
						 COLUMN("PEAK", "peak_capacity", .percent = true),
						 COLUMN("FOOTPRINT", "footprint"),
						 COLUMN("WITH REACH", "reach_footprint"))});
}

static void remark_on_overlap(json_t *remarks, json_t *overlap, const char *what)
{
	json_t *worst = json_object_get(overlap, "worst"),
	       *pair = json_object_get(worst, "tenants");
	json_auto_t *example =
		json_is_object(worst)
			? json_sprintf("; the worst pair, %s and %s, has %lld in common",
				       json_string_value(json_array_get(pair, 0)),
				       json_string_value(json_array_get(pair, 1)),
				       integer_at(worst, "overlap"))
			: json_string("");

	json_array_append_new(
		remarks,
		json_sprintf("%s: %s of pairs overlap and %s are identical%s%s.", what,
			     percent_text(number_at(overlap, "any_overlap")),
			     percent_text(number_at(overlap, "identical")),
			     json_string_value(example),
			     flag_at(overlap, "exact") ? "" : " (from a sample of the tenants)"));
}

static void lay_out_overlap(const struct layout *layout, json_t *population)
{
	json_t *shards = json_object_get(population, "shards"),
	       *reaches = json_object_get(population, "reaches");
	json_t *of_shards = json_object_get(shards, "overlap"),
	       *of_reaches = json_object_get(reaches, "overlap");
	json_auto_t *rows = json_array(), *remarks = json_array();

	for (size_t i = 0; i < MAX(json_array_size(of_shards), json_array_size(of_reaches)); i++) {
		json_t *shard = json_array_get(of_shards, i),
		       *reach = json_array_get(of_reaches, i);

		if (json_real_value(shard) > 0 || json_real_value(reach) > 0)
			json_array_append_new(rows,
					      json_pack("{sI sO? sO?}", "common", (json_int_t)i,
							"shards", shard, "reaches", reach));
	}
	remark_on_overlap(remarks, shards, "Shards");
	remark_on_overlap(remarks, reaches, "Reaches");
	emit(layout,
	     (struct section){.title = "pairs by backends in common",
			      .rows = rows,
			      .remarks = remarks,
			      .bars = {"shards", "reaches"},
			      .columns = COLUMNS(COLUMN("COMMON", "common"),
						 COLUMN("SHARDS", "shards", .percent = true),
						 COLUMN("REACHES", "reaches", .percent = true))});
}

static int by_falling(const void *a, const void *b, void *key)
{
	const json_t *x = *(json_t *const *)a, *y = *(json_t *const *)b;

	return COMPARE(number_at(y, key), number_at(x, key))
		       ?: strverscmp(text_at(x, "name"), text_at(y, "name"));
}

static json_t *sorted_by(json_t *rows, const char *key)
{
	size_t count = json_array_size(rows);
	CLEANUP(free) json_t **items = zeroed(count, sizeof(void *));
	json_t *sorted = json_array();

	if (!items)
		return sorted;
	for (size_t i = 0; i < count; i++)
		items[i] = json_array_get(rows, i);
	qsort_r(items, count, sizeof(void *), by_falling, (void *)key);
	for (size_t i = 0; i < count; i++)
		json_array_append(sorted, items[i]);
	return sorted;
}

static void lay_out_load(const struct layout *layout, json_t *population)
{
	json_auto_t *rows = sorted_by(json_object_get(population, "backends"), "ratio");
	json_auto_t *remarks = json_pack(
		"[s]",
		"If all tenants send alike. Fair is what a backend's weight gives it of its cell's load.");

	emit(layout,
	     (struct section){
		     .title = "expected load",
		     .rows = rows,
		     .remarks = remarks,
		     .bars = {"load", "fair"},
		     .sorted = true,
		     .columns = COLUMNS(
			     COLUMN("BACKEND", "name"),
			     COLUMN("CELL", "cell", .dull = DEFAULT_CELL),
			     COLUMN("ZONE", "zone", .dull = ""), COLUMN("WEIGHT", "weight"),
			     COLUMN("BACKUP", "backup", .dull = "no"), COLUMN("TENANTS", "tenants"),
			     COLUMN("LOAD", "load", .percent = true),
			     COLUMN("FAIR", "fair", .percent = true), COLUMN("RATIO", "ratio"))});
}

static void lay_out_failures(const struct layout *layout, json_t *population, bool zones)
{
	json_t *failures = json_object_get(json_object_get(population, "failures"),
					   zones ? "zones" : "backends");
	json_auto_t *rows = sorted_by(failures, "rise");

	emit(layout,
	     (struct section){.title = zones ? "if a zone fails" : "if a backend fails",
			      .rows = rows,
			      .bars = {"shifted", "rise"},
			      .sorted = true,
			      .columns = COLUMNS(COLUMN(zones ? "ZONE" : "BACKEND", "name"),
						 COLUMN("LOAD SHIFTED", "shifted", .percent = true),
						 COLUMN("TENANTS OUT", "out", .percent = true),
						 COLUMN("HARDEST HIT", "hottest"),
						 COLUMN("ITS RISE", "rise", .percent = true))});
}

void plan_sections(json_t *plan, section_printer *print, FILE *stream)
{
	struct layout layout = {print, stream, NULL};

	lay_out_classes(&layout, plan);
	for (int named = 0; named < 2; named++) {
		json_t *population = json_object_get(plan, named ? "named" : "anonymous");

		layout.population = named ? "Named tenants" : "Anonymous tenants";
		lay_out_overlap(&layout, population);
		lay_out_load(&layout, population);
		lay_out_failures(&layout, population, false);
		lay_out_failures(&layout, population, true);
	}
	layout.population = NULL;
	emit(&layout, (struct section){.title = "Pairs above max_overlap",
				       .rows = json_object_get(plan, "violations"),
				       .columns = COLUMNS(COLUMN("TENANTS", "tenants"),
							  COLUMN("OVERLAP", "overlap"),
							  COLUMN("BOUND", "max_overlap"))});
}
