#include "changes/json.h"

#include "base/text.h"

/* Stored, and so frozen. */
static const char *const section_keys[SECTIONS] = {"backends", "vacant", "salts", "limits",
						   "tenants"};

static json_t *child(json_t *parent, const char *key)
{
	if (!json_object_get(parent, key))
		json_object_set_new(parent, key, json_object());
	return json_object_get(parent, key);
}

static json_t *write_settings(const struct change *change)
{
	if (change->kind == CHANGE_REMOVE || change->kind == CHANGE_FORGET)
		return change->kind == CHANGE_REMOVE ? json_null() : json_false();
	return record_write(section_types[change->target.section], &change->value, change->fields,
			    true);
}

json_t *changes_to_json(const struct changes *changes)
{
	json_t *all = json_object();

	for_each(change, *changes) {
		struct target target = (*change)->target;
		json_t *owner =
			target.service ? child(child(all, "services"), target.service) : all;
		json_t *patch = write_settings(*change);

		if ((*change)->kind == CHANGE_ADD)
			json_object_set_new(patch, "name", json_string(target.name));
		json_object_set_new(child(owner, section_keys[target.section]), target.name, patch);
	}
	return all;
}

char *changes_to_text(const struct changes *changes)
{
	json_auto_t *value = changes_to_json(changes);

	return must(json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS));
}

json_t *changes_describe(const struct changes *changes)
{
	static const char *const kinds[] = {"set", "added", "removed"};
	static const char *const subjects[SECTIONS] = {"backend", "vacant seat", "salt", "limit",
						       "tenant"};
	json_t *tenants = json_array();
	json_auto_t *others = json_array();

	for_each(change, *changes) {
		struct target target = (*change)->target;

		json_push(target.service ? others : tenants, "{ss? ss ss ss so}", "service",
			  target.service, "kind", subjects[target.section], "name", target.name,
			  "change", kinds[(*change)->kind], "settings", write_settings(*change));
	}
	json_array_extend(tenants, others);
	return tenants;
}

int patch_from_json(struct arena *arena, enum section section, json_t *settings,
		    struct patch *patch, struct report *report)
{
	const struct type *type = section_types[section];

	*patch = (struct patch){0};
	memcpy(&patch->value, type->defaults, type->size);
	return record_patch(&(struct reader){arena, report}, type,
			    must((void *)document_from_json(arena, settings)), &patch->value,
			    &patch->fields);
}

static int read_change(struct changes *changes, struct target target, json_t *value,
		       struct report *report)
{
	json_auto_t *settings = json_copy(value);
	enum change_kind kind = json_is_null(value)		    ? CHANGE_REMOVE
				: json_is_false(value)		    ? CHANGE_FORGET
				: json_object_del(settings, "name") ? CHANGE_SET
								    : CHANGE_ADD;
	struct patch patch = {0};
	DRAFT(draft, changes);
	ARENA(arena);

	if (kind <= CHANGE_ADD && patch_from_json(&arena, target.section, settings, &patch, report))
		return -EINVAL;
	list_push(*changes, draft_put(&draft, target, kind, &patch.value, patch.fields));
	draft.edits->count = 0;
	return 0;
}

static int read_section(struct changes *changes, const char *service, const char *key,
			json_t *patches, struct report *report)
{
	enum section section = 0;
	const char *name;
	json_t *value;

	while (section < SECTIONS && strcmp(section_keys[section], key) != 0)
		section++;

	bool valid = json_is_object(patches) &&
		     (service ? section < SECTION_TENANTS : section == SECTION_TENANTS);

	json_object_foreach(patches, name, value) {
		valid &= json_is_object(value) || json_is_null(value) || json_is_false(value);
		if (valid &&
		    read_change(changes, (struct target){service, section, name}, value, report))
			return -EINVAL;
	}
	return valid ? 0 : refuse(report, "under \"%.80s\"", key);
}

static int read_services(struct changes *changes, json_t *services, struct report *report)
{
	const char *service, *key;
	json_t *own, *patches;

	json_object_foreach(services, service, own) {
		if (!json_is_object(own))
			return refuse(report, "under \"%.80s\"", service);
		json_object_foreach(own, key, patches)
			if (read_section(changes, service, key, patches, report))
				return -EINVAL;
	}
	return 0;
}

static int by_target(const void *a, const void *b)
{
	return target_compare(&(*(struct change *const *)a)->target,
			      &(*(struct change *const *)b)->target);
}

int changes_from_json(json_t *value, struct changes **out, struct report *report)
{
	CLEANUP(changes_release) struct changes *changes = changes_new();
	const char *key;
	json_t *section;

	if (!json_is_object(value))
		return refuse(report, "not a JSON object");
	json_object_foreach(value, key, section)
		if (!strcmp(key, "services") && json_is_object(section)
			    ? read_services(changes, section, report)
			    : read_section(changes, NULL, key, section, report))
			return -EINVAL;
	list_sort(*changes, by_target);
	*out = TAKE(changes);
	return 0;
}

int backend_from_json(struct arena *arena, json_t *settings, struct backend *backend,
		      struct report *report)
{
	*backend = *(const struct backend *)backend_type.defaults;
	if (value_read(&(struct reader){arena, report}, &backend_type, "the backend",
		       must((void *)document_from_json(arena, settings)), backend))
		return -EINVAL;
	if (!backend->address.label.kind)
		return refuse(report, "backend %s needs an address",
			      backend->name ?: "without a name");

	struct label socket = backend_socket(backend);

	backend->name = backend->name ?: must(arena_text(arena, socket_format(&socket).text));
	return 0;
}
