/* Puts the XDP program on interfaces or takes it off, through libxdp. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <limits.h>
#include <linux/if_link.h>
#include <net/if.h>
#include <xdp/libxdp.h>

#include "dataplane/internal.h"
#include "util/file.h"
#include "util/log.h"
#include "util/text.h"

#include "shardlb.skel.h"

enum { MAX_PROGRAM_MAPS = 16 };

DEFINE_CLEANUP(struct xdp_multiprog, xdp_multiprog__close)
DEFINE_CLEANUP(struct if_nameindex, if_freenameindex)

/* NULL if the interface has no program. */
static struct xdp_multiprog *programs_on(uint32_t ifindex)
{
	struct xdp_multiprog *programs = xdp_multiprog__get_from_ifindex((int)ifindex);

	return libxdp_get_error(programs) ? NULL : programs;
}

static struct xdp_program *next_program(struct xdp_multiprog *programs, struct xdp_program *last)
{
	if (!programs)
		return NULL;
	if (xdp_multiprog__is_legacy(programs))
		return last ? NULL : xdp_multiprog__main_prog(programs);
	return xdp_multiprog__next_prog(last, programs);
}

/* The id of the state map that a shardlb program uses; 0 for any other program. */
static uint32_t state_id_of(const struct xdp_program *program)
{
	uint32_t ids[MAX_PROGRAM_MAPS] = {0};
	struct bpf_prog_info info = {.nr_map_ids = MAX_PROGRAM_MAPS, .map_ids = (uintptr_t)ids};

	if (strcmp(xdp_program__name(program) ?: "", PROGRAM_NAME) != 0 ||
	    bpf_obj_get_info_by_fd(xdp_program__fd(program), &info, &(uint32_t){sizeof(info)}))
		return 0;
	for (uint32_t i = 0; i < MIN(info.nr_map_ids, MAX_PROGRAM_MAPS); i++) {
		CLEANUP(close) int fd = bpf_map_get_fd_by_id(ids[i]);
		struct bpf_map_info map = {0};

		if (!bpf_obj_get_info_by_fd(fd, &map, &(uint32_t){sizeof(map)}) &&
		    !strcmp(map.name, STATE_MAP_NAME))
			return ids[i];
	}
	return 0;
}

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
		if (state_id_of(old))
			error = xdp_program__detach(old, (int)ifindex, mode, 0);
	return error;
}

static int check_neighbours(const struct dataplane *dataplane, const char *interface,
			    struct xdp_multiprog *programs, enum xdp_mode wish,
			    struct report *report)
{
	bool generic = xdp_multiprog__attach_mode(programs) == XDP_MODE_SKB;

