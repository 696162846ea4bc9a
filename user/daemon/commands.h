/* The commands that the daemon serves. */
#pragma once
#include "api/protocol.h"
#include "daemon/daemon.h"
#include "model/changes.h"

struct call {
	struct daemon *daemon;
	json_t *request;
	const struct service *service; /* the first argument, for commands that take one */
	const char *name;	       /* the argument after it */
	json_t *changes;	       /* a copy for the command to edit */
	json_t *result;		       /* an empty object, unless the command replaces it */
	struct report *report;
};

typedef int handler(struct call *call);

/* Whether it has to run as a job of the worker. */
bool command_queues(const json_t *request);
/* A new reply. */
json_t *command_run(struct daemon *daemon, json_t *request);

/* Applies the call's changes on top of the file in force. */
int call_apply(struct call *call);

/* Applies them on top of another file. */
int call_replace_file(struct call *call, struct model *file, enum origin origin);

/* Tells the user something beside the result. Takes over the string. */
void call_note(struct call *call, json_t *note);

/* A new object with the named options that were given, as settings. An empty value is null. */
json_t *call_settings(const struct call *call, const char *const *names);

void counts_describe(json_t *object, struct counts counts);
/* Its health, why, and whether it is draining. */
void member_describe(json_t *object, const struct member *member);
bool limit_has_ended(const struct limit *limit);
json_t *limit_describe(const struct service *service, const struct limit *limit);

handler serve_status, serve_counters, serve_reset;
handler serve_top, serve_neighbours, serve_explain, serve_trace;
handler serve_push, serve_fleet;
handler serve_backend_list, serve_backend_add, serve_backend_remove, serve_backend_drain,
	serve_backend_enable, serve_backend_set, serve_backend_sync;
handler serve_tenant_list, serve_tenant_add, serve_tenant_set, serve_tenant_remove,
	serve_tenant_reshuffle, serve_tenant_limit, serve_tenant_block, serve_tenant_release;
handler serve_doctor, serve_doctor_marks;
handler serve_ready, serve_node_drain, serve_node_enable;
