/*
 * Every request gets a result or reasons. The daemon has blank memory for maps and no network, so
 * each change is a dry run: it is parsed, placed and guarded, but not published.
 */
#include "fuzz.h"

#include "daemon/commands.h"
#include "dataplane/internal.h"

static struct daemon *make_daemon(void)
{
	static struct state state;
	static struct rosters rosters;
	static struct cpu_counters cpu;
	static struct dataplane dataplane;
	static struct release release = {.dataplane = &dataplane};
	static struct daemon daemon = {.settings = {.config = POOL_FILE, .state_dir = "."},
				       .dataplane = &dataplane,
				       .release = &release};
	static struct probe probe;
	static struct agent agent;
	REPORT(report);

	dataplane.state = &state;
	dataplane.rosters = &rosters;
	dataplane.cpus = &cpu;
	dataplane.cpu_count = 1;
	daemon.file = read_pool();
	daemon.changes = json_object();
	daemon.warnings = json_array();
	require(!placement_build(daemon.file, NULL, FOR_DATA_PATH, NULL, &daemon.placement,
				 &report));
	release.placement = daemon.placement;
	require(!rosters_enrol(&release, &report));
	for_each(service, daemon.file->services) {
		for_each(backend, service->by_name) {
			uint16_t id = release_backend_id(&release, service, *backend);

			daemon.members[id] = zeroed(1, sizeof(struct member));
			*daemon.members[id] =
				(struct member){.service = service,
						.backend = *backend,
						.id = id,
						.probe = &probe,
						.agent = &agent,
						.health = id % 4 ? HEALTH_UP : HEALTH_DOWN};
		}
	}
	return &daemon;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct daemon *daemon;
	json_auto_t *request = json_loadb((const char *)data, size, 0, NULL);

	daemon = daemon ?: make_daemon();
	if (!request)
		return 0;
	if (!json_is_object(json_object_get(request, "options")))
		json_object_set_new(request, "options", json_object());
	json_object_set_new(json_object_get(request, "options"), "dry-run", json_true());

	json_auto_t *reply = command_run(daemon, request);
	CLEANUP(free) char *text = json_dumps(reply, 0);

	require(text && !json_object_size(daemon->changes));
	if (!json_object_get(reply, "result"))
		require_reasons(json_object_get(reply, "errors"));
	return 0;
}
