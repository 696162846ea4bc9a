/* Creates or adopts the pinned maps, and maps them into memory. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <limits.h>
#include <linux/magic.h>
#include <sodium.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include "dataplane/internal.h"
#include "util/file.h"

static const char *const pin_names[MAPS] = {"counters", "rosters", "segments", "state"};

struct pin_path {
	char text[PATH_MAX];
};

static struct pin_path pin_path(const char *pin_dir, enum map map)
{
	struct pin_path path;

	snprintf(path.text, sizeof(path.text), "%s/%s", pin_dir, pin_names[map]);
	return path;
}

void remove_pins(const char *pin_dir)
{
	for (int map = MAPS - 1; map >= 0; map--)
		unlink(pin_path(pin_dir, map).text);
}

uint32_t map_id(int fd)
{
	struct bpf_map_info info = {0};

	return bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)}) ? 0 : info.id;
}

uint32_t pinned_state_id(const char *pin_dir)
{
	CLEANUP(close) int fd = bpf_obj_get(pin_path(pin_dir, MAP_STATE).text);

	return map_id(fd);
}

int map_memory(int fd, struct mapping *mapping)
{
	struct bpf_map_info info = {0};

	if (bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)}))
		return -errno;

	size_t bytes = (size_t)info.value_size * info.max_entries;
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return -errno;
	*mapping = (struct mapping){memory, bytes};
	return 0;
}

void unmap_memory(struct mapping *mapping)
{
	if (mapping->memory)
		munmap(mapping->memory, mapping->bytes);
	*mapping = (struct mapping){0};
}

static int create_array(const char *name, uint32_t value_size, uint32_t count)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);

	return bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(uint32_t), value_size, count,
			      &options);
}

static int create_map(const struct dataplane *dataplane, enum map map)
{
	switch (map) {
	case MAP_COUNTERS:
		return create_array("shardlb_counts", sizeof(struct cpu_counters),
				    dataplane->cpu_count);
	case MAP_ROSTERS:
		return create_array("shardlb_rosters", sizeof(struct rosters), 1);
	case MAP_SEGMENTS:
		return segments_create_map(dataplane->mappings[MAP_ROSTERS].memory);
	default:
		return create_array(STATE_MAP_NAME, sizeof(struct state), 1);
	}
}

static void initialise(struct state *state)
{
	const struct label ones = {{~0U, ~0U, ~0U, ~0U}, LABEL_IPV6};

	state->version = LAYOUT_VERSION;
	randombytes_buf(&state->flow_key, sizeof(state->flow_key));
	randombytes_buf(&state->tag_key, sizeof(state->tag_key));
	for (uint32_t length = 0; length <= 128; length++)
		memcpy(state->masks[length], prefix_cut(&ones, length).words, sizeof(ones.words));
}

static int open_maps(struct dataplane *dataplane, const char *pin_dir, bool adopt,
		     struct report *report)
{
	for (enum map map = 0; map < MAPS; map++) {
		int fd = adopt ? bpf_obj_get(pin_path(pin_dir, map).text)
			       : create_map(dataplane, map);
		int error = fd < 0 || map == MAP_SEGMENTS
				    ? MIN(fd, 0)
				    : map_memory(fd, &dataplane->mappings[map]);

		dataplane->fds[map] = fd;
		if (error)
			return fail(report, error, "cannot %s the BPF map \"%s\"%s",
				    adopt ? "open" : "create", pin_names[map],
				    error == -EPERM ? ", which takes root" : "");
	}
	dataplane->state = dataplane->mappings[MAP_STATE].memory;
	dataplane->rosters = dataplane->mappings[MAP_ROSTERS].memory;
	dataplane->cpus = dataplane->mappings[MAP_COUNTERS].memory;
	dataplane->state_id = map_id(dataplane->fds[MAP_STATE]);
	return 0;
}

static int adopt_maps(struct dataplane *dataplane, const char *pin_dir, struct report *report)
{
	int error = open_maps(dataplane, pin_dir, true, report);

	if (error)
		return error;
	if (dataplane->state->version != LAYOUT_VERSION ||
	    dataplane->mappings[MAP_STATE].bytes != sizeof(struct state))
		return refuse(
			report,
			"the maps in %s have a layout that this release cannot read; `shardlb detach` removes them",
			pin_dir);
	memset(dataplane->state->probe_ports, 0, sizeof(dataplane->state->probe_ports));
	error = segments_adopt(dataplane);
	return error ? fail(report, error, "cannot open the tables in %s", pin_dir) : 0;
}

static int create_maps(struct dataplane *dataplane, const char *pin_dir, struct report *report)
{
	int error = open_maps(dataplane, pin_dir, false, report);

	if (error)
		return error;
	initialise(dataplane->state);
	memcpy(dataplane->state->pin_dir, pin_dir, strlen(pin_dir) + 1);
	remove_pins(pin_dir);
	for (enum map map = 0; map < MAPS; map++)
		if (bpf_obj_pin(dataplane->fds[map], pin_path(pin_dir, map).text))
			return fail(report, -errno, "cannot pin %s", pin_path(pin_dir, map).text);
	return 0;
}

/* Leaves the directory's absolute path in `resolved`. */
static int make_pin_dir(const char *pin_dir, char *resolved, struct report *report)
{
	struct statfs filesystem;
	REPORT(ignored);

	if (directory_make(pin_dir, 0700, &ignored) == -EACCES)
		return fail(report, -EACCES, "cannot create %s, which takes root", pin_dir);
	if (statfs(pin_dir, &filesystem) || filesystem.f_type != BPF_FS_MAGIC)
		return refuse(
			report,
			"%s is not on a BPF file system; mount one with `mount -t bpf bpf DIR` and give --pin-dir a folder in it",
			pin_dir);
	if (!realpath(pin_dir, resolved))
		return fail(report, -errno, "cannot resolve %s", pin_dir);
	if (strlen(resolved) >= sizeof(((struct state *)NULL)->pin_dir))
		return refuse(report, "the path %s is too long for --pin-dir", resolved);
	return 0;
}

