/* Follows the configuration in etcd, and tells the fleet how this node stands. */
#include "daemon/fleet.h"

#include <netinet/ether.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/log.h"
#include "daemon/node.h"
#include "model/changes.h"

/* An edition that was refused is tried again: the cause may have been this machine's. */
enum { RETRY_MILLISECONDS = 10000 };

struct key_check fleet_key_check(const struct model *model)
{
	struct key_check check;
	struct digest digest;

	digest_begin(&digest, "key check");
	digest_bytes(&digest, model->key, KEY_BYTES);
	snprintf(check.text, sizeof(check.text), "%016llx",
		 (unsigned long long)digest_end(&digest));
	return check;
}

bool fleet_has_wrong_key(const struct daemon *daemon)
{
	const struct edition *edition = &daemon->fleet->edition;

	return edition->generation &&
	       strcmp(edition->key_check, fleet_key_check(daemon->file).text) != 0;
}

/* Logs the text if it is news. */
#define NOTE(place, text)                                   \
	do {                                                \
		const char *news = text;                    \
		if (*news && !(place)[0])                   \
			log_warning("%s", news);            \
		snprintf(place, sizeof(place), "%s", news); \
	} while (0)

/* Positions in a text that no one has typed would help no one, so the report has no file meanwhile.
 */
int fleet_read_edition(const struct edition *edition, struct model *node, struct model **file,
		       json_t **changes, struct report *report)
{
	const struct blob *model = &edition->parts[PART_MODEL];
	const char *shown = TAKE(report->file);
	int error = file ? config_parse_shared(model->text, model->size, node, file, report) : 0;

	report->file = shown;
	if (error || !changes)
		return error;
	*changes = json_loads(edition->parts[PART_CHANGES].text, JSON_REJECT_DUPLICATES, NULL);
	return json_is_object(*changes) && !changes_flaw(*changes)
		       ? 0
		       : refuse(report, "its changes are damaged");
}

void fleet_adopt(struct daemon *daemon, struct edition *next)
{
	struct fleet *fleet = daemon->fleet;
	REPORT(report);

	NOTE(fleet->unsaved, ASIDE(copy_save(daemon, next, &report)) ? report_first(&report) : "");
	edition_clear(&fleet->edition);
	fleet->edition = *next;
	*next = (struct edition){0};
	fleet->latest = fleet->edition.revision;
	fleet->highest = MAX(fleet->highest, fleet->edition.generation);
	fleet->refusal[0] = '\0';
}

static int apply_edition(struct daemon *daemon, struct edition *next, struct report *report)
{
	struct fleet *fleet = daemon->fleet;
	bool same_model = same_blob(&next->parts[PART_MODEL], &fleet->edition.parts[PART_MODEL]);
	CLEANUP(model_release) struct model *file = same_model ? model_hold(daemon->file) : NULL;
	json_auto_t *changes = NULL, *result = json_object();
	int error =
		ASIDE(edition_fill(fleet->etcd, next, &fleet->edition, report)
			      ?: fleet_read_edition(next, node_settings(daemon),
						    same_model ? NULL : &file, &changes, report));

	error = error
			?: daemon_apply(daemon,
					&(struct proposal){.file = file,
							   .changes = changes,
							   .force = true,
							   .origin = FROM_STORE},
					result, report);
	if (error)
		return error;
	if (next->generation != fleet->edition.generation)
		log_line("generation %llu: from etcd", (unsigned long long)next->generation);
	fleet_adopt(daemon, next);
	return 0;
}

static int follow_manifest(struct daemon *daemon, struct report *report)
{
	struct fleet *fleet = daemon->fleet;
	EDITION(next);
	int error = ASIDE(edition_find(fleet->etcd, &next, report));

	if (error && !next.revision)
		return error;
	fleet->heard = true;
	fleet->doubts = false;
	fleet->uses_file |= !next.revision;
	if (!same_edition(&next, &fleet->edition))
		fleet->edition.revision = 0;
	fleet->highest = MAX(fleet->highest, next.generation);
	if (next.revision != fleet->latest)
		fleet->refusal[0] = '\0';
	fleet->latest = next.revision;
	return error || !next.revision || next.revision == fleet->edition.revision
		       ? error
		       : apply_edition(daemon, &next, report);
}

