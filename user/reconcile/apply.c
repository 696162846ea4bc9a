/* The steps of every change: build, guard, prepare, store, commit. The last cannot fail. */
#include "base/log.h"
#include "changes/overlay.h"
#include "dataplane/publish.h"
#include "reconcile/internal.h"

struct transition {
	const struct reconciler_parts *parts;
	const struct configuration *now; /* NULL at the start */
	struct configuration *next;
	bool new_snapshot, new_file, in_force;
};

static void transition_end(const struct transition *transition)
{
	configuration_release(transition->in_force ? transition->now : transition->next);
}

/* An unchanged file may still name certificates that have changed, so the consumers see it too. */
static bool concerns_consumers(const struct transition *transition)
{
	return transition->new_snapshot || transition->new_file;
}

static int build(struct transition *transition, enum origin origin, struct proposal *proposal,
		 struct report *report)
{
	const struct configuration *now = transition->now;
	struct model *file = proposal->file ?: now->file;
	CLEANUP(changes_release) struct changes *drafted = draft_finish(&proposal->draft);
	CLEANUP(changes_release)
	struct changes *changes = proposal->file && origin != FROM_ETCD
					  ? changes_follow(drafted, now ? now->file : NULL, file)
					  : changes_hold(drafted);
	const char *last = NULL;

	for (uint32_t i = 0; proposal->file && i < changes->count;
	     last = changes->at[i++]->target.service) {
		const char *service = changes->at[i]->target.service;

		if (service && text_compare(service, last) && !list_find(file->services, service))
			texts_add(&proposal->notes,
				  "the changes made by command to %s go with that service",
				  service);
	}

	int error = configuration_build(now, file, changes, &transition->next, report);

	transition->new_file = !now || file != now->file;
	transition->new_snapshot = !now || transition->next->snapshot != now->snapshot;
	if (error == -EINVAL && transition->new_file && changes->count &&
	    (!transition->next->snapshot || !transition->next->snapshot->model))
		report_add(
			report, NOWHERE,
			"the file is valid alone, but not with the changes made by command; `shardlb reset`, or removing %s/changes.json while no daemon runs, drops them",
			directory_path(transition->parts->directory));
	return error;
}

static int prepare(const struct transition *transition, bool dry_run, struct report *report)
{
	const struct configuration *now = transition->now, *next = transition->next;
	struct snapshot *snapshot = next->snapshot;
	int error = 0;

	if (transition->new_snapshot && !dry_run)
		error = dataplane_prepare(transition->parts->dataplane, snapshot->placement,
					  &next->limits, now ? now->snapshot->ids : NULL,
					  &snapshot->ids, report);
	for_each(consumer, transition->parts->consumers) {
		if (error || !concerns_consumers(transition))
			break;
		if (!dry_run)
			error = consumer->prepare(consumer->self, snapshot, report);
		else if (consumer->check)
			error = consumer->check(consumer->self, snapshot->model, report);
	}
	return error;
}

/* The last step that can fail. A fleet's dry run checks that it would be let through. */
static int store(const struct transition *transition, enum origin origin,
		 const struct proposal *proposal, struct report *report)
{
	const struct configuration *next = transition->next;

	if (!transition->parts->fleet)
		return proposal->dry_run ? 0
					 : directory_save_changes(transition->parts->directory,
								  next->changes, report);
	if (origin != FROM_COMMAND)
		return 0;
	return fleet_publish(transition->parts->fleet,
			     &(struct publication){next->file, next->changes, proposal->file,
						   proposal->force, proposal->dry_run},
			     report);
}

/* On the event loop, so that no verdict of a check comes between. */
static void commit(void *context)
{
	const struct transition *transition = context;

	if (transition->new_snapshot)
		dataplane_begin(transition->parts->dataplane, transition->next->snapshot->ids);
	for_each(consumer, transition->parts->consumers)
		consumer->commit(consumer->self, transition->next->snapshot);
	if (transition->new_snapshot)
		dataplane_commit(transition->parts->dataplane);
}

static void finish(const struct transition *transition)
{
	for_each(consumer, transition->parts->consumers)
		if (consumer->finish && concerns_consumers(transition))
			consumer->finish(consumer->self);
}

static void put_in_force(struct transition *transition, bool changed)
{
	struct dataplane *dataplane = transition->parts->dataplane;
	const struct configuration *next = transition->next;

	if (transition->new_snapshot)
		dataplane_stage(dataplane, next->snapshot->ids, &next->limits);
	else if (changed)
		dataplane_limit(dataplane, next->snapshot->ids, &transition->now->limits,
				&next->limits);
	if (concerns_consumers(transition))
		loop_call(transition->parts->loop, commit, transition);
}

static void describe(const struct transition *transition, struct proposal *proposal)
{
	const struct configuration *now = transition->now, *next = transition->next;
	TEXTS(before);
	TEXTS(after);

	if (now && transition->new_file) {
		proposal->overrides = changes_hold(next->changes);
		note_lost_seats(transition->parts->dataplane, now->snapshot, next->snapshot->model,
				&proposal->notes);
	}
	/* A command sets no limit that has no effect. */
	if (!concerns_consumers(transition))
		return;
	if (now)
		configuration_warnings(now, &before);
	configuration_warnings(next, &after);
	texts_add_new(&proposal->warnings, &after, &before);
}

static void replace_current(struct reconciler *reconciler, struct configuration *next)
{
	LOCKED(&reconciler->lock);
	reconciler->now = next;
}

int apply(struct reconciler *reconciler, enum origin origin, struct proposal *proposal,
	  struct report *report)
{
	const struct reconciler_parts *parts = &reconciler->parts;
	const struct configuration *now = reconciler->now;
	__attribute__((cleanup(transition_end))) struct transition transition = {.parts = parts,
										 .now = now};
	int error = build(&transition, origin, proposal, report);
	struct configuration *next = transition.next;

	if (!error && now && transition.new_snapshot)
		error = guards_check(parts->dataplane, now, proposal, next->snapshot, report);
	if (error)
		return error;
	error = prepare(&transition, proposal->dry_run, report)
			?: store(&transition, origin, proposal, report);
	if (error && !proposal->dry_run) {
		finish(&transition);
		dataplane_abort(parts->dataplane);
	}
	if (error)
		return error;
	describe(&transition, proposal);
	proposal->changed = transition.new_snapshot || !limits_equal(&now->limits, &next->limits);
	if (proposal->dry_run) {
		proposal->generation = now->generation;
		return 0;
	}
	put_in_force(&transition, proposal->changed);
	if (origin != FROM_ETCD)
		proposal->generation = parts->fleet ? fleet_status(parts->fleet).generation
						    : dataplane_generation(parts->dataplane);
	proposal->changed |= now && proposal->generation != now->generation;
	next->generation = proposal->generation;
	replace_current(reconciler, next);
	transition.in_force = true;
	loop_call(parts->loop, parts->changed, parts->context);
	finish(&transition);
	if (transition.new_snapshot)
		dataplane_finish(parts->dataplane, next->snapshot->ids);
	for_each(warning, proposal->warnings)
		log_warning("%s", *warning);
	return 0;
}
