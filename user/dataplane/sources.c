/* snat's source prefixes. An entry outlasts its last backend as long as it can: flows use it. */
#include "dataplane/internal.h"

static bool is_in_use(const struct state *state, uint32_t id)
{
	for (const struct backend_entry *backend = state->backends;
	     backend < state->backends + BACKEND_IDS; backend++)
		if (backend->state && backend->forward == FORWARD_SNAT && backend->source_id == id)
			return true;
	return false;
}

uint32_t source_id(struct state *state, const struct label *prefix, uint32_t last)
{
	static const struct source_entry empty;
	struct source_entry wanted = {.host_bits = source_host_bits(prefix)};

	memcpy(wanted.words, prefix->words, sizeof(wanted.words));
	if (last < SOURCE_IDS && !memcmp(&state->sources[last], &wanted, sizeof(wanted)))
		return last;
	for (uint32_t id = state->last_source; id; id--)
		if (!memcmp(&state->sources[id], &wanted, sizeof(wanted)))
			return id;
	for (uint32_t tries = 0; tries < SOURCE_IDS; tries++) {
		state->last_source = state->last_source % (SOURCE_IDS - 1) + 1;
		if (!memcmp(&state->sources[state->last_source], &empty, sizeof(empty)) ||
		    !is_in_use(state, state->last_source))
			break;
	}
	state->sources[state->last_source] = wanted;
	return state->last_source;
}
