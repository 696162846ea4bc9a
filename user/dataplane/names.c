#include "dataplane/names.h"

#include "dataplane/internal.h"

/* By id: the place in the release's list, counted from 1. */
struct names {
	const struct release *release;
	uint32_t services[SERVICE_IDS], backends[BACKEND_IDS], tenants[TENANT_IDS];
};

static void invert(const struct enrolment *enrolment, uint32_t *places)
{
	for (uint32_t i = 0; i < enrolment->count; i++)
		places[enrolment->ids[i]] = i + 1;
	places[0] = 0;
}

struct names *names_new(const struct release *release)
{
	struct names *names = calloc(1, sizeof(*names));

	if (!names)
		return NULL;
	names->release = release;
	invert(&release->services, names->services);
	invert(&release->backends, names->backends);
	invert(&release->tenants, names->tenants);
	return names;
}

const struct service *name_service(const struct names *names, uint32_t id)
{
	uint32_t place = names->services[id % SERVICE_IDS];

	return place ? &names->release->placement->model->services.at[place - 1] : NULL;
}

bool name_backend(const struct names *names, uint32_t id, struct naming *naming)
{
	const struct release *release = names->release;
	const struct model *model = release->placement->model;
	uint32_t place = names->backends[id % BACKEND_IDS], index = model->services.count - 1;

	if (!place--)
		return false;
	while (release->first_backend[index] > place)
		index--;
	naming->service = &model->services.at[index];
	naming->name = naming->service->backends.at[place - release->first_backend[index]].name;
	naming->slot = UNSET;
	return true;
}

bool name_tenant(const struct names *names, uint32_t owner, const struct label *sender,
		 struct naming *naming)
{
	const struct release *release = names->release;
	const struct model *model = release->placement->model;
	const struct service *service = name_service(names, owner >> TENANT_BITS);
	uint32_t place = owner & TENANT_NAMED ? names->tenants[owner % TENANT_IDS] : 0;

	if (!service || (owner & TENANT_NAMED && !place))
		return false;
	*naming = (struct naming){.service = service, .name = naming->text.text, .slot = UNSET};
	if (place && place <= model->tenants.count) {
		naming->name = model->tenants.at[place - 1].name;
		return true;
	}
	if (place) {
		uint32_t limit = place - 1 - release->first_limit[service - model->services.at];

		if (limit >= service->limits.count)
			return false;
		sender = &service->limits.at[limit].label;
	}

	struct identity identity =
		sender->kind ? identity_of_sender(model, service, sender) : (struct identity){0};

	naming->slot = place ? identity.slot : owner & TENANT_MASK;
	if (sender->kind && identity.slot == naming->slot)
		naming->text = label_format(&identity.label);
	else
		snprintf(naming->text.text, sizeof(naming->text.text), "slot %u", naming->slot);
	return true;
}

uint32_t release_tenant_id(const struct release *release, const struct service *service,
			   const struct identity *tenant)
{
	const struct limit *limit =
		tenant->named ? NULL : service_limit(service, NULL, &tenant->label);

	if (tenant->named)
		return TENANT_NAMED |
		       release->tenants.ids[tenant->named - release->placement->model->tenants.at];
	return limit ? TENANT_NAMED | limit_id(release, service, limit) : tenant->slot;
}

uint32_t release_service_id(const struct release *release, const struct service *service)
{
	return release->services.ids[service - release->placement->model->services.at];
}
