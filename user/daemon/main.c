/* shardlbd: keeps the data path's maps current. Stopping it leaves traffic flowing. */
#include <getopt.h>
#include <malloc.h>
#include <signal.h>
#include <sodium.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "base/file.h"
#include "base/log.h"
#include "base/version.h"
#include "daemon/activity.h"
#include "daemon/commands.h"
#include "daemon/fleet.h"
#include "daemon/metrics.h"
#include "daemon/node.h"

enum { EXIT_USAGE = 2, LARGE_BLOCK = 128 * 1024 };

static const char usage[] =
	"usage: shardlbd --config FILE [OPTION...]\n"
	"\n"
	"  --config FILE    the configuration; SIGHUP or `shardlb reload` reads it again\n"
	"  --socket PATH    the control socket (" DEFAULT_SOCKET ")\n"
	"  --group NAME     a group that may use the control socket, beside root\n"
	"  --state-dir DIR  keeps the changes made by command (/var/lib/shardlb)\n"
	"  --pin-dir DIR    keeps the maps, on a BPF file system (" DEFAULT_PIN_DIR ")\n"
	"  --version        print the release\n";

/* Returns an exit status, or -1 to go on. */
static int parse_options(int argc, char **argv, struct settings *settings)
{
	static const struct option options[] = {
		{"config", required_argument, NULL, 0},	   {"socket", required_argument, NULL, 0},
		{"state-dir", required_argument, NULL, 0}, {"pin-dir", required_argument, NULL, 0},
		{"group", required_argument, NULL, 0},	   {"help", no_argument, NULL, 'h'},
		{"version", no_argument, NULL, 'V'},	   {0},
	};
	const char **values[] = {&settings->config, &settings->socket, &settings->state_dir,
				 &settings->pin_dir, &settings->group};
	int index, option;

	*settings =
		(struct settings){NULL, DEFAULT_SOCKET, "/var/lib/shardlb", DEFAULT_PIN_DIR, NULL};
	while (!(option = getopt_long(argc, argv, "h", options, &index)))
		*values[index] = optarg;
	if (option == -1 && optind == argc && settings->config)
		return -1;
	if (option == 'V')
		return puts("shardlbd " VERSION) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
	fputs(usage, option == 'h' ? stdout : stderr);
	return option == 'h' ? EXIT_SUCCESS : EXIT_USAGE;
}

static void on_network_change(void *context, bool routes)
{
	struct daemon *daemon = context;

	if (daemon->detached)
		return;
	if (routes) {
		interfaces_update(daemon);
		vips_update(daemon);
	}
	members_update(daemon);
	if (routes)
		routes_update(daemon);
}

static void reload(void *daemon)
{
	json_auto_t *request = json_pack("{ss}", "command", "reload");
	json_auto_t *reply = command_run(daemon, request);

	problems_print(json_object_get(reply, "errors"), "", stderr);
	if (!flag_at(json_object_get(reply, "result"), "changed"))
		log_line("SIGHUP: nothing changed");
}

static void on_signal(evutil_socket_t number, short what UNUSED, void *data)
{
	struct daemon *daemon = data;

	if (number == SIGHUP)
		worker_submit(daemon->worker, &daemon->hangup);
	else
		event_base_loopbreak(daemon->base);
}

static int lock_state(struct daemon *daemon, struct report *report)
{
	int error = directory_make(daemon->settings.state_dir, 0700, report);

	daemon->state_lock = error ?: directory_lock(daemon->settings.state_dir, report);
	return MIN(daemon->state_lock, 0);
}

