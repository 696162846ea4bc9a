/*
 * Attaches a ready-made object of Meta's Katran, built with its default sizes, and gives it one
 * TCP service: a VIP with 100 backends of the same family, over IP-in-IP.
 */
#include <arpa/inet.h>
#include <err.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

enum { BACKENDS = 100, RING_PLACES = 65537, FLOWS = 8000000 };

/* The keys and values of its maps. Backend 0 means none. */
struct listener {
	__u32 address[4];
	__u16 port, protocol;
};

struct service {
	__u32 flags, ring;
};

struct backend {
	__u32 address[4], ipv6;
};

static struct bpf_map *find_map(const struct bpf_object *object, const char *name)
{
	struct bpf_map *map = bpf_object__find_map_by_name(object, name);

	if (!map)
		errx(1, "the object has no map \"%s\", so it is not Katran's balancer", name);
	return map;
}

/* With the sizes, so that an object with another layout is refused. */
#define STORE(object, name, key, value)                                                         \
	do {                                                                                    \
		if (bpf_map__update_elem(find_map(object, name), &(key), sizeof(key), &(value), \
					 sizeof(value), 0))                                     \
			err(1, "write to the map \"%s\"", name);                                \
	} while (0)

static void add_service(const struct bpf_object *object, const char *vip, const char *port)
{
	struct listener listener = {.port = htons(strtoul(port, NULL, 10)),
				    .protocol = IPPROTO_TCP};
	struct service service = {0};
	bool ipv6 = strchr(vip, ':');

	if (inet_pton(ipv6 ? AF_INET6 : AF_INET, vip, listener.address) != 1)
		errx(2, "%s is not an address", vip);
	STORE(object, "vip_map", listener, service);
	for (__u32 id = 1; id <= BACKENDS; id++) {
		struct backend backend = {
			{htonl(ipv6 ? 0xfd020000 : 0x0a020100 + id), 0, 0, htonl(ipv6 ? id : 0)},
			ipv6};

		STORE(object, "reals", id, backend);
	}
	for (__u32 place = 0; place < RING_PLACES; place++) {
		__u32 id = 1 + place % BACKENDS;

		STORE(object, "ch_rings", place, id);
	}
}

/* Each CPU has its own. They are shaped like the one that Katran falls back on. */
static void add_flow_tables(const struct bpf_object *object)
{
	const struct bpf_map *model = find_map(object, "fallback_cache");
	int cpus = libbpf_num_possible_cpus();

	for (int cpu = 0; cpu < cpus; cpu++) {
		int table = bpf_map_create(BPF_MAP_TYPE_LRU_HASH, "katran_flows",
					   bpf_map__key_size(model), bpf_map__value_size(model),
					   FLOWS / cpus, NULL);

		if (table < 0)
			err(1, "create a flow table");
		STORE(object, "lru_mapping", cpu, table);
		close(table);
	}
}

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: load-katran OBJECT VIP PORT DEVICE");

	struct bpf_object *object = bpf_object__open(argv[1]);

	if (!object || bpf_object__load(object))
		err(1, "load %s", argv[1]);
	add_service(object, argv[2], argv[3]);
	add_flow_tables(object);

	struct bpf_program *program = bpf_object__find_program_by_name(object, "balancer_ingress");

	if (!program)
		errx(1, "%s has no program \"balancer_ingress\"", argv[1]);
	if (bpf_xdp_attach((int)if_nametoindex(argv[4]), bpf_program__fd(program), 0, NULL))
		err(1, "attach to %s", argv[4]);
	return 0;
}
