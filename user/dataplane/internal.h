/* What the files of this part share. */
#pragma once
#include "dataplane/dataplane.h"

#define PROGRAM_NAME "shardlb"
#define STATE_MAP_NAME "shardlb_state"
#define SEGMENTS_MAP_NAME "shardlb_tables"

/* The state comes last: once it is pinned, all are. */
enum map { MAP_COUNTERS, MAP_ROSTERS, MAP_SEGMENTS, MAP_STATE, MAPS };

struct mapping {
	void *memory;
	size_t bytes;
};

/* The first columns of the layout, which former programs add to until they are gone. */
enum { COUNT_COLUMNS = 2 };

struct dataplane {
	int lock, fds[MAPS];
	struct mapping mappings[MAPS], segments[SEGMENT_IDS];
	struct state *state;
	struct rosters *rosters;
	struct cpu_counters *cpus;
	uint32_t cpu_count, state_id;
	uint32_t owner; /* the id of the segments map, which every program on these pins uses */
	/* Of another layout, until its programs are replaced. */
	struct mapping former;
	struct totals carried[COUNT_COLUMNS][BACKEND_IDS];
	struct recent *recent;
	bool explains; /* this daemon has pinned its program for `explain` */
	bool pinned;   /* the maps in use are the pinned ones */
};

/* Lists run parallel to the model's; `backends` holds those of all services in turn. */
struct release {
	struct dataplane *dataplane;
	const struct placement *placement;
	struct enrolment {
		uint64_t *identities;
		uint32_t *ids;
		uint32_t count, highest;
	} services, backends, tenants;
	uint64_t *lineages;
	uint32_t *first_backend;
	uint32_t *first_limit; /* in `tenants`, where each service's limits follow the named ones */
	uint32_t new_segments[3], new_count; /* for tables, flows and NAT; none once committed */
};

static inline struct root *live_root(const struct dataplane *dataplane)
{
	return &dataplane->state->roots[dataplane->state->layout.live];
}

static inline struct root *idle_root(const struct dataplane *dataplane)
{
	return &dataplane->state->roots[!dataplane->state->layout.live];
}

/* The id under which an anonymous tenant with a limit is counted and metered. */
static inline uint32_t limit_id(const struct release *release, const struct service *service,
				const struct limit *limit)
{
	uint32_t first = release->first_limit[service - release->placement->model->services.at];

	return release->tenants.ids[first + (limit - service->limits.at)];
}

/* maps.c */
uint32_t map_id(int fd);
int map_memory(int fd, struct mapping *mapping);
void unmap_memory(struct mapping *mapping);

/* pins.c */
/* Makes the maps in use the ones that the next daemon finds. */
int pins_store(struct dataplane *dataplane);
int pin_open(const char *pin_dir, enum map map);
int pin_program(const struct dataplane *dataplane, uint32_t ifindex, int fd);
int pin_open_program(const struct dataplane *dataplane, uint32_t ifindex);
void unpin_program(const char *pin_dir, uint32_t ifindex);
void pins_remove(const char *pin_dir);
extern const char *const pin_names[MAPS];

/* layout.c */
void layout_describe(struct layout *layout);
bool layout_is_current(const struct mapping *state);
/* Before a takeover, copies what lasts. */
void layout_inherit(struct state *state, const struct mapping *former);
/* Adds what the former programs have counted since the last call. */
void layout_add_counts(struct dataplane *dataplane);
/* As dataplane_announced(), in any release's state. */
uint32_t layout_announced(const struct layout *layout);

/* segments.c */

/* A table of variable size. One without `fill` holds counters, which start at zero. */
struct content {
	uint64_t digest;
	size_t bytes;
	void (*fill)(const struct release *release, const void *source, void *pages,
		     uint32_t count);
	const void *source;
};

int segments_create_map(struct rosters *rosters);
int segments_adopt(struct dataplane *dataplane);
/* Finds or makes room for each content, and writes the idle root's catalog. */
int segments_place(struct release *release, const struct content *contents, uint32_t count,
		   struct report *report);
