/* Holds a service's forwarding settings against each other. */
#include "config/resolve.h"

/* A bit for the service's own mode, which a backend added later may take, and each backend's. */
static uint32_t modes_of(const struct service *service)
{
	uint32_t modes = 1U << service->forward;

	for_each(backend, service->backends)
		modes |= 1U << backend_forward(service, backend);
	return modes;
}

static void check_source(const struct service *service, struct report *report)
{
	if (service->source.count && modes_of(service) == 1U << FORWARD_L2)
		report_add(report, node_place(service->node, "source"),
			   "source is the address of tunnels, and forward: l2 makes none");
	if (service->source.count == 2 &&
	    label_kind(&service->source.at[0].label) == label_kind(&service->source.at[1].label))
		report_add(report, service->source.at[1].place,
			   "source takes one prefix for each address family");
	for_each(source, service->source)
		if (source->label.kind && !address_is_unicast(&source->label))
			report_add(report, source->place, "source %s is not a unicast prefix",
				   label_text(&source->label));
}

void forward_resolve(const struct service *service, struct report *report)
{
	check_source(service, report);
}
