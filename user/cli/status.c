/* Views of the daemon's answers. */
#include "cli/cli.h"
#include "cli/view.h"
#include "counters.h"

static void view_overrides(json_t *result)
{
	json_t *overrides = json_object_get(result, "overrides");

	if (!json_array_size(overrides))
		return;
	printf("\nChanges made by command, on top of the file:\n");
	view_table(overrides,
		   COLUMNS(COLUMN("SERVICE", "service", .dull = ""), COLUMN("KIND", "kind"),
			   COLUMN("NAME", "name"), COLUMN("CHANGE", "change"),
			   COLUMN("SETTINGS", "settings", .dull = "")));
}

static void add_counter(json_t *rows, json_t *counts, const char *name, const char *meaning)
{
	if (integer_at(counts, name))
		json_array_append_new(rows,
				      json_pack("{ss sI ss}", "name", name, "count",
						integer_at(counts, name), "meaning", meaning));
}

static void view_counts(json_t *rows, const char *title)
{
	if (!json_array_size(rows))
		return;
	printf("\n");
	view_table(rows, COLUMNS(COLUMN(title, "name"), COLUMN("COUNT", "count"),
				 COLUMN("MEANING", "meaning")));
}

static void view_limits(json_t *limits)
{
	if (!json_array_size(limits))
		return;
	printf("\n");
	view_table(limits, COLUMNS(COLUMN("LIMITED", "tenant"), COLUMN("SERVICE", "service"),
				   COLUMN("BLOCKED", "block"), COLUMN("UNTIL", "until"),
				   COLUMN("BUDGET", "budget", .dull = "")));
}

void view_status(json_t *result)
{
	json_auto_t *drops = json_array(), *events = json_array();
	json_t *flows = json_object_get(result, "flows"), *interface;
	size_t i;

	if (flag_at(result, "healthy"))
		printf("All is well.\n");
	view_lines(json_object_get(result, "problems"), "problem: ", stdout);
	view_lines(json_object_get(result, "warnings"), "warning: ", stdout);
	printf("\ngeneration   %lld\nfingerprint  %s\ninterfaces  ",
	       integer_at(result, "generation"), text_at(result, "fingerprint"));
	json_array_foreach(json_object_get(result, "interfaces"), i, interface)
		printf("%s %s (%s)", i ? "," : "", text_at(interface, "name"),
		       text_at(interface, "mode"));
	printf("\nflows        %lld of %lld\n\n", integer_at(flows, "tracked"),
	       integer_at(flows, "max"));
	view_table(json_object_get(result, "services"),
		   COLUMNS(COLUMN("SERVICE", "name"), COLUMN("FORWARD", "forward"),
			   COLUMN("UP", "up"), COLUMN("DOWN", "down"),
			   COLUMN("UNKNOWN", "unknown", .dull = "0"),
			   COLUMN("DRAINING", "draining"), COLUMN("VACANT", "vacant", .dull = ""),
			   COLUMN("FLOWS", "active"), COLUMN("LISTEN", "listen")));
	view_routes(json_object_get(result, "announce"));
#define X(id, name, text) add_counter(drops, json_object_get(result, "drops"), name, text);
	DROP_REASONS(X)
#undef X
#define X(id, name, text) add_counter(events, json_object_get(result, "events"), name, text);
	EVENTS(X)
#undef X
	view_counts(drops, "DROPPED");
	view_counts(events, "EVENT");
	view_limits(json_object_get(result, "limits"));
	view_overrides(result);
}

void view_backends(json_t *result)
{
	json_auto_t *rows = json_deep_copy(result);
	json_t *row;
	size_t i;

	json_array_foreach(rows, i, row) {
		if (!text_compare(text_at(row, "seat"), text_at(row, "name")))
			json_object_del(row, "seat");
		if (!text_compare(text_at(row, "address"), text_at(row, "name")))
			json_object_del(row, "address");
	}
	view_table(rows,
		   COLUMNS(COLUMN("NAME", "name"), COLUMN("ADDRESS", "address", .dull = ""),
			   COLUMN("PORT", "port", .dull = ""), COLUMN("SEAT", "seat", .dull = ""),
			   COLUMN("CELL", "cell", .dull = DEFAULT_CELL),
			   COLUMN("ZONE", "zone", .dull = ""),
			   COLUMN("WEIGHT", "weight", .dull = "1"),
			   COLUMN("BACKUP", "backup", .dull = "no"),
			   COLUMN("FORWARD", "forward",
				  .dull = text_at(json_array_get(rows, 0), "forward")),
			   COLUMN("HEALTH", "health"), COLUMN("ADMIN", "admin"),
			   COLUMN("AGENT", "agent", .dull = ""),
			   COLUMN("SHARE", "share", .dull = "100.00%", .percent = true),
			   COLUMN("ACTIVE", "active"), COLUMN("PACKETS", "packets"),
			   COLUMN("REPLIES", "reply_packets", .dull = "0"),
			   COLUMN("REASON", "reason")));
}

void view_tenants(json_t *result)
{
	view_table(result,
		   COLUMNS(COLUMN("NAME", "name"), COLUMN("CLASS", "class", .dull = ""),
			   COLUMN("FLOWS", "flows"), COLUMN("PACKETS", "packets"),
			   COLUMN("REPLIES", "reply_packets", .dull = "0"),
			   COLUMN("DROPPED", "dropped"),
			   COLUMN("OVER BUDGET", "over_budget", .dull = "0"),
			   COLUMN("SALTS", "salts", .dull = ""), COLUMN("TAGS", "tags", .dull = ""),
			   COLUMN("PREFIXES", "prefixes")));
}

void view_change(json_t *result)
{
	if (!flag_at(result, "changed"))
		printf("Nothing changed.\n");
	else if (flag_at(result, "dry_run"))
		printf("This would change the configuration; nothing was done.\n");
	else
		printf("Changed; generation %lld is in force.\n", integer_at(result, "generation"));
	if (integer_at(result, "added") || integer_at(result, "removed"))
		printf("Backends: %lld added, %lld removed.\n", integer_at(result, "added"),
		       integer_at(result, "removed"));
	view_lines(json_object_get(result, "notes"), "note: ", stdout);
	view_lines(json_object_get(result, "warnings"), "warning: ", stdout);
	view_overrides(result);
}

void view_config(json_t *result)
{
	document_print(result, stdout);
}

void view_detach(json_t *result)
{
	CLEANUP(free) char *names = view_value(json_object_get(result, "interfaces"));

	if (!flag_at(result, "changed"))
		printf("Nothing changed: no shardlb program is attached.\n");
	else
		printf("%s from %s.\n",
		       flag_at(result, "dry_run") ? "This would detach" : "Detached", names);
}
