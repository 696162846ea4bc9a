#include "model/changes.h"

#include "base/text.h"
#include "model/resolve.h"
#include "model/schema.h"

/* Records that start like struct named. */
typedef LIST(char) record_list;

/* Applying the patches of one section. */
struct overlay {
	struct reader reader;
	const struct type *type;
	json_t *patches, *kept;
};

static json_t *child(json_t *parent, const char *key)
{
	if (!json_is_object(json_object_get(parent, key)))
		json_object_set_new(parent, key, json_object());
	return json_object_get(parent, key);
}

static json_t *section_of(json_t *changes, struct target target)
{
	return child(target.service ? child(child(changes, "services"), target.service) : changes,
		     target.section);
}

int changes_patch(json_t *changes, struct target target, json_t *settings)
{
	return json_object_update_new(child(section_of(changes, target), target.name), settings)
		       ? -ENOMEM
		       : 0;
}

int changes_remove(json_t *changes, struct target target)
{
	return json_object_set_new(section_of(changes, target), target.name, json_null()) ? -ENOMEM
											  : 0;
}

void changes_forget(json_t *changes, struct target target)
{
	json_object_del(section_of(changes, target), target.name);
}

int changes_define(json_t *changes, struct target target, json_t *settings)
{
	const struct type *type = !target.service			    ? &tenant_type
				  : !strcmp(target.section, CHANGED_SALTS)  ? &salt_type
				  : !strcmp(target.section, CHANGED_LIMITS) ? &limit_type
									    : &backend_type;
	int error = 0;

	for (const struct field *field = type->fields; field->name; field++)
		if (!json_object_get(settings, field->name))
			error |= json_object_set_new(settings, field->name, json_null());
	if (error || json_object_set_new(settings, "name", json_string(target.name))) {
		json_decref(settings);
		return -ENOMEM;
	}
	return json_object_set_new(section_of(changes, target), target.name, settings) ? -ENOMEM
										       : 0;
}

/* Fills in what model_resolve() would, so that equal backends compare equal. */
static void complete(const struct type *type, void *record)
{
	struct backend *backend = record;

	if (type != &backend_type)
		return;
	backend->seat = backend->seat ?: backend->name;
	backend->cell = backend->cell ?: DEFAULT_CELL;
}

/* Patches `record`, a copy of `base`, and keeps what the patch really changes. */
static int patch_record(struct overlay *overlay, const void *base, struct named *record, bool added)
{
	json_auto_t *patch = json_copy(json_object_get(overlay->patches, record->name));
	const char *name = record->name;

	json_object_del(patch, "name");

	const struct node *node = patch ? document_from_json(overlay->reader.arena, patch) : NULL;

	if (!node)
		return out_of_memory(overlay->reader.report);
	if (record_patch(&overlay->reader, overlay->type, node, record))
		return -EINVAL;
	complete(overlay->type, record);

	json_auto_t *difference = record_difference(overlay->type, base, record);

	if (!difference || (added && json_object_set_new(difference, "name", json_string(name))))
		return out_of_memory(overlay->reader.report);
	if (!json_object_size(difference))
		return 0;
	record->node = NULL;
	return json_object_set(overlay->kept, name, difference)
		       ? out_of_memory(overlay->reader.report)
		       : 0;
}

static void *append(record_list *list, const void *record, size_t size)
{
	return memcpy(list->at + size * list->count++, record, size);
}

static int add_record(struct overlay *overlay, const char *name, record_list *out)
{
	const struct type *type = overlay->type;
	struct named *base = arena_copy(overlay->reader.arena, type->defaults, 1, type->size);

	if (name_problem(name))
		return refuse(overlay->reader.report, "the name \"%.80s\" %s", name,
			      name_problem(name));
	if (!base || !(base->name = arena_text(overlay->reader.arena, name)))
		return out_of_memory(overlay->reader.report);
	complete(type, base);
	return patch_record(overlay, base, append(out, base, type->size), true);
}

/* Replaces `list` with a patched copy. */
static int overlay_apply(struct overlay *overlay, record_list *list)
{
	size_t size = overlay->type->size;
	record_list out = {arena_array(overlay->reader.arena,
				       list->count + json_object_size(overlay->patches), size),
			   0};
	json_auto_t *unused = overlay->patches ? json_copy(overlay->patches) : json_object();
	const char *name;
	json_t *patch;
	int error = 0;

	if (!out.at || !unused || !overlay->kept)
		return out_of_memory(overlay->reader.report);
	for (uint32_t i = 0; i < list->count; i++) {
		const struct named *base = (const struct named *)(list->at + i * size);

		patch = json_object_get(unused, base->name);
		if (!patch)
			append(&out, base, size);
		else if (!json_is_null(patch))
			error = patch_record(overlay, base, append(&out, base, size), false)
					?: error;
		else if (json_object_set(overlay->kept, base->name, patch))
			return out_of_memory(overlay->reader.report);
		json_object_del(unused, base->name);
	}
	json_object_foreach(unused, name, patch)
		if (json_object_get(patch, "name"))
			error = add_record(overlay, name, &out) ?: error;
	*list = out;
	return error;
}