static int start(struct daemon *daemon, struct report *report)
{
	daemon_begin_change();

	CLEANUP(model_release) struct model *file = NULL;
	json_auto_t *result = json_object();
	int error = lock_state(daemon, report) ?: daemon_read_file(daemon, &file, report);

	if (error)
		return error;
	error = store_load(daemon, &daemon->changes, report) ?: node_load(daemon, report);
	error = error ?: control_open(daemon, report);
	error = error
			?: network_open(daemon->base, on_network_change, daemon, &daemon->network,
					report);
	/* A port under 1024 takes a capability that is about to go. */
	error = error ?: metrics_prepare(daemon, file, report);
	error = error ?: dataplane_open(daemon->settings.pin_dir, &daemon->dataplane, report);
	/* A thread starts with the capabilities of its maker. */
	error = error ?: privileges_drop(daemon, report) ?: worker_open(daemon->base, &daemon->worker, report);
	error = error ?: store_key(daemon, file, report) ?: fleet_open(daemon, &file, &daemon->changes, report);
	if (error)
		return error;

	json_auto_t *changes = json_deep_copy(daemon->changes);
	const char *name;
	json_t *own;

	if (!changes)
		return out_of_memory(report);
	changes_follow(changes, NULL, file);
	json_object_foreach(json_object_get(changes, "services"), name, own)
		if (!list_find(file->services, name))
			log_warning("the changes made by command to %s go with that service", name);
	ports_update(daemon);
	error = daemon_apply(daemon,
			     &(struct proposal){file, changes, false, true, NULL, FROM_STORE},
			     result, report);
	/* Maps that never served are of no use to the next daemon. */
	if (error && !dataplane_generation(daemon->dataplane) &&
	    !dataplane_detach(daemon->dataplane, NULL, report))
		dataplane_unpin(daemon->dataplane);
	return error;
}

static void stop(struct daemon *daemon)
{
	worker_close(daemon->worker);
	fleet_close(daemon);
	if (daemon->upkeep)
		event_free(daemon->upkeep);
	history_free(daemon->history);
	release_free(TAKE(daemon->release));
	placement_free(TAKE(daemon->placement));
	members_prune(daemon);
	metrics_settle(daemon);
	network_close(daemon->network);
	dataplane_close(daemon->dataplane);
	close_at(&daemon->state_lock);
	control_close(daemon->control);
	json_decref(daemon->changes);
	json_decref(daemon->warnings);
	model_release(daemon->file);
}

static int run(struct daemon *daemon, struct report *report)
{
	static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
	struct event *signals[ARRAY_SIZE(numbers)] = {0};
	int error = 0;

	daemon->hangup = (struct job){.run = reload, .context = daemon};
	for (size_t i = 0; i < ARRAY_SIZE(numbers) && !error; i++) {
		signals[i] = evsignal_new(daemon->base, numbers[i], on_signal, daemon);
		error = !signals[i] || event_add(signals[i], NULL) ? out_of_memory(report) : 0;
	}
	error = error ?: start(daemon, report) ?: upkeep_start(daemon, report);
	error = error ?: fleet_start(daemon, report);
	if (!error) {
		log_line("generation %llu: started", (unsigned long long)daemon_generation(daemon));
		sd_notify(0, "READY=1");
		event_base_dispatch(daemon->base);
		log_line("%s", daemon->detached ? "detached"
						: "stopped; the data path goes on forwarding");
	}
	stop(daemon);
	for (size_t i = 0; i < ARRAY_SIZE(numbers) && signals[i]; i++)
		event_free(signals[i]);
	return error;
}

/* With the coarse clock, checks start in batches, and an answer waits behind a whole batch. */
static struct event_base *new_event_base(void)
{
	struct event_config *config = event_config_new();

	if (!config)
		return NULL;
	event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER);

	struct event_base *base = event_base_new_with_config(config);

	event_config_free(config);
	return base;
}

int main(int argc, char **argv)
{
	static struct daemon daemon = {.state_lock = -1};
	int status = parse_options(argc, argv, &daemon.settings);
	struct rlimit files;
	REPORT(report);

	if (status >= 0)
		return status;
	signal(SIGPIPE, SIG_IGN);
	/* Left to itself, malloc() raises this, and then keeps the tables of past changes. */
	mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK);
	/* Every backend can have a check in flight. */
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	daemon.base = sodium_init() < 0 ? NULL : new_event_base();
	status = daemon.base ? run(&daemon, &report) : out_of_memory(&report);
	report_print(&report, "shardlbd: ", stderr);
	if (daemon.base)
		event_base_free(daemon.base);
	return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
