/* Carries the state over from a release with another layout, column by column. */
#include "dataplane/internal.h"

#define MEMBER(path) (((struct state *)NULL)->path)
#define COLUMN(name, path, stride, count, root_stride)                                   \
	{                                                                                \
		name, offsetof(struct state, path), sizeof(MEMBER(path)), stride, count, \
			root_stride                                                      \
	}
#define EACH(array, field, root_stride)                                                            \
	COLUMN(#array #field, array[0] field, sizeof(MEMBER(array)[0]), ARRAY_SIZE(MEMBER(array)), \
	       root_stride)
#define VALUE(name) COLUMN(#name, name, 0, 1, 0)
#define FIELD(array, field) EACH(array, field, 0)
#define ROOT_VALUE(name) COLUMN("roots[0]." #name, roots[0].name, 0, 1, sizeof(struct root))
#define ROOT_FIELD(array, field) EACH(roots[0].array, field, sizeof(struct root))

/* What is not here follows from the configuration, or lasts only moments. */
static const struct column columns[] = {
	FIELD(backend_totals, ),
	FIELD(backend_replies, ),

	VALUE(flow_key),
	VALUE(tag_key),
	FIELD(macs, ),
	FIELD(links, ),
	FIELD(backends, .hop),
	FIELD(backends, .state),
	FIELD(backends, .address),
	FIELD(backends, .source),
	FIELD(backends, .source_spread),
	FIELD(backends, .port),
	FIELD(backends, .room),
	FIELD(backends, .forward),
	FIELD(backends, .ipv6),
	FIELD(pressures, ),
	FIELD(backend_ports, ),
	FIELD(sources, ),
	FIELD(witnesses, ),
	VALUE(last_source),
	VALUE(announced),
	ROOT_VALUE(generation),
	ROOT_VALUE(identify_digest),
	ROOT_VALUE(epoch),
	ROOT_VALUE(extents),
	ROOT_FIELD(stores, ),
	ROOT_FIELD(catalog, ),
	ROOT_FIELD(services, .name),
	ROOT_FIELD(services, .lineage),
	ROOT_FIELD(listeners, .label),
	ROOT_FIELD(listeners, .service),
	ROOT_FIELD(listeners, .vip),
};

_Static_assert(ARRAY_SIZE(columns) <= MAX_COLUMNS, "the head has room for all columns");

void layout_describe(struct layout *layout)
{
	layout->version = LAYOUT_VERSION;
	layout->shared_version = SHARED_VERSION;
	memcpy(layout->columns, columns, sizeof(columns));
}

bool layout_is_current(const struct mapping *state)
{
	const struct layout *layout = state->memory;

	return state->bytes == sizeof(struct state) && layout->version == LAYOUT_VERSION &&
	       !memcmp(layout->columns, columns, sizeof(columns));
}

static void *cell(const struct layout *layout, const struct column *column, uint32_t row)
{
	return (char *)layout + column->offset + (size_t)layout->live * column->root_stride +
	       (size_t)row * column->stride;
}

static const struct column *find_column(const struct layout *layout, const struct column *column)
{
	for (const struct column *old = layout->columns; old < layout->columns + MAX_COLUMNS; old++)
		if (!strncmp(old->name, column->name, sizeof(old->name)) &&
		    old->size == column->size)
			return old;
	return NULL;
}

static void carry(struct state *state, const struct layout *former, const struct column *column)
{
	const struct column *old = find_column(former, column);

	for (uint32_t row = 0; old && row < MIN(old->count, column->count); row++)
		memcpy(cell(&state->layout, column, row), cell(former, old, row), column->size);
}

uint32_t layout_announced(const struct layout *layout)
{
	const struct column *column = find_column(layout, &(struct column)VALUE(announced));

	return column ? *(const uint32_t *)cell(layout, column, 0) : 0;
}

uint32_t dataplane_announced(const struct dataplane *dataplane)
{
	return dataplane->state->announced;
}

void dataplane_set_announced(struct dataplane *dataplane, uint32_t table)
{
	dataplane->state->announced = table;
}

void layout_inherit(struct state *state, const struct mapping *former)
{
	struct root *root = &state->roots[state->layout.live];

	for (size_t i = COUNT_COLUMNS; i < ARRAY_SIZE(columns); i++)
		carry(state, former->memory, &columns[i]);
	/* Tables are made anew, in this layout. Counters are found again by their digests. */
	root->extents = MIN(root->extents, MAX_EXTENTS);
	for (uint32_t i = 0; i < root->extents; i++)
		if (!root->catalog[i].counters)
			root->catalog[i].digest = 0;
}

void layout_add_counts(struct dataplane *dataplane)
{
	const struct layout *former = dataplane->former.memory;

	for (size_t i = 0; i < COUNT_COLUMNS; i++) {
		const struct column *old = find_column(former, &columns[i]);

		for (uint32_t row = 0; old && row < MIN(old->count, BACKEND_IDS); row++) {
			struct totals now = *(const struct totals *)cell(former, old, row);
			struct totals *last = &dataplane->carried[i][row];
			struct totals gain = {now.packets - last->packets, now.bytes - last->bytes,
					      now.flows - last->flows, now.dropped - last->dropped};

			move_words(cell(&dataplane->state->layout, &columns[i], row), &gain,
				   sizeof(gain));
			*last = now;
		}
	}
}