static int apply_section(struct reader reader, const struct type *type, const char *section,
			 json_t *changes, json_t *kept, void *list)
{
	return overlay_apply(&(struct overlay){reader, type, json_object_get(changes, section),
					       child(kept, section)},
			     list);
}

typedef typeof(((struct service *)NULL)->backends) backend_list;

static int select_backends(struct reader reader, const struct service *service, bool vacant,
			   backend_list *out)
{
	out->at = arena_array(reader.arena, service->backends.count, sizeof(struct backend));
	if (!out->at)
		return out_of_memory(reader.report);
	for_each(backend, service->backends)
		if (backend->vacant == vacant)
			out->at[out->count++] = *backend;
	return 0;
}

/* Backends go by name and vacancies by seat. A vacancy ends when a backend holds its seat. */
static int apply_backends(struct reader reader, struct service *service, json_t *changes,
			  json_t *kept)
{
	backend_list seated = {0}, vacant = {0};
	int error = select_backends(reader, service, false, &seated)
			    ?: select_backends(reader, service, true, &vacant);

	error = error
			?: apply_section(reader, &backend_type, CHANGED_BACKENDS, changes, kept,
					 &seated);
	error = error
			?: apply_section(reader, &backend_type, CHANGED_VACANT, changes, kept,
					 &vacant);
	if (error)
		return error;
	service->backends.count = 0;
	service->backends.at =
		arena_array(reader.arena, seated.count + vacant.count, sizeof(struct backend));
	if (!service->backends.at)
		return out_of_memory(reader.report);
	for_each(backend, seated)
		service->backends.at[service->backends.count++] = *backend;
	for_each(seat, vacant) {
		if (service_seat(service, seat->seat))
			json_object_del(json_object_get(kept, CHANGED_VACANT), seat->name);
		else
			service->backends.at[service->backends.count++] = *seat;
	}
	return 0;
}

/* A salt or a limit goes when the named tenant that it is for does. */
static int apply_for_tenants(struct reader reader, const struct model *model,
			     const struct type *type, const char *section, json_t *changes,
			     json_t *kept, void *records)
{
	int error = apply_section(reader, type, section, changes, kept, records);
	record_list *list = records;
	uint32_t count = 0;

	for (uint32_t i = 0; !error && i < list->count; i++) {
		const struct named *record = (const struct named *)(list->at + i * type->size);
		json_t *patch = json_object_get(json_object_get(kept, section), record->name);
		/* A salt of 0 is none, and matters only against the file's. */
		bool idle = type == &salt_type && !((const struct salt *)record)->value &&
			    json_object_get(patch, "name");

		if (!idle &&
		    (list_find(model->tenants, record->name) || label_is_meant(record->name)))
			memmove(list->at + count++ * type->size, record, type->size);
		else
			json_object_del(json_object_get(kept, section), record->name);
	}
	list->count = count;
	return error;
}

static void drop_empty(json_t *object)
{
	const char *key;
	json_t *value;
	void *next;

	json_object_foreach_safe(object, next, key, value) {
		drop_empty(value);
		if (json_is_object(value) && !json_object_size(value))
			json_object_del(object, key);
	}
}

static int apply_all(struct reader reader, struct model *model, json_t *changes, json_t *kept)
{
	int error = apply_section(reader, &tenant_type, CHANGED_TENANTS, changes, kept,
				  &model->tenants);

	if (error)
		return error;
	list_sort(model->tenants, by_name);
	model->services.at = arena_copy(reader.arena, model->services.at, model->services.count,
					sizeof(struct service));
	if (!model->services.at)
		return out_of_memory(reader.report);
	for_each(service, model->services) {
		json_t *own = json_object_get(json_object_get(changes, "services"), service->name);
		json_t *own_kept = child(child(kept, "services"), service->name);

		error = apply_backends(reader, service, own, own_kept) ?: error;
		error = apply_for_tenants(reader, model, &salt_type, CHANGED_SALTS, own, own_kept,
					  &service->salts)
				?: error;
		error = apply_for_tenants(reader, model, &limit_type, CHANGED_LIMITS, own, own_kept,
					  &service->limits)
				?: error;
	}
	drop_empty(kept);
	return error;
}

