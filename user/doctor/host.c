/* Examines the host's sysctls, where they matter. XDP itself forwards whatever they say. */
#include "base/file.h"
#include "doctor/internal.h"

enum { FEW_PORTS = 4096 };

static bool forwards(const char *interface, bool ipv6)
{
	CLEANUP(fclose)
	FILE *file = fopen(ipv6 ? "/proc/sys/net/ipv6/conf/all/forwarding"
				: SAY("/proc/sys/net/ipv4/conf/%s/forwarding", interface),
			   "re");

	return file && fgetc(file) != '0';
}

/* With a route out by an interface that forwards, the router gets back what it sent. */
static void examine_loop(struct doctor *doctor, const struct label *vip)
{
	struct route route;

	if (netlink_route(doctor->netlink, vip, &route) || route.local || !route.gateway.kind)
		return;

	const struct link *link = links_find(&doctor->links, route.ifindex);

	if (link && forwards(link->name, label_is_ipv6(vip)))
		FIND(doctor, WARNING,
		     SAY("IP forwarding is on, so packets for other ports of %s go back to %s, and loop until their TTL ends",
			 label_text(vip), label_text(&route.gateway)),
		     "Discard them", SAY("ip route replace blackhole %s", label_text(vip)));
}

static void examine_gateway(struct doctor *doctor, const struct backend_status *status)
{
	const struct link *link = link_of(status);
	bool ipv6 = label_is_ipv6(&status->backend->address.label);

	if (status->reachable && link && !forwards(link->name, ipv6))
		FIND(doctor, WARNING,
		     ABOUT(status,
			   "IP forwarding is off, so of what nat backends route through the balancer, only replies for the VIP get out"),
		     "If they have other connections, turn it on",
		     ipv6 ? "sysctl -w net.ipv6.conf.all.forwarding=1"
			  : "sysctl -w net.ipv4.conf.all.forwarding=1");
}

struct sentence examine_forwarding(struct doctor *doctor)
{
	struct label last = {0};

	for_each(service, doctor->model->services) {
		for_each(listen, service->listen) {
			struct label vip = endpoint_address(&listen->label);

			if (!label_equal(&vip, &last))
				examine_loop(doctor, &vip);
			last = vip;
		}
	}
	for_each(status, *doctor->survey)
		if (forward_of(status) == FORWARD_NAT)
			examine_gateway(doctor, status);
	return sentence_format("what passes to the host does not loop");
}

struct sentence examine_ports(struct doctor *doctor)
{
	uint32_t count = doctor->survey->ports.count, modes = 0;

	for_each(service, doctor->model->services)
		modes |= service->modes;
	if (!(modes & 1 << FORWARD_SNAT))
		return NOT_APPLICABLE;
	if (count < FEW_PORTS)
		FIND(doctor, count ? WARNING : PROBLEM,
		     SAY("ip_local_port_range leaves snat %u source port%s", count, plural(count)),
		     "Narrow it", "sysctl -w net.ipv4.ip_local_port_range='32768 60999'");
	return sentence_format("snat has %u source ports for each backend", count);
}
