/* What is written in place about backends and the host. Only the event loop writes it. */
#pragma once
#include "dataplane/dataplane.h"
#include "nat.h"
#include "transmit.h"

struct next_hop {
	enum forward forward;
	struct label address, source; /* source: a prefix, for tunnels and snat */
	uint32_t ifindex, mtu;
	uint16_t port, vlans[MAX_VLANS];
	uint8_t macs[12];
};

void dataplane_set_next_hop(struct dataplane *dataplane, uint16_t id, const struct next_hop *hop);
void dataplane_set_state(struct dataplane *dataplane, uint16_t id, uint32_t state);
/* The thread that publishes may read it too. */
uint32_t dataplane_state(const struct dataplane *dataplane, uint16_t id);

/* What a watched backend may take. Rates and maxima of 0 are none. */
struct allowance {
	uint32_t connections_per_second, max_active, percent;
};

void dataplane_set_allowance(struct dataplane *dataplane, uint16_t id, struct allowance allowance);
/* Any thread may call these three. The first leaves the rate out. */
struct allowance dataplane_allowance(const struct dataplane *dataplane, uint16_t id);
/* Corrects the data path's running count of a watched backend's flows. */
void dataplane_set_active(struct dataplane *dataplane, uint16_t id, uint32_t flows);
/* Whether a flow has found no source port for this backend within the last minute. */
bool dataplane_lacks_ports(const struct dataplane *dataplane, uint16_t id);

/* A check via the VIP takes a local port for each try. */
void dataplane_steer_port(struct dataplane *dataplane, uint16_t id, const struct label *vip,
			  uint16_t port);
void dataplane_release_port(struct dataplane *dataplane, uint8_t protocol, uint16_t port);
void dataplane_release_ports(struct dataplane *dataplane);

/* Whether the host holds the address of this listener too. */
void dataplane_set_held(struct dataplane *dataplane, const struct label *listen, bool held);

/* Frames for any other MAC address pass. */
void dataplane_set_macs(struct dataplane *dataplane, const uint64_t *macs, uint32_t count);

/* For NAT: the interfaces by which replies may go back, and the source ports that snat may take. */
void dataplane_set_links(struct dataplane *dataplane, const struct link_entry *links,
			 uint32_t count);
void dataplane_set_ports(struct dataplane *dataplane, struct port_range range);