	for (struct xdp_program *other = NULL; (other = next_program(programs, other));) {
		uint32_t state_id = state_id_of(other);

		if (state_id && state_id != dataplane->state_id)
			return refuse(
				report,
				"%s already has a shardlb program with other maps; use its --pin-dir, or run `shardlb detach`",
				interface);
		if (!state_id && xdp_multiprog__is_legacy(programs))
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

int dataplane_attach(struct dataplane *dataplane, const char *interface, enum xdp_mode *mode,
		     struct report *report)
{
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
		report_add(report, NOWHERE, "cannot attach to %s: %s%s", interface,
			   program_explain(error), remedy(*mode));
	return error;
}

bool dataplane_is_attached(const struct dataplane *dataplane, uint32_t ifindex)
{
	CLEANUP(xdp_multiprog__close) struct xdp_multiprog *programs = programs_on(ifindex);

	for (struct xdp_program *program = NULL; (program = next_program(programs, program));)
		if (state_id_of(program) == dataplane->state_id)
			return true;
	return false;
}

/* Returns 1 to have the program with this state map detached, 0 to leave it, or an error. */
typedef int selector(const void *context, const char *interface, uint32_t state_id,
		     struct report *report);

static int detach_from(const struct if_nameindex *link, selector *select, const void *context,
		       json_t *detached, struct report *report)
{
	CLEANUP(xdp_multiprog__close) struct xdp_multiprog *programs = programs_on(link->if_index);

	for (struct xdp_program *program = NULL; (program = next_program(programs, program));) {
		uint32_t state_id = state_id_of(program);
		int chosen = state_id ? select(context, link->if_name, state_id, report) : 0;

		if (chosen < 0)
			return chosen;
		if (!chosen)
			continue;

		int error = xdp_program__detach(program, (int)link->if_index,
						xdp_multiprog__attach_mode(programs), 0);

		if (error)
			return refuse(report, "cannot detach from %s: %s", link->if_name,
				      program_explain(error));
		egress_detach(link->if_index);
		json_array_append_new(detached, text_json(link->if_name));
	}
	return 0;
}

static int detach_selected(selector *select, const void *context, json_t *detached,
			   struct report *report)
{
	CLEANUP(if_freenameindex) struct if_nameindex *links = if_nameindex();
	int error = 0;

	if (!links)
		return fail(report, -errno, "cannot list the interfaces");
	program_listen();
	for (const struct if_nameindex *link = links; link->if_index; link++)
		error = detach_from(link, select, context, detached, report) ?: error;
	return error;
}

struct keep {
	const struct dataplane *dataplane;
	const struct model *model;
};

static int select_unlisted(const void *context, const char *interface, uint32_t state_id,
			   struct report *report UNUSED)
{
	const struct keep *keep = context;

	/* By index, since an interface can have several names. */
	if (keep->model)
		for_each(listed, keep->model->interfaces)
			if (if_nametoindex(listed->name) == if_nametoindex(interface))
				return false;
	return state_id == keep->dataplane->state_id;
}

int dataplane_detach(struct dataplane *dataplane, const struct model *model, struct report *report)
{
	return detach_selected(select_unlisted, &(struct keep){dataplane, model}, NULL, report);
}

/* Pins that a daemon holds stay, and so do those that are not this state map's. */
static int remove_unused_pins(const char *pin_dir, uint32_t state_id, bool dry_run,
			      struct report *report)
{
	uint32_t pinned = pinned_state_id(pin_dir);

	if (!pinned || (state_id && pinned != state_id))
		return 0;

	CLEANUP(close) int lock = directory_lock(pin_dir, report);

	if (lock >= 0 && !dry_run) {
		remove_pins(pin_dir);
		rmdir(pin_dir);
	}
	return MIN(lock, 0);
}

struct removal {
	const char *pin_dir;
	bool dry_run;
	json_t *detached;
};

/* The state map records where it is pinned. */
static int select_abandoned(const void *context, const char *interface, uint32_t state_id,
			    struct report *report)
{
	const struct removal *removal = context;
	CLEANUP(close) int fd = bpf_map_get_fd_by_id(state_id);
	struct mapping mapping = {0};
	int error = fd < 0 ? fd : map_memory(fd, &mapping);

	if (!mapping.memory)
		return fail(report, error, "cannot read the maps of the program on %s", interface);

	const char *pin_dir = ((const struct state *)mapping.memory)->pin_dir;
	bool chosen = !removal->pin_dir || !strcmp(removal->pin_dir, pin_dir);

	error = chosen ? remove_unused_pins(pin_dir, state_id, removal->dry_run, report) : 0;
	unmap_memory(&mapping);
	if (!error && chosen && removal->dry_run)
		json_array_append_new(removal->detached, text_json(interface));
	return error ?: chosen && !removal->dry_run;
}

int dataplane_remove(const char *pin_dir, bool dry_run, json_t *detached, struct report *report)
{
	char resolved[PATH_MAX];
	struct removal removal = {pin_dir && realpath(pin_dir, resolved) ? resolved : pin_dir,
				  dry_run, detached};
	uint32_t id;

	if (bpf_prog_get_next_id(0, &id) == -EPERM)
		return fail(report, -EPERM, "without a daemon, detach takes root");
	return detach_selected(select_abandoned, &removal, detached, report)
		       ?: pin_dir ? remove_unused_pins(pin_dir, 0, dry_run, report)
				  : 0;
}