int changes_apply(struct model *file, json_t *changes, struct model **out, json_t **kept,
		  struct report *report)
{
	CLEANUP(model_release) struct model *model = malloc(sizeof(*model));
	json_auto_t *canonical = json_object();

	if (!model)
		return out_of_memory(report);
	*model = *file;
	model->arena = (struct arena){0};
	model->base = model_hold(file);
	model->references = 1;

	int error = apply_all((struct reader){&model->arena, report}, model, changes, canonical)
			    ?: model_resolve(model, report);

	if (error)
		return error;
	*out = TAKE(model);
	*kept = json_incref(canonical);
	return 0;
}

/* A backend that was added by command takes the name that the file gives it, and keeps its seat. */
static void follow_addresses(json_t *patches, const struct service *service)
{
	json_auto_t *before = json_copy(patches);
	const char *name;
	json_t *patch;

	json_object_foreach(before, name, patch) {
		struct label address;

		if (!json_object_get(patch, "name") || service_backend(service, name) ||
		    address_parse(text_at(patch, "address") ?: "", &address))
			continue;
		for_each(backend, service->backends) {
			if (!label_equal(&backend->address.label, &address) ||
			    backend->port != integer_at(patch, "port") ||
			    json_object_get(patches, backend->name))
				continue;
			json_object_set_new(patch, "seat",
					    json_string(text_at(patch, "seat") ?: name));
			json_object_set(patches, backend->name, patch);
			json_object_del(patches, name);
		}
	}
}

void changes_follow(json_t *changes, const struct model *old, const struct model *file)
{
	json_t *services = json_object_get(changes, "services");

	for_each(service, file->services) {
		const struct service *before = old ? service_before(old, file, service) : NULL;

		if (before && strcmp(before->name, service->name) != 0 &&
		    !json_object_set(services, service->name,
				     json_object_get(services, before->name)))
			json_object_del(services, before->name);
		follow_addresses(
			json_object_get(json_object_get(services, service->name), CHANGED_BACKENDS),
			service);
	}
}

static void list_section(json_t *list, const char *service, const char *kind, json_t *patches)
{
	const char *name;
	json_t *patch;

	json_object_foreach(patches, name, patch) {
		json_auto_t *settings = json_copy(patch);
		const char *change = json_is_null(patch)		 ? "removed"
				     : json_object_del(settings, "name") ? "set"
									 : "added";

		json_array_append_new(list, json_pack("{ss?sssssssO}", "service", service, "kind",
						      kind, "name", name, "change", change,
						      "settings", settings));
	}
}

json_t *changes_list(json_t *changes)
{
	json_t *list = json_array(), *own;
	const char *service;

	list_section(list, NULL, "tenant", json_object_get(changes, CHANGED_TENANTS));
	json_object_foreach(json_object_get(changes, "services"), service, own) {
		list_section(list, service, "backend", json_object_get(own, CHANGED_BACKENDS));
		list_section(list, service, "vacant seat", json_object_get(own, CHANGED_VACANT));
		list_section(list, service, "salt", json_object_get(own, CHANGED_SALTS));
		list_section(list, service, "limit", json_object_get(own, CHANGED_LIMITS));
	}
	return list;
}

static bool holds_patches(json_t *section)
{
	const char *name;
	json_t *patch;

	json_object_foreach(section, name, patch)
		if (!json_is_object(patch) && !json_is_null(patch))
			return false;
	return json_is_object(section);
}

static const char *service_flaw(json_t *own)
{
	const char *key;
	json_t *section;

	json_object_foreach(own, key, section)
		if (!holds_patches(section) ||
		    (strcmp(key, CHANGED_BACKENDS) != 0 && strcmp(key, CHANGED_VACANT) != 0 &&
		     strcmp(key, CHANGED_SALTS) != 0 && strcmp(key, CHANGED_LIMITS) != 0))
			return key;
	return NULL;
}

const char *changes_flaw(json_t *changes)
{
	const char *key;
	json_t *value;

	json_object_foreach(changes, key, value)
		if (!holds_patches(value) ||
		    (strcmp(key, CHANGED_TENANTS) != 0 && strcmp(key, "services") != 0))
			return key;
	json_object_foreach(json_object_get(changes, "services"), key, value)
		if (!json_is_object(value) || service_flaw(value))
			return service_flaw(value) ?: key;
	return NULL;
}
