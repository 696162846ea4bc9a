/* The kinds of value that a setting can have. A type reads, checks and prints its values. */
#pragma once
#include "model/model.h"

struct reader {
	struct arena *arena;
	struct report *report;
};

struct field {
	const char *name;
	size_t offset;
	const struct type *type;
	bool required;
};

/* `setting` is the key that the value stands under, for messages. */
typedef int type_read(struct reader *reader, const struct type *type, const char *setting,
		      const struct node *node, void *value);
/* A new JSON value that reads back the same; NULL if memory ran out. */
typedef json_t *type_write(const struct type *type, const void *value);

struct type {
	type_read *read;
	type_write *write;
	size_t size;
	uint64_t min, max;	    /* of a number, or of a list's length */
	const char *const *choices; /* from choices[min] to a NULL */
	const char *(*parse)(const char *text, struct label *label);
	const struct field *fields; /* of a record, up to one without a name */
	const void *defaults;
	const char *shorthand;	 /* the field that a bare value stands for */
	const struct type *item; /* of a list or a map */
};

type_read read_rate, read_option, read_time, read_status, read_count, read_spill, read_duration,
	read_choice, read_flag, read_text, read_name, read_label, read_record, read_list, read_map;
type_write write_rate, write_option, write_time, write_status, write_count, write_spill,
	write_duration, write_choice, write_flag, write_text, write_label, write_endpoint,
	write_record, write_list, write_map;

#define TYPE(kind, c_type, ...) \
	(&(const struct type){read_##kind, write_##kind, sizeof(c_type), __VA_ARGS__})
#define COUNT(least, most) TYPE(count, uint32_t, .min = (least), .max = (most))
#define DURATION(least, most) TYPE(duration, uint32_t, .min = (least), .max = (most))
#define CHOICE(names) TYPE(choice, uint32_t, .choices = (names))
#define FLAG TYPE(flag, bool, .max = 1)
/* A flag in a number, so that it can also be UNSET. */
#define OPTION TYPE(option, uint32_t, .max = 1)
#define RATE(least, most) TYPE(rate, uint64_t, .min = (least), .max = (most))
#define TEXT TYPE(text, char *, .min = 1)
#define NAME (&(const struct type){read_name, write_text, .size = sizeof(char *)})
#define LABEL(parser, writer) \
	(&(const struct type){read_label, writer, sizeof(struct located), .parse = (parser)})
#define LIST_OF(type, least, most) \
	TYPE(list, label_list, .item = (type), .min = (least), .max = (most))
/* Items that start like struct named, and take their names from the map's keys. */
#define MAP_OF(type, most) TYPE(map, label_list, .item = (type), .max = (most))

typedef LIST(char) any_list;

/* Some of a record's fields: a bit for each, in the order of its type. */
typedef uint32_t field_set;

enum { MAX_FIELDS = 32 };
#define ALL_FIELDS UINT32_MAX

/* Changes the fields that the node has, and adds them to the set. A null brings back the default.
 */
int record_patch(struct reader *reader, const struct type *type, const struct node *node,
		 void *record, field_set *fields);
/* A new object of these fields. Those at their default are left out, or else are null. */
json_t *record_write(const struct type *type, const void *record, field_set fields, bool nulls);

/* values.c. These go by the settings alone, and not by what is derived or where it was read. */
bool value_equal(const struct type *type, const void *a, const void *b);
field_set record_differences(const struct type *type, const void *a, const void *b);
/* Copies these fields, and what they point to into the arena. */
void record_copy(struct arena *arena, const struct type *type, void *to, const void *from,
		 field_set fields);
/* The empty set if the type has no such key. */
field_set field_named(const struct type *type, const char *key);

/* NULL, or why the text cannot be a name. */
const char *name_problem(const char *text);
