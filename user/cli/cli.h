/* A command computes its result once, as JSON. The text for people is a view of that. */
#pragma once
#include "api/protocol.h"
#include "model/config.h"

enum { EXIT_USAGE = 2, EXIT_NO_DAEMON = 3 };

/* Errors that have their own exit status. */
enum { WRONG_USAGE = -EDOM, NO_DAEMON = -ENOTCONN };

#define misuse(report, ...) (report_add(report, NOWHERE, __VA_ARGS__), WRONG_USAGE)

struct invocation {
	const struct command *command;
	json_t *request;
	json_t *result; /* set by the command, sometimes also when it fails */
	struct report *report;
	uint32_t patience; /* seconds after which a silent daemon counts as none; 0: never */
};

typedef int runner(struct invocation *invocation);
typedef void viewer(json_t *result);

struct command {
	const char *name, *arguments, *summary;
	uint32_t fewest, most; /* arguments */
	const char *options;   /* its own, separated by spaces */
	enum { NEEDS_DAEMON, DAEMON_OR_FILE, NEEDS_NOTHING } needs;
	runner *run;
	viewer *view;
};

struct cli_option {
	const char *name, *value, *help; /* value NULL: a flag */
	const char *list;		 /* the key under which its repeats are gathered */
};

/* table.c; both end with an entry that has no name. */
extern const struct command commands[];
extern const struct cli_option cli_options[];

/* So many at the start of cli_options go with any command. */
enum { COMMON_OPTIONS = 5 };

/* arguments.c. With --help or --version it prints that, and leaves the command NULL. */
int arguments_parse(int argc, char **argv, struct invocation *invocation);
/* The command that the words start with, or NULL. Removes its words. */
const struct command *command_take(json_t *words);
bool command_takes(const struct command *command, const char *name);
bool command_in_group(const struct command *command, const char *group);

/* complete.c */
runner run_complete;
viewer view_complete;

/* input.c. Puts the lines of standard input in place of a "-" among the arguments. */
int input_expand(struct invocation *invocation);
/* All of standard input, for the caller to free. */
int input_read(char **text, struct report *report);

/* options.c */
typedef LIST(struct label) prefix_list;

/* Leaves `value` alone if the option is absent. */
int option_count(struct invocation *invocation, const char *name, uint32_t limit, uint32_t *value);
/* The prefixes of --from. The caller frees them, also after an error. */
int option_senders(struct invocation *invocation, prefix_list *prefixes);

/* doctor.c */
runner run_doctor;
viewer view_doctor;

/* plan_page.c */
void plan_page(json_t *plan, FILE *stream);

/* client.c */
runner ask_daemon;
int ask_with(const struct invocation *invocation, json_t *request, json_t **result);
/* The answer to a command that takes no arguments, with the key where it has one. */
int ask_for(const struct invocation *invocation, const char *command, json_t **result);
/* The model of --config, or else the daemon's, with its key. */
int load_model(struct invocation *invocation, struct model **model);
/* The same, for a command that does not need the key. */
int load_settings(struct invocation *invocation, struct model **model);

runner run_check, run_keygen, run_shard, run_counters, run_detach, run_sync, run_drain, run_enable,
	run_odds, run_plan, run_diff, run_impact, run_setup, run_decapsulate;
viewer view_status, view_check, view_keygen, view_shard, view_counters, view_backends, view_change,
	view_config, view_detach, view_tenants, view_odds, view_plan, view_diff, view_impact,
	view_setup, view_decapsulate;

/* The commands that look at traffic. */
runner run_top, run_trace;
viewer view_top, view_neighbours, view_explain;

/* node.c */
runner run_ready;
viewer view_ready, view_node, view_routes;

/* fleet.c */
runner run_push;
viewer view_fleet;
