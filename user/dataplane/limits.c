/* Writes limits and blocks in place. The maps are the only record, so any daemon can go on. */
#include <time.h>

#include "dataplane/internal.h"

static struct label key_of(uint32_t service, uint32_t tenant, const struct label *label)
{
	struct label key = tenant ? (struct label){.words = {tenant}} : *label;

	key.kind = limit_kind(key.kind, service);
	return key;
}

/* The link that leads to the key's entry, or else the one at the end of its chain. */
static __u16 *find_link(struct state *state, const struct label *key)
{
	__u16 *link = &state->limit_chains[limit_chain(&state->tag_key, key)];

	while (*link && !label_equal(&state->limits[*link].key, key))
		link = &state->limits[*link].next;
	return link;
}

uint32_t limit_find(const struct dataplane *dataplane, uint32_t service, uint32_t tenant,
		    const struct label *label)
{
	struct label key = key_of(service, tenant, label);

	return *find_link(dataplane->state, &key);
}

static bool is_anonymous(const struct label *key)
{
	return (uint8_t)key->kind;
}

/* A packet that is at the entry finds its way on, since `next` stays. */
static void unlink_entry(struct state *state, const struct label *key, struct limit_entry *entry)
{
	__u16 *link = find_link(state, key);

	if (&state->limits[*link] == entry)
		STORE(*link, entry->next);
	entry->use = LIMIT_RETIRED;
}

/* True if an anonymous tenant's was among them. */
static bool unlink_unwanted(struct dataplane *dataplane)
{
	bool anonymous = false;

	for (uint32_t id = 1; id < LIMIT_IDS; id++) {
		struct limit_entry *entry = &dataplane->state->limits[id];

		if (entry->use != LIMIT_LINKED || isset(dataplane->wanted_limits, id))
			continue;
		anonymous |= is_anonymous(&entry->key);
		unlink_entry(dataplane->state, &entry->key, entry);
	}
	return anonymous;
}

static uint32_t find_free(struct dataplane *dataplane)
{
	for (uint32_t tries = 1;; tries++) {
		dataplane->last_limit = dataplane->last_limit % (LIMIT_IDS - 1) + 1;
		if (dataplane->state->limits[dataplane->last_limit].use == LIMIT_FREE)
			return dataplane->last_limit;
		/* Only a change that replaces the most limits there can be comes round twice. */
		if (tries == 2 * LIMIT_IDS)
			unlink_unwanted(dataplane);
		if (tries % LIMIT_IDS == 0)
			ids_reclaim(dataplane);
	}
}

static void write_budget(struct dataplane *dataplane, struct budget_entry *place,
			 const struct limit *limit, const struct budget *usual)
{
	struct budget budget = limit_budget(limit, usual);
	struct budget_entry entry = budget_price(dataplane, &budget);
	uint64_t now = time(NULL),
		 left = MIN(limit->until - MIN(limit->until, now), INT32_MAX / 16);

	entry.until = limit->until ? ticks_now() + milliseconds_to_ticks(1000 * left) : 0;
	/* A block covers the moment in which the rates are half written. */
	entry.block = limit->block || place->block;
	STORE(place->block, entry.block);
	*place = entry;
	STORE(place->block, limit->block);
}

static struct label imposed_key(const struct ids *ids, const struct imposed *imposed,
				const struct tenant **named)
{
	const struct limit *limit = imposed->limit;

	*named = limit->label.kind ? NULL : list_find(ids->placement->model->tenants, limit->name);
	return key_of(ids->of[SERVICES]->ids[imposed->service],
		      *named ? TENANT_NAMED | named_id(ids, *named) : 0, &limit->label);
}

/* True if an anonymous tenant has got an id of its own by this. */
static bool impose(struct dataplane *dataplane, const struct ids *ids,
		   const struct imposed *imposed)
{
	struct state *state = dataplane->state;
	const struct tenant *named;
	struct label key = imposed_key(ids, imposed, &named);
	uint32_t known = *find_link(state, &key), id = known ?: find_free(dataplane);
	const struct service *service = &ids->placement->model->services.at[imposed->service];

	write_budget(dataplane, &state->limits[id].budget, imposed->limit,
		     &service_policy(service, named)->budget);
	setbit(dataplane->wanted_limits, id);
	if (known)
		return false;
	state->limits[id].key = key;
	state->limits[id].use = LIMIT_LINKED;
	STORE(*find_link(state, &key), id);
	return !named;
}

/* True if an anonymous tenant goes back to its slot by this. */
static bool lift(struct dataplane *dataplane, const struct ids *ids, const struct imposed *imposed)
{
	const struct tenant *named;
	struct label key = imposed_key(ids, imposed, &named);
	uint32_t id = *find_link(dataplane->state, &key);

	if (id)
		unlink_entry(dataplane->state, &key, &dataplane->state->limits[id]);
	return !named;
}

/*
 * Lets only the services that have limits look for them; `limits` is NULL to leave that as it is.
 * With `new_epoch`, each flow looks its tenant up again.
 */
static void flag_services(struct dataplane *dataplane, const struct ids *ids,
			  struct table_set *tables, const limit_list *limits, bool new_epoch)
{
	const struct model *model = ids->placement->model;
	bool has[MAX_SERVICES][2] = {0};

	for (uint32_t i = 0; limits && i < limits->count; i++)
		has[limits->at[i].service][!!limits->at[i].limit->label.kind] = true;
	tables->epoch += new_epoch;
	for (uint32_t i = 0; i < model->services.count; i++) {
		struct service_entry *service = &tables->services[ids->of[SERVICES]->ids[i]];

		if (limits) {
			service->limits_named = has[i][false];
			service->limits_anonymous = has[i][true];
		}
		for_each(listen, model->services.at[i].listen) {
			struct listener_entry *listener =
				listener_slot(dataplane->state, tables, &listen->label);

			STORE(listener->metered, service->budgets.pages || service->limits_named ||
							 service->limits_anonymous);
			STORE(listener->epoch, tables->epoch);
		}
	}
}

void limits_write(struct dataplane *dataplane, const struct ids *ids, const limit_list *limits)
{
	bool new_epoch = false;

	memset(dataplane->wanted_limits, 0, sizeof(dataplane->wanted_limits));
	for_each(imposed, *limits)
		new_epoch |= impose(dataplane, ids, imposed);
	flag_services(dataplane, ids, idle_tables(dataplane), limits, new_epoch);
}

void limits_prune(struct dataplane *dataplane, const struct ids *ids)
{
	if (unlink_unwanted(dataplane))
		flag_services(dataplane, ids, live_tables(dataplane), NULL, true);
}

void dataplane_limit(struct dataplane *dataplane, const struct ids *ids, const limit_list *old,
		     const limit_list *new)
{
	struct table_set *tables = live_tables(dataplane);
	bool new_epoch = false;

	WRITING(dataplane);
	for (uint32_t i = 0, j = 0; i < old->count || j < new->count;) {
		int order = i == old->count   ? 1
			    : j == new->count ? -1
					      : imposed_compare(&old->at[i], &new->at[j]);

		if (order < 0)
			new_epoch |= lift(dataplane, ids, &old->at[i]);
		else if (order || !value_equal(&limit_type, old->at[i].limit, new->at[j].limit))
			new_epoch |= impose(dataplane, ids, &new->at[j]);
		i += order <= 0;
		j += order >= 0;
	}
	flag_services(dataplane, ids, tables, new, new_epoch);
	/* Last: a new generation takes back the credit that CPUs hold from the old budgets. */
	STORE(tables->generation, tables->generation + 1);
}
