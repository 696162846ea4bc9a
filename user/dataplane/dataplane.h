/* The only part that touches the maps and the program. The maps are pinned and outlive it. */
#pragma once
#include "base/totals.h"
#include "inquiry.h"
#include "placement/identity.h"
#include "tables.h"

struct dataplane;

/* Adopts the maps that are pinned in the directory, or creates them, and locks it. */
int dataplane_open(const char *pin_dir, struct dataplane **dataplane, struct report *report);
void dataplane_close(struct dataplane *dataplane);

/* 0 until a model has been published in these maps. */
uint64_t dataplane_generation(const struct dataplane *dataplane);
bool dataplane_has_services(const struct dataplane *dataplane);

/*
 * Publishing. All that can fail happens in dataplane_prepare(), out of the data path's sight.
 * After dataplane_commit() no packet sees the old tables any more. A release that is freed
 * without a commit leaves no trace. The placement must outlive the release.
 */
struct release;

int dataplane_prepare(struct dataplane *dataplane, const struct placement *placement,
		      struct release **release, struct report *report);
void dataplane_commit(struct release *release);
void release_free(struct release *release);
DEFINE_CLEANUP(struct release, release_free)

/* A backend keeps its id while its address and port stay in its service. 0: a vacant seat. */
uint16_t release_backend_id(const struct release *release, const struct service *service,
			    const struct backend *backend);

/* How to reach a backend. */
struct delivery {
	enum forward forward;
	struct label address, source; /* source: a prefix, for tunnels and snat */
	uint32_t ifindex, mtu;
	uint16_t port, vlans[MAX_VLANS];
	uint8_t macs[12];
};

void dataplane_set_delivery(struct dataplane *dataplane, uint16_t id,
			    const struct delivery *delivery);
void dataplane_set_state(struct dataplane *dataplane, uint16_t id, uint32_t state);
uint32_t dataplane_state(const struct dataplane *dataplane, uint16_t id);

/* What a watched backend may take. Rates and maxima of 0 are none. */
struct allowance {
	uint32_t connections_per_second, max_active, percent;
};

void dataplane_set_allowance(struct dataplane *dataplane, uint16_t id, struct allowance allowance);
/* Without the rate. */
struct allowance dataplane_allowance(const struct dataplane *dataplane, uint16_t id);
/* Corrects the data path's running count of a watched backend's flows. */
void dataplane_set_active(struct dataplane *dataplane, uint16_t id, uint32_t flows);

/* Checks via the VIP: a filter for each interface, and then a local port for each try. */
int dataplane_steer_checks(struct dataplane *dataplane, const char *interface,
			   struct report *report);
bool dataplane_steers_checks(uint32_t ifindex);
void dataplane_steer_port(struct dataplane *dataplane, uint16_t id, const struct label *vip,
			  uint16_t port);
void dataplane_release_port(struct dataplane *dataplane, uint8_t protocol, uint16_t port);

/* Whether the host holds the address of this listener too. */
void dataplane_set_held(struct dataplane *dataplane, const struct label *listen, bool held);

/* The routing table that has the daemon's routes, which last as long as the maps do. 0: none. */
uint32_t dataplane_announced(const struct dataplane *dataplane);
void dataplane_set_announced(struct dataplane *dataplane, uint32_t table);

/* Frames for any other MAC address pass. */
void dataplane_set_macs(struct dataplane *dataplane, const uint64_t *macs, uint32_t count);

/* For NAT: the interfaces by which replies may go back, and the source ports that snat may take. */
void dataplane_set_links(struct dataplane *dataplane, const struct link_entry *links,
			 uint32_t count);
void dataplane_set_ports(struct dataplane *dataplane, struct port_range range);
/* Whether a flow has found no port for this backend within the last minute. */
bool dataplane_lacks_ports(const struct dataplane *dataplane, uint16_t id);

/* Counters, summed over the CPUs. */
uint64_t dataplane_drops(const struct dataplane *dataplane, enum drop reason);
uint64_t dataplane_events(const struct dataplane *dataplane, enum event_counter event);

struct counts {
	struct totals totals, replies;
	uint64_t over_budget; /* a tenant's packets, dropped or only observed */
};

struct counts dataplane_backend_counts(const struct dataplane *dataplane, uint16_t id);

/* Adds to `counts`. */
void release_tenant_counts(const struct release *release, const struct service *service,
			   const struct identity *tenant, struct counts *counts);

/* What a tenant has sent to a service, or what a backend of it has got. */
struct usage {
	const char *service;
	const char *name; /* of an anonymous tenant: its prefix or tag, or else "slot N" */
	uint32_t slot;	  /* UNSET, unless it is an anonymous tenant */
	struct totals totals;
};

typedef LIST(struct usage) usage_list;

/* The most that a list keeps: those with the largest part of the packets, bytes or flows. */
enum { MAX_USAGES = 4096 };

struct usages {
	struct arena arena; /* holds the lists and their names */
	usage_list tenants, backends;
};

/* Since the last call with `advance`. The first call only marks the start. */
int release_read_recent(const struct release *release, bool advance, struct usages *usages);

/* Has the data path fill in the answer. It changes no flow and no counter. */
int dataplane_inquire(struct dataplane *dataplane, struct inquiry *inquiry);
uint64_t ticks_to_milliseconds(uint32_t ticks);

/* Tracers. One lapses a few seconds after it was last fed its filter. */
int tracer_find_idle(struct dataplane *dataplane);
void tracer_feed(struct dataplane *dataplane, uint32_t index, const struct trace_filter *filter);
void tracer_stop(struct dataplane *dataplane, uint32_t index);
/* Copies the records after `*position`, and moves that. `missed`: all that it has left out. */
uint32_t tracer_read(struct dataplane *dataplane, uint32_t index, uint64_t *position,
		     struct trace_record records[TRACE_RING], uint64_t *missed);

/* Counts the live entries, and each backend id's open flows, by reading the whole table. */
struct census {
	uint64_t total;
	uint32_t tables, flows[BACKEND_IDS];
};

void dataplane_census(const struct dataplane *dataplane, struct census *census);
/* Frees the tables of an earlier max_flows that have no flows left. */
void dataplane_shed_stores(struct dataplane *dataplane);

/*
 * Puts this build's program on the interface, in place of any earlier one that uses these maps,
 * with no moment in between. `*mode` goes in as the wish and comes out as the fact.
 */
int dataplane_attach(struct dataplane *dataplane, const char *interface, enum xdp_mode *mode,
		     struct report *report);

/* `*known` starts at 0, and saves the next call a closer look. */
bool dataplane_is_attached(const struct dataplane *dataplane, uint32_t ifindex, uint32_t *known);

/* Takes the program off every interface that the model does not list; off all if it is NULL. */
int dataplane_detach(struct dataplane *dataplane, const struct model *model, struct report *report);
void dataplane_unpin(struct dataplane *dataplane);

/*
 * Without a daemon: removes the shardlb programs of this network namespace, their routes and their
 * pins, or only those of `pin_dir` if given. Adds the interfaces' names to `detached`.
 */
int dataplane_remove(const char *pin_dir, bool dry_run, json_t *detached, struct report *report);