/* Moves counters from the idle root to the live one. A crash may have cut that short. */
void segments_gather(struct dataplane *dataplane);
/* Waits out the packets that saw the old root, then frees what only that root used. */
void segments_settle(struct dataplane *dataplane);
/* Frees all that the live root does not use. */
void segments_sweep(struct dataplane *dataplane);
/* Of zeros. Returns its id. */
int segment_add(struct release *release, uint32_t pages);
void segment_remove(struct dataplane *dataplane, uint32_t id);
/* An extent without pages if the root has no such content. */
struct extent catalog_find(const struct root *root, uint64_t digest);
void *extent_memory(const struct dataplane *dataplane, struct extent extent);

/* roster.c */
enum { ID_FREE, ID_RETIRED };

static inline bool is_retired_tenant(const struct rosters *rosters, uint32_t tenant)
{
	return tenant & TENANT_NAMED && rosters->tenants[tenant % TENANT_IDS] == ID_RETIRED;
}

uint64_t name_digest(const char *name);
int rosters_enrol(struct release *release, struct report *report);
void rosters_claim(const struct release *release);
void rosters_retire(const struct release *release);
void enrolment_free(struct enrolment *enrolment);

/* claims.c */
size_t claims_bytes(const struct release *release);
void claims_fill(const struct release *release, const void *source, void *pages, uint32_t count);
void claims_lengths(const struct model *model, struct lengths lengths[2]);

/* publish.c */
/* The entry with this label, or else the free one where it would go; NULL if there is no room. */
struct listener_entry *listener_slot(const struct state *state, struct root *root,
				     const struct label *label);

/* budgets.c */
struct budget_table {
	uint16_t anonymous;
	uint16_t *by_id; /* NULL if no tenant of the service has a budget */
	bool limits_anonymous;
};

/* Adds the service's budgets to the idle root, where `*count` are. The caller frees `by_id`. */
int budgets_write(const struct release *release, const struct service *service, uint32_t *count,
		  struct budget_table *table);

/* clock.c */
uint64_t jiffy_nanoseconds(void);
uint32_t ticks_now(void);
uint32_t milliseconds_to_ticks(uint64_t milliseconds);

/* program.c */
struct shardlb_bpf;

enum program { PROGRAM_NATIVE, PROGRAM_GENERIC, PROGRAM_CHECKS, PROGRAM_EXPLAIN };

/* Unloaded, on the dataplane's maps, with just that program. */
struct shardlb_bpf *program_open(const struct dataplane *dataplane, enum program program);
void program_close(struct shardlb_bpf *skeleton);
DEFINE_CLEANUP(struct shardlb_bpf, program_close)
/* Listens for the kernel's reasons. program_explain() then has one, or else the errno's. */
void program_listen(void);
bool kernel_gave_reason(void);
bool kernel_refused_program(void);
const char *program_explain(int error);

/* egress.c */
void egress_detach(uint32_t ifindex);

/* stores.c */
/* Writes the idle root's stores, with a first one that suits the model. */
int stores_place(struct release *release, struct report *report);

#define for_each_store(store, root)                \
	for (struct store *store = (root)->stores; \
	     store < (root)->stores + MAX_STORES && store->pages; store++)

/* sources.c */
/* How many bits of the prefix's addresses vary by flow. */
static inline uint32_t source_host_bits(const struct label *prefix)
{
	return prefix->kind ? MIN(label_bits(prefix) - prefix_length(prefix), 16) : 0;
}

/* Finds or adds the prefix. `last` is a guess. */
uint32_t source_id(struct state *state, const struct label *prefix, uint32_t last);

/* flows.c */
bool store_is_empty(const struct dataplane *dataplane, const struct store *store);
void flows_forget_retired(struct dataplane *dataplane);

/* recent.c */
void recent_free(struct recent *recent);

/* counters.c */
#define for_each_cpu(cpu, dataplane)                       \
	for (struct cpu_counters *cpu = (dataplane)->cpus; \
	     cpu < (dataplane)->cpus + (dataplane)->cpu_count; cpu++)

void add_tally(struct totals *sum, struct tally tally, uint32_t owner);
void add_pending(struct totals *sum, struct pending last);
/* Adds 64-bit counts, while the data path may be adding too, and leaves zeros behind. */
void move_words(void *to, void *from, size_t size);
void counters_forget_retired(struct dataplane *dataplane);
