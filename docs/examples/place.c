/*
 * Prints each tenant's backends, a line each: tenant, cell, tier, name, address and port.
 *
 *   cc place.c $(pkg-config --cflags --libs shardlb) -o place
 *   shardlb config --with-key | ./place /dev/stdin api north 198.51.100.7
 */
#include <shardlb.h>
#include <stdio.h>
#include <stdlib.h>

static void print_tier(const struct shardlb_reach *reach, enum shardlb_tier tier, const char *title)
{
	for (size_t rank = 0; rank < shardlb_reach_count(reach, tier); rank++) {
		const struct shardlb_backend *backend = shardlb_reach_backend(reach, tier, rank);

		printf("%s\t%s\t%s\t%s\t%s\t%u\n", shardlb_reach_tenant(reach),
		       shardlb_reach_cell(reach), title, backend->name, backend->address,
		       backend->port);
	}
}

int main(int argc, char **argv)
{
	struct shardlb_config *config;
	struct shardlb_reach *reach;
	char *error;

	if (argc < 4) {
		fprintf(stderr, "usage: place FILE SERVICE TENANT...\n");
		return 2;
	}

	int status = shardlb_config_read(argv[1], &config, &error);

	for (int i = 3; i < argc && !status; i++) {
		status = shardlb_place(config, argv[2], argv[i], &reach, &error);
		if (status)
			break;
		print_tier(reach, SHARDLB_SHARD, "shard");
		print_tier(reach, SHARDLB_SPILL, "spill");
		print_tier(reach, SHARDLB_BACKUPS, "backups");
		shardlb_reach_free(reach);
	}
	if (status)
		fprintf(stderr, "%s\n", error ? error : "out of memory");
	free(error);
	shardlb_config_free(config);
	return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
