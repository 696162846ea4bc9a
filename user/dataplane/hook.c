#include "dataplane/hook.h"

#include <bpf/bpf.h>

#include "base/file.h"

enum { MAX_PROGRAM_MAPS = 16 };

struct xdp_multiprog *programs_on(uint32_t ifindex)
{
	struct xdp_multiprog *programs = xdp_multiprog__get_from_ifindex((int)ifindex);

	return libxdp_get_error(programs) ? NULL : programs;
}

struct xdp_program *next_program(struct xdp_multiprog *programs, struct xdp_program *last)
{
	if (!programs)
		return NULL;
	if (xdp_multiprog__is_legacy(programs))
		return last ? NULL : xdp_multiprog__main_prog(programs);
	return xdp_multiprog__next_prog(last, programs);
}

uint32_t program_map(const struct xdp_program *program, const char *name)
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
		    !strcmp(map.name, name))
			return ids[i];
	}
	return 0;
}

void close_programs(const char *scope UNUSED)
{
	CLEANUP(closedir) DIR *directory = opendir("/proc/self/fd");

	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		char target[32] = "";

		if (readlinkat(dirfd(directory), entry->d_name, target, sizeof(target) - 1) > 0 &&
		    !strcmp(target, "anon_inode:bpf-prog"))
			close((int)strtol(entry->d_name, NULL, 10));
	}
}
