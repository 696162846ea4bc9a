#include "model/seating.h"

#include "base/text.h"
#include "model/schema.h"

struct open_seat {
	const struct backend *backend;
	bool keep, taken;
};

struct seater {
	const struct service *service;
	struct arena arena;
	LIST(struct open_seat) seats;
	LIST(struct backend) newcomers;
	json_t *changes;
	struct report *report;
};

static void seater_clear(struct seater *seater)
{
	arena_free(&seater->arena);
}

int backend_from_json(struct arena *arena, json_t *settings, struct backend *backend,
		      struct report *report)
{
	const struct node *node = document_from_json(arena, settings);

	if (!node)
		return out_of_memory(report);
	*backend = *(const struct backend *)backend_type.defaults;
	if (backend_type.read(&(struct reader){arena, report}, &backend_type, "the backend", node,
			      backend))
		return -EINVAL;
	if (!backend->address.label.kind)
		return refuse(report, "backend %s needs an address",
			      backend->name ?: "without a name");

	struct label socket = backend_socket(backend);

	backend->name = backend->name ?: arena_text(arena, socket_format(&socket).text);
	return backend->name ? 0 : out_of_memory(report);
}

static struct open_seat *find_open(const struct seater *seater, const char *name)
{
	for_each(seat, seater->seats)
		if (!strcmp(seat->backend->seat, name))
			return seat;
	return NULL;
}

static int open_seats(struct seater *seater, const struct seating *seating)
{
	const struct service *service = seater->service;

	seater->seats.at =
		arena_array(&seater->arena, service->backends.count, sizeof(struct open_seat));
	if (!seater->seats.at)
		return out_of_memory(seater->report);
	for_each(backend, service->backends) {
		struct open_seat seat = {backend, true, false};
		bool open = backend->vacant;

		for_each(leaver, seating->leavers) {
			open |= leaver->backend == backend;
			seat.keep &= leaver->backend != backend || leaver->keep_seat;
		}
		if (open)
			seater->seats.at[seater->seats.count++] = seat;
	}
	return 0;
}

static int read_newcomers(struct seater *seater, json_t *list)
{
	json_t *settings;
	size_t i;
	int error = 0;

	if (json_array_size(list) > MAX_SERVICE_BACKENDS)
		return refuse(seater->report, "the backends of service %s exceed the limit of %d",
			      seater->service->name, MAX_SERVICE_BACKENDS);
	seater->newcomers.at =
		arena_array(&seater->arena, json_array_size(list), sizeof(struct backend));
	if (!seater->newcomers.at)
		return out_of_memory(seater->report);
	json_array_foreach(list, i, settings)
		error = backend_from_json(&seater->arena, settings,
					  &seater->newcomers.at[seater->newcomers.count++],
					  seater->report)
				?: error;
	/* So that the order of the list does not decide who sits where. */
	list_sort(seater->newcomers, by_name);
	return error;
}

static void take_seat(struct backend *newcomer, struct open_seat *seat)
{
	const struct backend *old = seat->backend;

	seat->taken = true;
	newcomer->seat = old->seat;
	newcomer->zone = newcomer->zone ?: old->zone;
	newcomer->cell = newcomer->cell ?: old->cell;
	newcomer->weight = node_has(newcomer->node, "weight") ? newcomer->weight : old->weight;
	newcomer->backup = node_has(newcomer->node, "backup") ? newcomer->backup : old->backup;
}

/* In rising order of worth. A seat that would stay empty comes before one to be given up. */
enum { FITS = 1 << 0, SAME_WEIGHT = 1 << 1, STAYS = 1 << 2, SAME_ADDRESS = 1 << 3 };

/* 0 if the newcomer cannot sit there; otherwise more is better. */
static int suitability(const struct backend *newcomer, const struct open_seat *seat)
{
	const struct backend *old = seat->backend;

	if (seat->taken || text_compare(old->zone, newcomer->zone) ||
	    strcmp(old->cell, newcomer->cell ?: DEFAULT_CELL) != 0 ||
	    old->backup != newcomer->backup)
		return 0;
	return FITS | (old->weight == newcomer->weight ? SAME_WEIGHT : 0) |
	       (seat->keep ? STAYS : 0) | (same_socket(old, newcomer) ? SAME_ADDRESS : 0);
}