int fleet_catch_up(struct daemon *daemon, struct report *report)
{
	struct fleet *fleet = daemon->fleet;
	char refusal[sizeof(fleet->refusal)];
	int64_t tried;
	int error;
	REPORT(cause);

	/* A failure may only mean that a later edition has taken the chunks away. */
	do {
		tried = fleet->latest;
		report_clear(&cause);
		error = follow_manifest(daemon, &cause);
	} while (error && error != ETCD_UNREACHABLE && fleet->latest != tried);
	if (error && error != ETCD_UNREACHABLE) {
		snprintf(refusal, sizeof(refusal), "the configuration in etcd is refused: %s",
			 report_first(&cause));
		NOTE(fleet->refusal, refusal);
		fleet->uses_file = false;
		fleet->retry_after = now_milliseconds() + RETRY_MILLISECONDS;
	}
	fleet_tell(daemon);
	return error == ETCD_UNREACHABLE
		       ? refuse(report, "%s; nothing changed", report_first(&cause))
		       : 0;
}

static void sync_with_etcd(void *context)
{
	struct daemon *daemon = context;
	REPORT(ignored);

	daemon_begin_change();
	if (!daemon->detached)
		fleet_catch_up(daemon, &ignored);
}

static void on_watched(void *context, int64_t revision, const char *trouble)
{
	struct daemon *daemon = context;
	struct fleet *fleet = daemon->fleet;

	if (fleet->silence[0] && !trouble)
		log_line("etcd answers again");
	NOTE(fleet->silence, trouble ?: "");
	fleet->doubts |= !!trouble;
	if (!trouble && (!fleet->heard || fleet->doubts || revision != fleet->latest ||
			 (revision && revision != fleet->edition.revision &&
			  now_milliseconds() >= fleet->retry_after)))
		worker_submit(daemon->worker, &fleet->sync);
}

/* The MAC address tells apart machines of one name, and outlasts a new installation. */
int fleet_start(struct daemon *daemon, struct report *report)
{
	struct fleet *fleet = daemon->fleet;

	if (!fleet)
		return 0;

	const struct etcd_settings *settings = &daemon->file->etcd;
	const struct link *link = network_link(daemon->network, daemon->attachments[0].ifindex);

	gethostname(fleet->name, sizeof(fleet->name) - 1);
	if (settings->name)
		snprintf(fleet->name, sizeof(fleet->name), "%s", settings->name);
	snprintf(fleet->id, sizeof(fleet->id), "%s/%s", fleet->name,
		 link ? ether_ntoa((const void *)link->mac) : "");
	fleet->sync = (struct job){.run = sync_with_etcd, .context = daemon};
	fleet->watcher = watcher_new(daemon->base, settings, fleet->id, on_watched, daemon);
	if (!fleet->watcher)
		return out_of_memory(report);
	fleet_tell(daemon);
	return 0;
}

void fleet_close(struct daemon *daemon)
{
	CLEANUP(free) struct fleet *fleet = TAKE(daemon->fleet);
	REPORT(ignored);

	if (!fleet)
		return;
	watcher_free(fleet->watcher);
	if (daemon->detached && !fleet->silence[0])
		nodes_forget(fleet->etcd, fleet->id, &ignored);
	etcd_free(fleet->etcd);
	edition_clear(&fleet->edition);
}

const char *fleet_objection(const struct daemon *daemon)
{
	const struct fleet *fleet = daemon->fleet;

	if (fleet && !fleet->edition.generation && !fleet->uses_file)
		return "the fleet's configuration is not known yet";
	return fleet && fleet_has_wrong_key(daemon) ? WRONG_KEY : NULL;
}

void fleet_tell(struct daemon *daemon)
{
	struct fleet *fleet = daemon->fleet;

	if (!fleet || !fleet->watcher)
		return;
	routes_follow(daemon);

	struct reason obstacle = node_obstacle(daemon);
	json_auto_t *entry = json_pack(
		"{so sb sI so ss? ss?}", "name", text_json(fleet->name), "wrong_key",
		fleet_has_wrong_key(daemon), "generation", (json_int_t)fleet->edition.generation,
		"fingerprint", json_sprintf("%016llx", (unsigned long long)daemon->fingerprint),
		"refusal", fleet->refusal[0] ? fleet->refusal : NULL, "withdrawn",
		obstacle.text[0] ? obstacle.text : NULL);

	watcher_set_entry(fleet->watcher, entry);
}

void fleet_find_problems(const struct daemon *daemon, json_t *problems)
{
	const struct fleet *fleet = daemon->fleet;

	if (!fleet)
		return;

	const char *texts[] = {
		fleet->silence, fleet->refusal, fleet->unsaved,
		fleet->heard && !fleet->latest
			? "etcd has no configuration; `shardlb push FILE` publishes one"
			: ""};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (texts[i][0])
			json_array_append_new(problems, text_json(texts[i]));
}

uint64_t daemon_generation(const struct daemon *daemon)
{
	return daemon->fleet ? daemon->fleet->edition.generation
			     : dataplane_generation(daemon->dataplane);
}
