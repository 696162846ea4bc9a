/*
 * The small numbers by which the data path knows a placement's services, backends and tenants.
 * They never change, so any thread may read them. The placement must outlive them.
 */
#pragma once
#include "dataplane/dataplane.h"
#include "placement/identity.h"

struct ids;

void ids_free(struct ids *ids);

uint32_t service_id(const struct ids *ids, const struct service *service);
/* A backend keeps its id while its address and port stay in its service. 0: a vacant seat. */
uint16_t backend_id(const struct ids *ids, const struct service *service,
		    const struct backend *backend);
/* An anonymous tenant goes by its slot, or by an id of its own while it has a limit. */
uint32_t dataplane_tenant_id(struct dataplane *dataplane, const struct ids *ids,
			     const struct service *service, const struct identity *tenant);

/* The other way. These find nothing for an id whose holder has gone. */
struct naming {
	const struct service *service;
	const struct backend *backend; /* NULL for a tenant */
	const char *name;	       /* may point into `text` */
	uint32_t slot;		       /* UNSET, unless it is an anonymous tenant */
	struct label_string text;
};

const struct service *name_service(const struct ids *ids, uint32_t id);
bool has_backend(const struct ids *ids, uint32_t id);
bool name_backend(const struct ids *ids, uint32_t id, struct naming *naming);
/* An anonymous tenant goes by `sender` if that leads to its slot, and else by "slot N". */
bool name_tenant(struct dataplane *dataplane, const struct ids *ids, uint32_t owner,
		 const struct label *sender, struct naming *naming);
