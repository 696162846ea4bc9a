/* Holds a service's forwarding settings against each other. */
#include "model/resolve.h"
#include "model/schema.h"

static void check_source(const struct service *service, struct report *report)
{
	if (service->source.count && !(service->modes & ~(1U << FORWARD_L2 | 1U << FORWARD_NAT)))
		report_add(
			report, node_place(service->node, "source"),
			"source is the address of tunnels and of snat, and forward: %s uses none",
			forward_names[service->forward]);
	if (service->source.count == 2 &&
	    label_kind(&service->source.at[0].label) == label_kind(&service->source.at[1].label))
		report_add(report, service->source.at[1].place,
			   "source takes one prefix for each address family");
	for_each(source, service->source)
		if (source->label.kind && !address_is_unicast(&source->label))
			report_add(report, source->place, "source %s is not a unicast prefix",
				   label_text(&source->label));
}

static void check_backend(const struct service *service, const struct backend *backend,
			  struct report *report)
{
	enum forward forward = backend_forward(service, backend);
	const struct label *address = &backend->address.label;

	if (!forward_translates(forward)) {
		if (backend->port)
			report_add(
				report, node_place(backend->node, "port"),
				"port needs forward: nat or snat; with %s a backend listens on the service's own port",
				forward_names[forward]);
		return;
	}
	for_each(listen, service->listen) {
		if (!address->kind || !listen->label.kind ||
		    label_kind(&listen->label) == label_kind(address))
			continue;
		report_add(
			report, backend->address.place,
			"forward: %s cannot change the address family, as from %s to %s; give each family a service of its own",
			forward_names[forward], endpoint_text(&listen->label), label_text(address));
		return;
	}
}

static void check_tag_is_no_key(const struct service *service, struct report *report)
{
	const struct tag_settings *tag = &service->identify.tag;

	if (service->modes & 1U << FORWARD_NAT && tag->from && tag->from != LABEL_TCP_OPTION)
		report_add(
			report, node_place(tag->node, "from"),
			"with from: %s two tenants may use one address and port, and forward: nat could not tell their replies apart; use snat",
			tag_names[tag->from]);
}

void forward_resolve(struct service *service, struct report *report)
{
	/* A backend that is added later may take the service's own mode. */
	service->modes = 1U << service->forward;
	for_each(backend, service->backends) {
		service->modes |= 1U << backend_forward(service, backend);
		check_backend(service, backend, report);
	}
	check_source(service, report);
	check_tag_is_no_key(service, report);
}
