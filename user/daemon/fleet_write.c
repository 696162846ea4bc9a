/* Publishes a change as the fleet's next edition. */
#include "daemon/fleet.h"

static int check_right_to_write(const struct daemon *daemon, const struct proposal *proposal,
				struct report *report)
{
	const struct fleet *fleet = daemon->fleet;
	bool pushed = proposal->origin == FROM_PUSH;

	if (fleet_has_wrong_key(daemon) && !(pushed && proposal->force))
		return refuse(
			report, WRONG_KEY
			"; give it the right one, or make its own the fleet's with `shardlb push --force`");
	if (!pushed && !fleet->latest)
		return refuse(
			report,
			"etcd has no configuration under %s; `shardlb push FILE` publishes one",
			etcd_prefix(fleet->etcd));
	if (!pushed && fleet->latest != fleet->edition.revision)
		return refuse(report, "%s; `shardlb push FILE` replaces it",
			      fleet->refusal[0] ? fleet->refusal
						: "the configuration in etcd is not in force here");
	return 0;
}

static int write_edition(const struct fleet *fleet, const struct proposal *proposal,
			 json_t *changes, struct edition *next)
{
	char *texts[PARTS] = {proposal->origin == FROM_PUSH
				      ? config_shared_text(proposal->file)
				      : strdup(fleet->edition.parts[PART_MODEL].text),
			      json_dumps(changes, JSON_COMPACT | JSON_SORT_KEYS)};

	for (enum part part = 0; part < PARTS; part++)
		if (texts[part])
			blob_set(&next->parts[part], texts[part]);
	next->revision = fleet->latest;
	next->generation = fleet->highest + 1;
	memcpy(next->key_check, fleet_key_check(proposal->file).text, sizeof(next->key_check));
	return texts[PART_MODEL] && texts[PART_CHANGES] && !daemon_fell_short() ? 0 : -ENOMEM;
}

int fleet_publish(struct daemon *daemon, const struct proposal *proposal, json_t *changes,
		  struct report *report)
{
	static const struct edition nothing;
	struct fleet *fleet = daemon->fleet;
	const struct edition *stored = fleet->latest && fleet->latest == fleet->edition.revision
					       ? &fleet->edition
					       : &nothing;
	EDITION(next);

	if (check_right_to_write(daemon, proposal, report))
		return -EINVAL;
	if (ASIDE(write_edition(fleet, proposal, changes, &next)))
		return out_of_memory(report);
	if (proposal->dry_run ||
	    (same_blob(&next.parts[PART_MODEL], &stored->parts[PART_MODEL]) &&
	     same_blob(&next.parts[PART_CHANGES], &stored->parts[PART_CHANGES]) &&
	     !strcmp(next.key_check, stored->key_check)))
		return 0;

	int error = ASIDE(edition_publish(fleet->etcd, &next, stored, report));

	fleet->outrun = error == -EAGAIN;
	if (!error)
		fleet_adopt(daemon, &next);
	return error;
}