DEFINE_CLEANUP(struct dataplane, dataplane_close)

int dataplane_open(const char *pin_dir, struct dataplane **out, struct report *report)
{
	char resolved[PATH_MAX];
	int cpus = libbpf_num_possible_cpus();
	int error = cpus < 0 ? fail(report, cpus, "cannot count the CPUs")
			     : make_pin_dir(pin_dir, resolved, report);

	if (error)
		return error;

	CLEANUP(dataplane_close) struct dataplane *dataplane = calloc(1, sizeof(*dataplane));

	if (!dataplane)
		return out_of_memory(report);
	memset(dataplane->fds, -1, sizeof(dataplane->fds));
	dataplane->cpu_count = cpus;
	dataplane->lock = directory_lock(resolved, report);
	if (dataplane->lock < 0)
		return dataplane->lock;
	error = access(pin_path(resolved, MAP_STATE).text, F_OK)
			? create_maps(dataplane, resolved, report)
			: adopt_maps(dataplane, resolved, report);
	if (!error)
		*out = TAKE(dataplane);
	return error;
}

void dataplane_close(struct dataplane *dataplane)
{
	if (!dataplane)
		return;
	for (uint32_t id = 0; id < SEGMENT_IDS; id++)
		unmap_memory(&dataplane->segments[id]);
	for (enum map map = 0; map < MAPS; map++) {
		unmap_memory(&dataplane->mappings[map]);
		close_at(&dataplane->fds[map]);
	}
	close_at(&dataplane->lock);
	free(dataplane);
}

void dataplane_unpin(struct dataplane *dataplane)
{
	remove_pins(dataplane->state->pin_dir);
	rmdir(dataplane->state->pin_dir);
}

uint64_t dataplane_generation(const struct dataplane *dataplane)
{
	return live_root(dataplane)->generation;
}
