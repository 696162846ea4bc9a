/* The daemon's state, and what its files offer each other. */
#pragma once
#include "check/agent.h"
#include "check/probe.h"
#include "daemon/worker.h"
#include "dataplane/dataplane.h"
#include "io/network.h"
#include "model/config.h"

struct settings {
	const char *config, *socket, *state_dir, *pin_dir, *group;
};

/* A backend at run time. It lasts through changes for as long as the backend keeps its id. */
struct member {
	struct daemon *daemon;
	const struct service *service;
	const struct backend *backend;
	uint16_t id;
	struct path *path;
	struct probe *probe;
	struct agent *agent;
	struct label vip; /* with the port and protocol of the check that goes to it */

	/* Of the check, the agent and the path together. */
	enum health health;
	char fault[160]; /* what the path or the agent has against it, if anything */
	time_t since;
	bool reachable, resolving, cell_fails;
	uint64_t recovered;  /* when it last went from down to up, in milliseconds; 0: never */
	bool settled;	     /* each backend of its service has had a first try */
	uint64_t ramp_start; /* of its slow start, in milliseconds; 0: none */

	uint64_t transitions; /* of its health */
	struct counts shown;  /* the highest that the metrics have seen */
};

/* Whether the number of its flows matters to the choice. */
static inline bool member_is_counted(const struct member *member)
{
	return member->service->balance == BALANCE_LEAST_LOADED ||
	       member->agent->report.max_connections;
}

struct attachment {
	char name[IF_NAMESIZE];
	uint32_t ifindex; /* 0 while the interface is gone */
	uint32_t program; /* as it was last seen */
	enum xdp_mode mode;
	bool steers; /* checks via the VIP */
};

struct daemon {
	struct settings settings;
	struct event_base *base;
	struct dataplane *dataplane;
	struct network *network;
	struct control *control;
	struct metrics *metrics;
	int state_lock;
	struct worker *worker;
	struct fleet *fleet; /* NULL: a lone daemon */
	struct job hangup, tidying;
	struct event *upkeep;
	struct history *history;
	uint32_t tickets[TRACERS]; /* by which each tracer's client is known */
	uint64_t ticks, tidy_after;
	uint64_t reloads[2]; /* that worked, and that failed */
	bool ramping, detached, reload_failed;

	/* See node.h. */
	bool drained, settled;
	uint64_t routes_digest;
	char routes_fault[256];

	/* What is in force. */
	struct model *file;
	json_t *changes, *warnings;
	struct placement *placement;
	struct release *release;
	uint64_t fingerprint;
	struct port_range ports;

	struct member *members[BACKEND_IDS];
	struct attachment attachments[MAX_INTERFACES];
	uint32_t attachment_count;
};

/* apply.c: the one path that every change takes. */
enum origin {
	FROM_COMMAND,
	FROM_PUSH,
	FROM_STORE, /* the file, or etcd: nothing for a fleet to hear of */
};

struct proposal {
	struct model *file;
	json_t *changes;
	bool dry_run, force;
	const struct service *pool; /* of the model in force, if its backends change */
	enum origin origin;
};

/* store_key() supplies the key, if the file has none. */
int daemon_read_file(const struct daemon *daemon, struct model **file, struct report *report);
/* Adds "changed", "generation" and the like to `result`. */
int daemon_apply(struct daemon *daemon, const struct proposal *proposal, json_t *result,
		 struct report *report);

static inline const struct model *daemon_model(const struct daemon *daemon)
{
	return daemon->placement->model;
}

/*
 * shortage.c. A failed step in building JSON leaves a value out, and the rest looks whole. So a
 * change is refused if any such step has run out of memory since it began.
 */
void daemon_begin_change(void);
bool daemon_fell_short(void);
int daemon_check_memory(struct report *report);
/* Begins a change too. */
json_t *daemon_parse(const char *text, size_t length, json_error_t *problem);

/* fleet.c. In a fleet the generation is that of its configuration, and so the same on all nodes. */
uint64_t daemon_generation(const struct daemon *daemon);
/* Why this node must not draw the fleet's traffic; NULL if it may. */
const char *fleet_objection(const struct daemon *daemon);

/* guards.c */
int guards_check(const struct daemon *daemon, const struct proposal *proposal,
		 const struct placement *next, struct report *report);
void note_lost_seats(const struct daemon *daemon, const struct model *next, json_t *notes);

/* store.c: the state directory. */
int store_key(const struct daemon *daemon, struct model *file, struct report *report);
int store_load(const struct daemon *daemon, json_t **changes, struct report *report);
int store_save(const struct daemon *daemon, json_t *changes, struct report *report);

/* members.c */
int members_create(struct daemon *daemon, const struct model *model, const struct release *release,
		   struct report *report);
/* Frees the members that the model in force does not have. */
void members_prune(struct daemon *daemon);
/* Points the members at the model in force, and brings their checks and states up to date. */
void members_configure(struct daemon *daemon);
/* NULL for a vacant seat. */
struct member *member_of(const struct daemon *daemon, const struct service *service,
			 const struct backend *backend);

/* In the order of their names. It also declares `service`. */
#define for_each_member(each, daemon)                                                          \
	for_each(service, daemon_model(daemon)->services)                                      \
		for_each(backend, service->by_name)                                            \
			for (struct member *each = member_of(daemon, service, *backend); each; \
			     each = NULL)

/* states.c */
void member_update(void *member);
void members_update(struct daemon *daemon);
void members_ramp(struct daemon *daemon);
const char *member_reason(const struct member *member);

/* privileges.c */
int privileges_drop(const struct daemon *daemon, struct report *report);

/* upkeep.c */
int upkeep_start(struct daemon *daemon, struct report *report);

/* delivery.c */
enum reachability { REACH_PENDING, REACH_READY, REACH_SILENT, REACH_BROKEN };

/* Leaves a reason unless it is ready. A silent hop still has a delivery, with its last MAC. */
enum reachability delivery_find(const struct member *member, struct delivery *delivery,
				char *reason, size_t size);

/* Tells the data path which ports snat may take. True if they changed. */
bool ports_update(struct daemon *daemon);

/* Tells the data path which VIPs the host holds too. */
void vips_update(struct daemon *daemon);

/* interfaces.c */
int interfaces_attach(struct daemon *daemon, const struct model *model, struct report *report);
/* Follows interfaces that went away, came back or changed their MAC addresses. */
void interfaces_update(struct daemon *daemon);
bool interfaces_include(const struct daemon *daemon, uint32_t ifindex);

/* control.c */
int control_open(struct daemon *daemon, struct report *report);
void control_close(struct control *control);
