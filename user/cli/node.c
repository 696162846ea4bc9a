/* `ready`, `node drain` and `node enable`. */
#include "cli/cli.h"

/* VRRP must not wait on a daemon that hangs, or is still starting. */
enum { READY_SECONDS = 2 };

int run_ready(struct invocation *invocation)
{
	invocation->patience = READY_SECONDS;
	return ask_daemon(invocation) ?: flag_at(invocation->result, "ready") ? 0 : -EAGAIN;
}

void view_ready(json_t *result)
{
	if (flag_at(result, "ready"))
		printf("Ready.\n");
	else
		printf("Not ready: %s.\n", text_at(result, "reason"));
}

void view_node(json_t *result)
{
	const char *state = flag_at(result, "drained") ? "drained" : "enabled";

	if (!flag_at(result, "changed"))
		printf("Nothing changed: this balancer is %s.\n", state);
	else if (flag_at(result, "dry_run"))
		printf("This balancer would be %s; nothing was done.\n", state);
	else
		printf("This balancer is now %s.\n", state);
}
