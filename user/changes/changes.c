#include "changes/changes.h"

const struct type *const section_types[SECTIONS] = {&backend_type, &backend_type, &salt_type,
						    &limit_type, &tenant_type};

static void change_release(struct change *change)
{
	if (--change->references)
		return;
	arena_free(&change->arena);
	free(change);
}

struct changes *changes_new(void)
{
	return changes_hold(NEW(struct changes, 1));
}

struct changes *changes_hold(struct changes *changes)
{
	changes->references++;
	return changes;
}

void changes_release(struct changes *changes)
{
	if (!changes || --changes->references)
		return;
	for_each(change, *changes)
		change_release(*change);
	free(changes->at);
	free(changes);
}

int target_compare(const struct target *a, const struct target *b)
{
	return COMPARE(!a->service, !b->service) ?: text_compare(a->service, b->service) ?: COMPARE(a->section, b->section) ?: text_compare(a->name, b->name);
}

/* Where the target's change is, or would go. */
static uint32_t position(const struct changes *changes, const struct target *target)
{
	uint32_t low = 0, high = changes->count;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (target_compare(&changes->at[middle]->target, target) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct change *changes_find(const struct changes *changes, struct target target)
{
	uint32_t at = position(changes, &target);

	return at < changes->count && !target_compare(&changes->at[at]->target, &target)
		       ? changes->at[at]
		       : NULL;
}

struct changes changes_in(const struct changes *changes, const char *service, enum section section)
{
	uint32_t first = position(changes, &(struct target){service, section, NULL});
	uint32_t end = position(changes, &(struct target){service, section + 1, NULL});

	return (struct changes){first < end ? changes->at + first : NULL, end - first, 0};
}

static void append(struct changes *changes, struct change *change)
{
	change->references++;
	list_push(*changes, change);
}

struct changes *changes_merge(const struct changes *base, const struct changes *edits)
{
	struct changes *merged = changes_new();
	uint32_t at = 0;

	for_each(edit, *edits) {
		for (uint32_t end = position(base, &(*edit)->target); at < end; at++)
			append(merged, base->at[at]);
		at += at < base->count && !target_compare(&base->at[at]->target, &(*edit)->target);
		if ((*edit)->kind != CHANGE_FORGET)
			append(merged, *edit);
	}
	while (at < base->count)
		append(merged, base->at[at++]);
	return merged;
}

static bool change_equal(const struct change *a, const struct change *b)
{
	return a == b || (a->kind == b->kind && a->fields == b->fields &&
			  !(a->fields & record_differences(section_types[a->target.section],
							   &a->value, &b->value)));
}

struct changes *changes_between(const struct changes *old, const struct changes *new)
{
	struct draft draft = {old, changes_new()};

	for (uint32_t i = 0, j = 0; i < old->count || j < new->count;) {
		int order = i == old->count   ? 1
			    : j == new->count ? -1
			    : old->at[i] == new->at[j]
				    ? 0
				    : target_compare(&old->at[i]->target, &new->at[j]->target);

		if (order < 0)
			draft_put(&draft, old->at[i]->target, CHANGE_FORGET, NULL, 0);
		else if (order || !change_equal(old->at[i], new->at[j]))
			append(draft.edits, new->at[j]);
		i += order <= 0;
		j += order >= 0;
	}
	return draft.edits;
}

struct change *draft_put(struct draft *draft, struct target target, enum change_kind kind,
			 const void *record, field_set fields)
{
	const struct type *type = section_types[target.section];
	struct change *change = NEW(struct change, 1);
	struct changes *edits = draft->edits;
	uint32_t at = position(edits, &target);

	*change =
		(struct change){target, kind, fields & ~field_named(type, "name"), .references = 1};
	memcpy(&change->value, type->defaults, type->size);
	record_copy(&change->arena, type, &change->value, record, change->fields);
	change->target.service =
		target.service ? must(arena_text(&change->arena, target.service)) : NULL;
	change->value.named.name = change->target.name =
		must(arena_text(&change->arena, target.name));
	if (changes_find(edits, target)) {
		change_release(edits->at[at]);
	} else {
		list_push(*edits, change);
		memmove(edits->at + at + 1, edits->at + at,
			(edits->count - at - 1) * sizeof(void *));
	}
	return edits->at[at] = change;
}

static const struct change *draft_find(const struct draft *draft, struct target target)
{
	const struct change *change =
		changes_find(draft->edits, target) ?: changes_find(draft->base, target);

	return change && change->kind != CHANGE_FORGET ? change : NULL;
}

void draft_set(struct draft *draft, struct target target, const void *record, field_set fields)
{
	const struct change *old = draft_find(draft, target);
	struct change *change =
		draft_put(draft, target, old && old->kind == CHANGE_ADD ? CHANGE_ADD : CHANGE_SET,
			  old ? &old->value : NULL, old ? old->fields : 0);
	const struct type *type = section_types[target.section];

	fields &= ~field_named(type, "name");
	record_copy(&change->arena, type, &change->value, record, fields);
	change->fields |= fields;
}

bool draft_forget(struct draft *draft, struct target target)
{
	return draft_find(draft, target) && draft_put(draft, target, CHANGE_FORGET, NULL, 0);
}
