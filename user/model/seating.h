/*
 * Changes of membership, as patches. Newcomers take the seats that others left, so a replacement
 * moves no tenant and deals a harmful one no fresh victims.
 */
#pragma once
#include "model/changes.h"

struct leaver {
	const struct backend *backend; /* may be a vacant seat, to give it up */
	bool keep_seat;		       /* as a vacancy, if no newcomer takes it */
};

struct seating {
	const struct service *service;
	LIST(struct leaver) leavers;
	json_t *newcomers; /* an array of backends' settings, or NULL */
};

/*
 * A newcomer that names no seat gets an open one of its zone, cell and kind, or else a new one.
 * One that names an open seat inherits the settings that it does not give.
 */
int seating_apply(const struct seating *seating, json_t *changes, struct report *report);

/* Reads one backend's settings, and names it after its address if it has no name. */
int backend_from_json(struct arena *arena, json_t *settings, struct backend *backend,
		      struct report *report);
