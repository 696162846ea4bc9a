/* The traffic-control filter and the tables that take health checks through the VIP. */
#include <arpa/inet.h>
#include <bpf/libbpf.h>

#include "dataplane/internal.h"
#include "io/netlink.h"

#include "shardlb.skel.h"

/* First in line, since another filter may end the chain. Ours never does. */
enum { PRIORITY = 1, HANDLE = 0x5b1b };

/* 1 if a request about the filter found it, 0 if it is not there, or else the error. */
static int found(int error)
{
	/* The kernel says EINVAL if there is no qdisc, or no filter at all. */
	if (error == -ENOENT || error == -EINVAL || error == -ENODEV || error == -EOPNOTSUPP)
		return 0;
	return error ?: 1;
}

static int has_filter(uint32_t ifindex, enum bpf_tc_attach_point side)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = (int)ifindex, .attach_point = side);
	LIBBPF_OPTS(bpf_tc_opts, filter, .priority = PRIORITY, .handle = HANDLE);

	return found(bpf_tc_query(&hook, &filter));
}

int dataplane_steers_checks(uint32_t ifindex)
{
	return has_filter(ifindex, BPF_TC_EGRESS);
}

int dataplane_steer_checks(struct dataplane *dataplane, const char *name, uint32_t ifindex,
			   struct report *report)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = (int)ifindex, .attach_point = BPF_TC_EGRESS);
	LIBBPF_OPTS(bpf_tc_opts, filter, .priority = PRIORITY, .handle = HANDLE,
		    .flags = BPF_TC_F_REPLACE);
	CLEANUP(program_close) struct shardlb_bpf *skeleton = NULL;

	program_listen();

	int error = program_open(dataplane, PROGRAM_CHECKS, &skeleton)
		?: bpf_object__load(skeleton->obj) ?: bpf_tc_hook_create(&hook);

	if (skeleton && (!error || error == -EEXIST)) {
		program_listen();
		filter.prog_fd = bpf_program__fd(skeleton->progs.shardlb_probe);
		error = bpf_tc_attach(&hook, &filter) ?: has_filter(ifindex, BPF_TC_INGRESS);
	}
	/* An `ingress` qdisc holds clsact's place, and takes either side's filters as its own. */
	if (error > 0) {
		LIBBPF_OPTS(bpf_tc_opts, stray, .priority = PRIORITY, .handle = HANDLE);

		bpf_tc_detach(&hook, &stray);
		return refuse(
			report,
			"%s has an ingress qdisc, which leaves no room for the egress filter of checks via the VIP; replace it with clsact, or set check: {via: address}",
			name);
	}
	return error ? refuse(report,
			      "cannot add the egress filter that checks via the VIP need to %s: %s; or set check: {via: address}",
			      name, program_explain(error))
		     : 0;
}

/* The clsact qdisc goes too, unless it has others' filters. */
int egress_detach(uint32_t ifindex)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = (int)ifindex, .attach_point = BPF_TC_EGRESS);
	LIBBPF_OPTS(bpf_tc_opts, filter, .priority = PRIORITY, .handle = HANDLE);
	CLEANUP(mnl_socket_close) struct mnl_socket *socket = netlink_open(false);
	int removed = socket ? found(bpf_tc_detach(&hook, &filter)) : -errno;

	if (removed <= 0 || netlink_has_filters(socket, ifindex))
		return MIN(removed, 0);
	hook.attach_point |= BPF_TC_INGRESS;
	return bpf_tc_hook_destroy(&hook);
}

void dataplane_steer_port(struct dataplane *dataplane, uint16_t id, const struct label *vip,
			  uint16_t port)
{
	dataplane->state->probes[id].vip = *vip;
	STORE(dataplane->state->probe_ports[endpoint_protocol(vip) == IPPROTO_UDP][htons(port)],
	      id);
}

void dataplane_release_port(struct dataplane *dataplane, uint8_t protocol, uint16_t port)
{
	dataplane->state->probe_ports[protocol == IPPROTO_UDP][htons(port)] = 0;
}

void dataplane_release_ports(struct dataplane *dataplane)
{
	memset(dataplane->state->probe_ports, 0, sizeof(dataplane->state->probe_ports));
}
