/* Puts the XDP program on an interface, through libxdp. */
#include <bpf/libbpf.h>
#include <linux/if_link.h>
#include <net/if.h>

#include "base/log.h"
#include "dataplane/hook.h"

#include "shardlb.skel.h"

static struct shardlb_bpf *program_for(const struct dataplane *dataplane, enum xdp_attach_mode mode)
{
	return program_open(dataplane, mode == XDP_MODE_SKB ? PROGRAM_GENERIC : PROGRAM_NATIVE);
}

/* libxdp loads the object itself, since the program's type depends on its dispatcher. */
static int attach_new(const struct dataplane *dataplane, uint32_t ifindex,
		      enum xdp_attach_mode mode)
{
	CLEANUP(program_close) struct shardlb_bpf *skeleton = program_for(dataplane, mode);

	if (!skeleton)
		return -ENOMEM;

	struct xdp_program *program = xdp_program__from_bpf_obj(skeleton->obj, "xdp.frags");
	int error = (int)libxdp_get_error(program);

	if (error)
		return error;
	/* The dispatcher does not go by the section's name. */
	error = xdp_program__set_xdp_frags_support(program, true)
			?: xdp_program__attach(program, (int)ifindex, mode, 0);
	xdp_program__close(program);
	return error;
}

/* libxdp cannot replace a program that is attached without its dispatcher. */
static int replace_alone(const struct dataplane *dataplane, uint32_t ifindex,
			 enum xdp_attach_mode mode, const struct xdp_program *old)
{
	CLEANUP(program_close) struct shardlb_bpf *skeleton = program_for(dataplane, mode);
	LIBBPF_OPTS(bpf_xdp_attach_opts, options, .old_prog_fd = xdp_program__fd(old));
	uint32_t flags = mode == XDP_MODE_SKB ? XDP_FLAGS_SKB_MODE : XDP_FLAGS_DRV_MODE;

	if (!skeleton)
		return -ENOMEM;
	return bpf_object__load(skeleton->obj)
		       ?: bpf_xdp_attach((int)ifindex, bpf_program__fd(skeleton->progs.shardlb),
					 flags | XDP_FLAGS_REPLACE, &options);
}

/* Also sweeps up after a daemon that died between attaching one program and detaching another. */
static int replace(const struct dataplane *dataplane, uint32_t ifindex,
		   struct xdp_multiprog *programs)
{
	enum xdp_attach_mode mode = xdp_multiprog__attach_mode(programs);

	if (xdp_multiprog__is_legacy(programs))
		return replace_alone(dataplane, ifindex, mode, xdp_multiprog__main_prog(programs));

	int error = attach_new(dataplane, ifindex, mode);

	for (struct xdp_program *old = NULL; !error && (old = next_program(programs, old));)
		if (program_owner(old))
			error = xdp_program__detach(old, (int)ifindex, mode, 0);
	return error;
}

static int check_neighbours(const struct dataplane *dataplane, const char *interface,
			    struct xdp_multiprog *programs, enum xdp_mode wish,
			    struct report *report)
{
	bool generic = xdp_multiprog__attach_mode(programs) == XDP_MODE_SKB;

	for_each_program(other, programs) {
		uint32_t owner = program_owner(other);

		if (owner && owner != dataplane->owner)
			return refuse(
				report,
				"%s already has a shardlb program with other maps; use its --pin-dir, or run `shardlb detach`",
				interface);
		if (!owner && xdp_multiprog__is_legacy(programs))
			return refuse(
				report,
				"%s already has the XDP program \"%s\", which is not ours to replace",
				interface, xdp_program__name(other) ?: "");
	}
	if (wish != XDP_AUTO && generic != (wish == XDP_GENERIC))
		return refuse(report,
			      "%s runs XDP in %s mode; run `shardlb detach` to change xdp_mode",
			      interface, generic ? "generic" : "native");
	return 0;
}

