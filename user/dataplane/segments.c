/*
 * Stores the tables of variable size. Every write to the segments map waits for an RCU grace
 * period, so all that one change adds goes into a single new segment. Tables that did not change
 * stay where they are, unless that would keep a mostly dead segment alive.
 */
#include <bpf/bpf.h>

#include "dataplane/internal.h"

/* Holds no table. Writing it is how to wait for the packets in flight. */
enum { BARRIER_SEGMENT = 0 };

static int create_segment(uint32_t pages)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | BPF_F_INNER_MAP);

	return bpf_map_create(BPF_MAP_TYPE_ARRAY, "shardlb_segment", sizeof(uint32_t), PAGE_BYTES,
			      pages, &options);
}

int segments_create_map(struct rosters *rosters)
{
	CLEANUP(close) int barrier = create_segment(1);
	LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = barrier);

	if (barrier < 0)
		return barrier;

	int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, SEGMENTS_MAP_NAME, sizeof(uint32_t),
				sizeof(uint32_t), SEGMENT_IDS, &options);
	int error =
		fd < 0 ? fd : bpf_map_update_elem(fd, &(uint32_t){BARRIER_SEGMENT}, &barrier, 0);

	if (error)
		close_at(&fd);
	rosters->segments[BARRIER_SEGMENT] = map_id(barrier);
	return error ?: fd;
}

static int open_segment(const struct dataplane *dataplane, uint32_t id)
{
	return dataplane->rosters->segments[id]
		       ? bpf_map_get_fd_by_id(dataplane->rosters->segments[id])
		       : -ENOENT;
}

int segments_adopt(struct dataplane *dataplane)
{
	for (uint32_t id = BARRIER_SEGMENT + 1; id < SEGMENT_IDS; id++) {
		CLEANUP(close) int fd = open_segment(dataplane, id);
		int error = fd < 0 ? fd : map_memory(fd, &dataplane->segments[id]);

		if (error && error != -ENOENT)
			return error;
	}
	return 0;
}

void segment_remove(struct dataplane *dataplane, uint32_t id)
{
	bpf_map_delete_elem(dataplane->fds[MAP_SEGMENTS], &id);
	dataplane->rosters->segments[id] = 0;
	unmap_memory(&dataplane->segments[id]);
}

struct extent catalog_find(const struct root *root, uint64_t digest)
{
	for (uint32_t i = 0; i < root->extents; i++)
		if (root->catalog[i].digest == digest)
			return root->catalog[i].extent;
	return (struct extent){0};
}

void *extent_memory(const struct dataplane *dataplane, struct extent extent)
{
	return (union page *)dataplane->segments[extent.segment].memory + extent.first;
}

/* Lists each distinct content once. Those that need room get no segment yet. */
static int list_contents(struct dataplane *dataplane, const struct content *contents,
			 uint32_t count, const struct content **listed)
{
	struct root *root = idle_root(dataplane);
	uint32_t used[SEGMENT_IDS] = {0};

	root->extents = 0;
	for (const struct content *content = contents; content < contents + count; content++) {
		struct extent old = catalog_find(live_root(dataplane), content->digest);
		uint32_t pages = howmany(content->bytes, PAGE_BYTES);

		if (!pages || catalog_find(root, content->digest).pages)
			continue;
		if (root->extents == MAX_EXTENTS)
			return -E2BIG;
		if (old.pages < pages)
			old = (struct extent){.pages = pages};
		used[old.segment] += old.pages;
		listed[root->extents] = content;
		root->catalog[root->extents++] =
			(struct catalog_entry){content->digest, old, !content->fill};
	}
	/* Not in a takeover: after a crash, another layout could not gather the counters. */
	for (uint32_t i = 0; i < root->extents && !dataplane->former.memory; i++) {
		struct extent *extent = &root->catalog[i].extent;

		if (2ULL * used[extent->segment] * PAGE_BYTES <
		    dataplane->segments[extent->segment].bytes)
			extent->segment = 0;
	}
	return 0;
}

int segment_add(struct release *release, uint32_t pages)
{
	struct dataplane *dataplane = release->dataplane;
	uint32_t id = BARRIER_SEGMENT + 1;

	while (id < SEGMENT_IDS - 1 && dataplane->segments[id].memory)
		id++;

	CLEANUP(close) int fd = create_segment(pages);
	int error = fd < 0 ? fd : map_memory(fd, &dataplane->segments[id]);

	if (error)
		return error;
	release->new_segments[release->new_count++] = id;
	dataplane->rosters->segments[id] = map_id(fd);
	return bpf_map_update_elem(dataplane->fds[MAP_SEGMENTS], &id, &fd, 0) ?: (int)id;
}

static int place_new(struct release *release, const struct content **listed)
{
	struct dataplane *dataplane = release->dataplane;
	struct root *root = idle_root(dataplane);
	uint32_t pages = 0;

	for (uint32_t i = 0; i < root->extents; i++)
		pages += root->catalog[i].extent.segment ? 0 : root->catalog[i].extent.pages;

	int id = pages ? segment_add(release, pages) : 0;

	for (uint32_t i = 0, first = 0; id > 0 && i < root->extents; i++) {
		struct extent *extent = &root->catalog[i].extent;

		if (extent->segment)
			continue;
		*extent = (struct extent){id, first, extent->pages};
		first += extent->pages;
		if (listed[i]->fill)
			listed[i]->fill(release, listed[i]->source,
					extent_memory(dataplane, *extent), extent->pages);
	}
	return MIN(id, 0);
}

int segments_place(struct release *release, const struct content *contents, uint32_t count,
		   struct report *report)
{
	CLEANUP(free) const struct content **listed = zeroed(count, sizeof(void *));
	int error = !listed ? -ENOMEM
			    : list_contents(release->dataplane, contents, count, listed)
				      ?: place_new(release, listed);

	return error ? fail(report, error, "cannot store the shard tables") : 0;
}

static void wait_for_packets(const struct dataplane *dataplane)
{
	CLEANUP(close) int barrier = open_segment(dataplane, BARRIER_SEGMENT);

	bpf_map_update_elem(dataplane->fds[MAP_SEGMENTS], &(uint32_t){BARRIER_SEGMENT}, &barrier,
			    0);
}

void segments_sweep(struct dataplane *dataplane)
{
	struct root *root = live_root(dataplane);
	bool used[SEGMENT_IDS] = {0};

	for (uint32_t i = 0; i < root->extents; i++)
		used[root->catalog[i].extent.segment] = true;
	for_each_store(store, root)
		used[store->flows] = used[store->nat] = true;
	for (uint32_t id = 0; id < SEGMENT_IDS; id++)
		if (dataplane->segments[id].memory && !used[id])
			segment_remove(dataplane, id);
}

void segments_gather(struct dataplane *dataplane)
{
	const struct root *root = live_root(dataplane);

	for (uint32_t i = 0; i < root->extents; i++) {
		const struct catalog_entry *entry = &root->catalog[i];
		struct extent old = catalog_find(idle_root(dataplane), entry->digest);

		if (entry->counters && old.segment != entry->extent.segment &&
		    dataplane->segments[old.segment].memory)
			move_words(extent_memory(dataplane, entry->extent),
				   extent_memory(dataplane, old),
				   (size_t)MIN(old.pages, entry->extent.pages) * PAGE_BYTES);
	}
}

void segments_settle(struct dataplane *dataplane)
{
	wait_for_packets(dataplane);
	segments_gather(dataplane);
	segments_sweep(dataplane);
}
