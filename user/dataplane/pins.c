/* The files of the pin directory: one for each map, and one for each interface's program. */
#include <bpf/bpf.h>
#include <net/if.h>

#include "base/file.h"
#include "dataplane/internal.h"

#define PROGRAM_PIN "program_"
/* A BPF file system allows no dot in a name. */
#define DRAFT_PIN "draft"

const char *const pin_names[MAPS] = {"counters", "rosters", "segments", "state"};

static struct path_string program_path(const char *pin_dir, uint32_t ifindex)
{
	struct path_string path;

	snprintf(path.text, sizeof(path.text), "%s/" PROGRAM_PIN "%u", pin_dir, ifindex);
	return path;
}

int pin_open(const char *pin_dir, enum map map)
{
	return bpf_obj_get(path_join(pin_dir, pin_names[map]).text);
}

static int replace_pin(const char *pin_dir, struct path_string path, int fd)
{
	struct path_string draft = path_join(pin_dir, DRAFT_PIN);

	unlink(draft.text);
	return bpf_obj_pin(fd, draft.text) || rename(draft.text, path.text) ? -errno : 0;
}

int pins_store(struct dataplane *dataplane)
{
	const char *pin_dir = dataplane->state->layout.pin_dir;
	int error = 0;

	for (enum map map = 0; map < MAPS && !error && !dataplane->pinned; map++)
		error = replace_pin(pin_dir, path_join(pin_dir, pin_names[map]),
				    dataplane->fds[map]);
	dataplane->pinned = !error;
	return error;
}

void unpin_program(const char *pin_dir, uint32_t ifindex)
{
	unlink(program_path(pin_dir, ifindex).text);
}

/* All of them, or those whose interface has gone. Release 0.1.0 also left one for interface 0. */
static void unpin_programs(const char *pin_dir, bool all)
{
	CLEANUP(closedir) DIR *directory = opendir(pin_dir);
	char name[IF_NAMESIZE];

	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		if (strncmp(entry->d_name, PROGRAM_PIN, strlen(PROGRAM_PIN)) != 0)
			continue;

		uint32_t ifindex = strtoul(entry->d_name + strlen(PROGRAM_PIN), NULL, 10);

		if (all || (!if_indextoname(ifindex, name) && errno == ENXIO))
			unpin_program(pin_dir, ifindex);
	}
}

int pin_program(const struct dataplane *dataplane, uint32_t ifindex, int fd)
{
	const char *pin_dir = dataplane->state->layout.pin_dir;

	unpin_programs(pin_dir, false);
	return replace_pin(pin_dir, program_path(pin_dir, ifindex), fd);
}

void pins_remove(const char *pin_dir)
{
	unpin_programs(pin_dir, true);
	unlink(path_join(pin_dir, DRAFT_PIN).text);
	for (int map = MAPS - 1; map >= 0; map--)
		unlink(path_join(pin_dir, pin_names[map]).text);
	rmdir(pin_dir);
}

void dataplane_unpin(struct dataplane *dataplane)
{
	pins_remove(dataplane->state->layout.pin_dir);
}
