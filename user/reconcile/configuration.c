/* Builds a configuration from a file and changes. It touches neither the data path nor the loop. */
#include "analysis/warnings.h"
#include "changes/overlay.h"
#include "reconcile/internal.h"

static void snapshot_release(struct snapshot *snapshot)
{
	if (!snapshot || --snapshot->references)
		return;
	ids_free(snapshot->ids);
	placement_free(snapshot->placement);
	model_release(snapshot->model);
	texts_clear(&snapshot->warnings);
	free(snapshot);
}

void configuration_release(const struct configuration *held)
{
	struct configuration *configuration = (struct configuration *)held;

	if (!configuration || --configuration->references)
		return;
	free(configuration->limits.at);
	snapshot_release(configuration->snapshot);
	changes_release(configuration->changes);
	model_release(configuration->file);
	free(configuration);
}

void configuration_warnings(const struct configuration *configuration, text_list *warnings)
{
	const struct model *model = configuration->snapshot->model;

	texts_add_new(warnings, &configuration->snapshot->warnings, NULL);
	for_each(imposed, configuration->limits)
		warnings_of_limit(model, &model->services.at[imposed->service], imposed->limit,
				  warnings);
}

/* The key counts, and not how the file gives it. */
static bool model_equal(const struct model *a, const struct model *b)
{
	field_set ignored = field_named(&model_type, "key") | field_named(&model_type, "key_file");

	return !(record_differences(&model_type, a, b) & ~ignored) &&
	       !memcmp(a->key, b->key, KEY_BYTES);
}

/* A bit for each section in which the changes differ from those in force; all with another file. */
static unsigned edited_sections(const struct configuration *now, const struct model *file,
				const struct changes *changes)
{
	if (!now || now->file != file)
		return ~0U;

	CLEANUP(changes_release) struct changes *edits = changes_between(now->changes, changes);
	unsigned sections = 0;

	for_each(edit, *edits)
		sections |= 1U << (*edit)->target.section;
	return sections;
}

static int snapshot_build(const struct snapshot *now, unsigned sections, struct configuration *next,
			  struct report *report)
{
	bool same_file = now && now->file == next->file;
	struct snapshot *snapshot = next->snapshot = NEW(struct snapshot, 1);

	*snapshot = (struct snapshot){.file = next->file, .references = 1};
	if (changes_model(next->file, next->changes,
			  same_file && !(sections & 1U << SECTION_TENANTS) ? now->model : NULL,
			  &snapshot->model, report))
		return -EINVAL;
	if (now && model_equal(snapshot->model, now->model)) {
		snapshot_release(TAKE(next->snapshot));
		return 0;
	}

	int error = placement_build(snapshot->model, NULL, FOR_DATA_PATH,
				    now ? now->placement : NULL, &snapshot->placement, report);

	if (error)
		return error;
	snapshot->fingerprint = placement_fingerprint(snapshot->placement);
	/* A drain moves nobody, and should not wait for a survey of all tenants. */
	if (same_file && snapshot->fingerprint == now->fingerprint)
		texts_add_new(&snapshot->warnings, &now->warnings, NULL);
	else
		warnings_of_model(snapshot->placement, &snapshot->warnings);
	return 0;
}

int configuration_build(const struct configuration *now, struct model *file,
			const struct changes *changes, struct configuration **out,
			struct report *report)
{
	struct configuration *next = *out = NEW(struct configuration, 1);

	*next = (struct configuration){.file = model_hold(file), .references = 1};
	if (changes_reduce(file, changes, now && now->file == file ? now->changes : NULL,
			   &next->changes, report) ||
	    limits_gather(file, next->changes, &next->limits, report))
		return -EINVAL;

	unsigned sections = edited_sections(now, file, next->changes);
	int error = sections & ~(1U << SECTION_LIMITS)
			    ? snapshot_build(now ? now->snapshot : NULL, sections, next, report)
			    : 0;

	if (now && !next->snapshot) {
		next->snapshot = now->snapshot;
		next->snapshot->references++;
	}
	return error;
}

int proposal_preview(const struct configuration *now, const struct proposal *proposal,
		     struct model **model, struct report *report)
{
	CLEANUP(changes_release) struct changes *changes = draft_finish(&proposal->draft);
	CLEANUP(changes_release) struct changes *reduced = NULL;

	return changes_reduce(now->file, changes, now->changes, &reduced, report)
		       ?: changes_model(now->file, reduced, NULL, model, report);
}