static bool seat_is_used(const struct seater *seater, const char *name)
{
	for_each(newcomer, seater->newcomers)
		if (!text_compare(newcomer->seat, name))
			return true;
	return service_seat(seater->service, name);
}

/* Seats each newcomer whose best open seat has the quality. */
static void offer_seats(struct seater *seater, int quality)
{
	for_each(newcomer, seater->newcomers) {
		struct open_seat *best = NULL;
		int highest = 0;

		if (newcomer->seat)
			continue;
		for_each(seat, seater->seats) {
			int own = suitability(newcomer, seat);

			if (own > highest) {
				highest = own;
				best = seat;
			}
		}
		if (highest & quality)
			take_seat(newcomer, best);
	}
}

static int make_seat(struct seater *seater, struct backend *newcomer)
{
	char name[128];
	/* Names come back, while the seat of that name may have gone to another. */
	const char *seat = newcomer->name;

	for (int n = 2; seat_is_used(seater, seat); n++) {
		snprintf(name, sizeof(name), "%s~%d", label_text(&newcomer->address.label), n);
		seat = name;
	}
	newcomer->seat = arena_text(&seater->arena, seat);
	return newcomer->seat ? 0 : out_of_memory(seater->report);
}

static int seat_newcomers(struct seater *seater)
{
	for_each(newcomer, seater->newcomers) {
		struct open_seat *seat = find_open(seater, newcomer->seat ?: newcomer->name);

		if (seat && (newcomer->seat || suitability(newcomer, seat)))
			take_seat(newcomer, seat);
	}
	/* Close matches go first, or a newcomer that fits anywhere could take their seats. */
	offer_seats(seater, SAME_ADDRESS);
	offer_seats(seater, SAME_WEIGHT);
	offer_seats(seater, FITS);
	for_each(newcomer, seater->newcomers)
		if (!newcomer->seat && make_seat(seater, newcomer))
			return -ENOMEM;
	return 0;
}

static int define(const struct seater *seater, const char *section, const struct backend *backend)
{
	return changes_define(seater->changes,
			      (struct target){seater->service->name, section, backend->name},
			      backend_type.write(&backend_type, backend));
}

/* Tenants never change cells by accident, so a cell keeps its last primary seat. */
static bool is_last_of_cell(const struct seater *seater, const struct backend *backend)
{
	uint32_t left = list_find(seater->service->cells, backend->cell)->primaries.count;

	for_each(seat, seater->seats)
		left -= !seat->backend->backup && !seat->keep && !seat->taken &&
			!strcmp(seat->backend->cell, backend->cell);
	for_each(newcomer, seater->newcomers)
		left += !newcomer->backup &&
			!strcmp(newcomer->cell ?: DEFAULT_CELL, backend->cell) &&
			!find_open(seater, newcomer->seat);
	return !backend->backup && !left;
}

static int close_seat(struct seater *seater, struct open_seat *seat)
{
	struct backend vacancy = *seat->backend;
	struct target old = {seater->service->name, CHANGED_BACKENDS, vacancy.name};

	if (!vacancy.vacant && changes_remove(seater->changes, old))
		return -ENOMEM;
	if (seat->taken)
		return 0;
	seat->keep = seat->keep || is_last_of_cell(seater, &vacancy);
	if (!seat->keep)
		return changes_remove(seater->changes,
				      (struct target){old.service, CHANGED_VACANT, vacancy.seat});
	vacancy.name = vacancy.seat;
	vacancy.address = (struct located){0};
	vacancy.port = 0;
	vacancy.drain = false;
	vacancy.vacant = true;
	return define(seater, CHANGED_VACANT, &vacancy);
}

int seating_apply(const struct seating *seating, json_t *changes, struct report *report)
{
	__attribute__((cleanup(seater_clear))) struct seater seater = {
		.service = seating->service, .changes = changes, .report = report};
	int error = open_seats(&seater, seating)
			    ?: read_newcomers(&seater, seating->newcomers) ?: seat_newcomers(&seater);

	if (error)
		return error;
	for_each(seat, seater.seats)
		if (close_seat(&seater, seat))
			return out_of_memory(report);
	for_each(newcomer, seater.newcomers)
		if (define(&seater, CHANGED_BACKENDS, newcomer))
			return out_of_memory(report);
	return 0;
}
