/* The types that hold other values. Reading goes on after an error, to find them all. */
#include "base/text.h"
#include "model/types.h"

static const struct field *find_field(const struct type *type, const char *name)
{
	for (const struct field *field = type->fields; field->name; field++)
		if (!strcasecmp(field->name, name))
			return field;
	return NULL;
}

static int refuse_key(struct reader *reader, const struct type *type, const char *setting,
		      const struct node *key)
{
	struct guess guess = {.typed = key->text};

	for (const struct field *field = type->fields; field->name; field++)
		guess_consider(&guess, field->name);
	return refuse_at(reader->report, key->place, "unknown key \"%.80s\" in %s%s", key->text,
			 setting, guess.hint);
}

static int read_field(struct reader *reader, const struct field *field, const struct node *node,
		      void *record)
{
	return field->type->read(reader, field->type, field->name, node,
				 (char *)record + field->offset);
}

static int read_fields(struct reader *reader, const struct type *type, const char *setting,
		       const struct node *node, void *record)
{
	const struct node *seen[MAX_FIELDS] = {0};
	int error = 0;

	for_each(entry, node->entries) {
		const struct field *field = find_field(type, entry->key->text);

		/* Such keys give anchors a place to stand. */
		if (!field && !strncasecmp(entry->key->text, "x-", 2))
			continue;
		if (!field) {
			error = refuse_key(reader, type, setting, entry->key);
		} else if (seen[field - type->fields]) {
			error = refuse_at(reader->report, entry->key->place,
					  "\"%s\" is also set on line %u", field->name,
					  seen[field - type->fields]->place.line);
		} else {
			seen[field - type->fields] = entry->key;
			error = read_field(reader, field, entry->value, record) ?: error;
		}
	}
	for (const struct field *field = type->fields; field->name; field++)
		if (field->required && !seen[field - type->fields])
			error = refuse_at(reader->report, node->place, "%s lacks \"%s\"", setting,
					  field->name);
	return error;
}

int read_record(struct reader *reader, const struct type *type, const char *setting,
		const struct node *node, void *value)
{
	*(const struct node **)value = node;
	if (node->kind == NODE_MAP)
		return read_fields(reader, type, setting, node, value);
	if (type->shorthand)
		return read_field(reader, find_field(type, type->shorthand), node, value);
	if (node->kind == NODE_NULL)
		return refuse_at(reader->report, node->place, "%s has no value", setting);
	return refuse_at(reader->report, node->place, "%s must be a mapping, such as {%s: ...}",
			 setting, type->fields[0].name);
}

int record_patch(struct reader *reader, const struct type *type, const struct node *node,
		 void *record, field_set *fields)
{
	int error = 0;

	if (node->kind != NODE_MAP)
		return refuse(reader->report, "a change must be a mapping");
	for_each(entry, node->entries) {
		const struct field *field = find_field(type, entry->key->text);

		if (!field) {
			error = refuse_key(reader, type, "the change", entry->key);
			continue;
		}
		*fields |= 1U << (field - type->fields);
		memcpy((char *)record + field->offset, (const char *)type->defaults + field->offset,
		       field->type->size);
		if (entry->value->kind != NODE_NULL)
			error = read_field(reader, field, entry->value, record) ?: error;
	}
	return error;
}

static bool is_default(const struct type *type, const struct field *field, const void *record)
{
	const void *value = (const char *)record + field->offset;

	if (field->type->item)
		return !((const any_list *)value)->count;
	return !memcmp(value, (const char *)type->defaults + field->offset, field->type->size);
}

json_t *record_write(const struct type *type, const void *record, field_set fields, bool nulls)
{
	json_t *object = json_object();

	for (const struct field *field = type->fields; field->name; field++, fields >>= 1) {
		if (fields & 1 && !is_default(type, field, record))
			json_object_set_new(object, field->name,
					    field->type->write(field->type, (const char *)record +
										    field->offset));
		else if (fields & 1 && nulls)
			json_object_set_new(object, field->name, json_null());
	}
	return object;
}

json_t *write_record(const struct type *type, const void *value)
{
	return record_write(type, value, ALL_FIELDS, false);
}

static int make_items(struct reader *reader, const struct type *type, const char *setting,
		      const struct node *node, uint32_t count, any_list *list)
{
	const struct type *item = type->item;

	if (node->kind == NODE_NULL)
		return refuse_at(reader->report, node->place, "%s has no value%s", setting,
				 type->min ? "" : "; remove the key if it should be empty");
	if (count < type->min)
		return refuse_at(reader->report, node->place, "%s is empty", setting);
	if (count > type->max)
		return refuse_at(reader->report, node->place, "%s has %u entries; the limit is %u",
				 setting, count, (uint32_t)type->max);
	*list = (any_list){arena_array(reader->arena, count, item->size), count};
	if (!list->at)
		return out_of_memory(reader->report);
	for (uint32_t i = 0; i < count && item->defaults; i++)
		memcpy(list->at + i * item->size, item->defaults, item->size);
	return 0;
}

/* A single value stands for a list of one. */
int read_list(struct reader *reader, const struct type *type, const char *setting,
	      const struct node *node, void *value)
{
	bool single = node->kind != NODE_LIST;
	any_list *list = value;
	char within[64];
	int error = 0;

	if (node->kind == NODE_MAP)
		return refuse_at(reader->report, node->place,
				 "%s must be a list; start each entry with \"- \"", setting);
	if (make_items(reader, type, setting, node, single ? 1 : node->entries.count, list))
		return -EINVAL;
	snprintf(within, sizeof(within), "%s%s", type->item->fields ? "an entry of " : "", setting);
	for (uint32_t i = 0; i < list->count; i++)
		error = type->item->read(reader, type->item, within,
					 single ? node : node->entries.at[i].value,
					 list->at + i * type->item->size)
				?: error;
	return error;
}

/* A record that has only its shorthand field is written as that field. */
static json_t *write_item(const struct type *type, const void *item)
{
	json_auto_t *value = type->write(type, item);
	json_t *alone = type->shorthand && json_object_size(value) == 1
				? json_object_get(value, type->shorthand)
				: NULL;

	return json_incref(alone ?: value);
}

json_t *write_list(const struct type *type, const void *value)
{
	const any_list *list = value;
	json_t *array = json_array();

	for (uint32_t i = 0; i < list->count; i++)
		json_array_append_new(array,
				      write_item(type->item, list->at + i * type->item->size));
	return array;
}

int read_map(struct reader *reader, const struct type *type, const char *setting,
	     const struct node *node, void *value)
{
	any_list *list = value;
	int error = 0;

	if (node->kind != NODE_MAP && node->kind != NODE_NULL)
		return refuse_at(reader->report, node->place,
				 "%s must be a mapping from names to their settings", setting);
	if (make_items(reader, type, setting, node, node->entries.count, list))
		return -EINVAL;
	for (uint32_t i = 0; i < list->count; i++) {
		struct named *item = (struct named *)(list->at + i * type->item->size);
		const struct child *entry = &node->entries.at[i];

		error = read_name(reader, NULL, setting, entry->key, &item->name) ?: error;
		error = type->item->read(reader, type->item, entry->key->text, entry->value, item)
				?: error;
	}
	return error;
}

json_t *write_map(const struct type *type, const void *value)
{
	const any_list *list = value;
	json_t *object = json_object();

	for (uint32_t i = 0; i < list->count; i++) {
		const struct named *item = (const struct named *)(list->at + i * type->item->size);

		json_object_set_new(object, item->name, write_item(type->item, item));
	}
	return object;
}
