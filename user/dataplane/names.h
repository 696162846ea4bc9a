/* From the data path's ids back to the model's services, backends and tenants. */
#pragma once
#include "dataplane/dataplane.h"

struct names;

/* The caller frees it. NULL if memory ran out. */
struct names *names_new(const struct release *release);

struct naming {
	const struct service *service;
	const char *name; /* may point into `text` */
	uint32_t slot;	  /* UNSET, unless it is an anonymous tenant */
	struct label_string text;
};

/* These find nothing for an id whose holder has gone. */
const struct service *name_service(const struct names *names, uint32_t id);
bool name_backend(const struct names *names, uint32_t id, struct naming *naming);
/* An anonymous tenant goes by `sender` if that leads to its slot, and else by "slot N". */
bool name_tenant(const struct names *names, uint32_t owner, const struct label *sender,
		 struct naming *naming);

/* The other way. An anonymous tenant has an id in place of its slot while it has a limit. */
uint32_t release_tenant_id(const struct release *release, const struct service *service,
			   const struct identity *tenant);
uint32_t release_service_id(const struct release *release, const struct service *service);
