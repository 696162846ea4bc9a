/* A YAML document as a tree that knows its positions, with aliases and merge keys resolved. */
#pragma once
#include "base/arena.h"
#include "base/report.h"

enum node_kind { NODE_NULL, NODE_SCALAR, NODE_LIST, NODE_MAP };

struct child {
	const struct node *key; /* NULL in a list */
	const struct node *value;
};

struct node {
	enum node_kind kind;
	struct place place;
	uint32_t size; /* nodes from here down, each alias counted in full */
	const char *text;
	LIST(struct child) entries; /* a map's are sorted by key */
};

/* The tree lives in the arena. It may come with problems; NULL means that there is no tree. */
const struct node *document_parse(struct arena *arena, const char *text, size_t size,
				  struct report *report);

/* The same tree for a JSON value, without positions. */
const struct node *document_from_json(struct arena *arena, json_t *value);

int document_print(json_t *value, FILE *stream);

/* Whether YAML takes this text, unquoted, for no value. */
bool reads_as_null(const char *text);

bool node_has(const struct node *map, const char *key);

/* The position of a map's key, or of the map if it lacks the key. */
struct place node_place(const struct node *map, const char *key);
