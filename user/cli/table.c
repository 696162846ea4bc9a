/* Every command and option. Dispatch, validation and help all come from here. */
#include "cli/cli.h"

#define CHANGE "dry-run force"
#define BACKEND "address seat weight zone cell backup"
#define MANY UINT32_MAX

const struct command commands[] = {
	{"status", "", "Is all well? The default command", 0, 0, "", NEEDS_DAEMON, ask_daemon,
	 view_status},
	{"check", "FILE", "Is this file valid?", 0, 1, "", NEEDS_NOTHING, run_check, view_check},
	{"keygen", "", "Print a new key", 0, 0, "", NEEDS_NOTHING, run_keygen, view_keygen},
	{"shard", "SERVICE TENANT...", "Where does this tenant go? \"-\" reads standard input", 2,
	 MANY, "", DAEMON_OR_FILE, run_shard, view_shard},
	{"counters", "SERVICE TENANT...", "What has this tenant sent?", 2, MANY, "", NEEDS_DAEMON,
	 run_counters, view_counters},
	{"backend list", "SERVICE [NAME]", "Show backends, their health and their traffic", 1, 2,
	 "", NEEDS_DAEMON, ask_daemon, view_backends},
	{"backend add", "SERVICE [NAME]", "Add a backend, in a vacant seat if there is one", 1, 2,
	 BACKEND " drain replaces " CHANGE, NEEDS_DAEMON, ask_daemon, view_change},
	{"backend remove", "SERVICE NAME",
	 "Remove a backend; one that is not up leaves its seat vacant", 2, 2,
	 "shrink keep-seat " CHANGE, NEEDS_DAEMON, ask_daemon, view_change},
	{"backend drain", "SERVICE NAME", "Send a backend no new flows", 2, 2, CHANGE, NEEDS_DAEMON,
	 ask_daemon, view_change},
	{"backend enable", "SERVICE NAME", "End a drain", 2, 2, CHANGE, NEEDS_DAEMON, ask_daemon,
	 view_change},
	{"reload", "", "Read the file again", 0, 0, CHANGE, NEEDS_DAEMON, ask_daemon, view_change},
	{"config", "", "Print what is in force, as a file", 0, 0, "with-key", NEEDS_DAEMON,
	 ask_daemon, view_config},
	{"reset", "", "Drop the changes made by command", 0, 0, CHANGE, NEEDS_DAEMON, ask_daemon,
	 view_change},
	{"detach", "", "Remove the program and its maps, and stop the daemon", 0, 0,
	 "pin-dir " CHANGE, NEEDS_DAEMON, run_detach, view_detach},
	{0},
};

/* The first four go with any command. */
const struct cli_option cli_options[] = {
	{"socket", "PATH", "the daemon's control socket (" DEFAULT_SOCKET ")", NULL},
	{"config", "FILE", "answer from this file, with no daemon", NULL},
	{"json", NULL, "print JSON, for scripts", NULL},
	{"help", NULL, "describe a command", NULL},
	{"dry-run", NULL, "say what would happen, and change nothing", NULL},
	{"force", NULL, "override a refusal", NULL},
	{"address", "ADDRESS", "the backend's IP address", NULL},
	{"seat", "NAME", "its identity in the ranking", NULL},
	{"weight", "N", "its share of tenants, from 1 to 10000", NULL},
	{"zone", "NAME", "a zone", NULL},
	{"cell", "NAME", "its cell", NULL},
	{"backup", NULL, "use it only when shard and spill are out", NULL},
	{"drain", NULL, "add it drained", NULL},
	{"replaces", "OLD", "take the seat of this backend, which is removed", NULL},
	{"shrink", NULL, "give the seat up, even if its backend is down", NULL},
	{"keep-seat", NULL, "leave the seat vacant, even if its backend is up", NULL},
	{"with-key", NULL, "include the key", NULL},
	{"pin-dir", "DIR", "without a daemon, remove only the program whose maps are here", NULL},
	{0},
};