static const char *remedy(enum xdp_mode mode)
{
	if (kernel_refused_program())
		return "; the kernel would not load the program, and the daemon's log says why. It takes root, and Linux 6.1 or later";
	if (mode != XDP_NATIVE)
		return "";
	/* Some drivers give their reason only to the kernel's log. */
	return kernel_gave_reason()
		       ? "; mend that, or set xdp_mode: generic"
		       : "; dmesg may say why. Many drivers need an MTU under 3,500 or spare queues (ethtool -L); or set xdp_mode: generic";
}

static int attach_best(const struct dataplane *dataplane, const char *interface,
		       enum xdp_mode *mode)
{
	uint32_t ifindex = if_nametoindex(interface);
	int error = attach_new(dataplane, ifindex, XDP_MODE_NATIVE);
	char reason[256];

	*mode = error ? XDP_GENERIC : XDP_NATIVE;
	if (!error || kernel_refused_program())
		return error;
	snprintf(reason, sizeof(reason), "%s", program_explain(error));
	program_listen();
	error = attach_new(dataplane, ifindex, XDP_MODE_SKB);
	if (!error)
		log_warning("%s: using generic XDP, which is slower, because native XDP failed: %s",
			    interface, reason);
	return error;
}

static struct xdp_program *find_own(const struct dataplane *dataplane,
				    struct xdp_multiprog *programs)
{
	for_each_program(program, programs)
		if (program_map(program, STATE_MAP_NAME) == dataplane->state_id)
			return program;
	return NULL;
}

static int pin_attached(struct dataplane *dataplane, uint32_t ifindex)
{
	int error = pins_store(dataplane);
	CLEANUP(xdp_multiprog__close) struct xdp_multiprog *programs = programs_on(ifindex);
	const struct xdp_program *program = find_own(dataplane, programs);

	/* A filter for checks would keep the former state alive. The daemon adds its own. */
	if (dataplane->former.memory)
		egress_detach(ifindex);
	return error
		       ?: program ? pin_program(dataplane, ifindex, xdp_program__fd(program))
				  : -ENOENT;
}

int dataplane_attach(struct dataplane *dataplane, const char *interface, enum xdp_mode *mode,
		     struct report *report)
{
	USES_LIBXDP;
	uint32_t ifindex = if_nametoindex(interface);
	int error;

	if (!ifindex)
		return refuse(report, "there is no interface \"%s\"", interface);
	program_listen();

	CLEANUP(xdp_multiprog__close) struct xdp_multiprog *programs = programs_on(ifindex);

	if (programs) {
		if (check_neighbours(dataplane, interface, programs, *mode, report))
			return -EEXIST;
		*mode = xdp_multiprog__attach_mode(programs) == XDP_MODE_SKB ? XDP_GENERIC
									     : XDP_NATIVE;
		error = replace(dataplane, ifindex, programs);
	} else if (*mode == XDP_AUTO) {
		error = attach_best(dataplane, interface, mode);
	} else {
		error = attach_new(dataplane, ifindex,
				   *mode == XDP_GENERIC ? XDP_MODE_SKB : XDP_MODE_NATIVE);
	}
	if (error)
		return refuse(report, "cannot attach to %s: %s%s", interface,
			      program_explain(error), remedy(*mode));
	error = pin_attached(dataplane, ifindex);
	return error ? fail(report, error, "cannot pin the program of %s", interface) : 0;
}

bool dataplane_is_attached(const struct dataplane *dataplane, uint32_t ifindex, uint32_t *known)
{
	uint32_t id = 0;

	/* The dispatcher is made anew whenever a program joins it or leaves. */
	if (!bpf_xdp_query_id((int)ifindex, 0, &id) && id && id == *known)
		return true;

	USES_LIBXDP;
	CLEANUP(xdp_multiprog__close) struct xdp_multiprog *programs = programs_on(ifindex);
	bool attached = find_own(dataplane, programs);

	*known = attached ? id : 0;
	return attached;
}
