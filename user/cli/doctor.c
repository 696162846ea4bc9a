/* `doctor`. The daemon examines, since it sees the network that matters. */
#include <time.h>

#include "base/quantity.h"
#include "cli/cli.h"
#include "cli/view.h"

enum { WATCH_MILLISECONDS = 1000, LONGEST_WATCH = 3600 * 1000 };

int run_doctor(struct invocation *invocation)
{
	const char *text = request_text(invocation->request, "watch");
	uint64_t watch = WATCH_MILLISECONDS;
	const char *problem = text ? duration_parse(text, &watch) : NULL;
	json_auto_t *marks = NULL;

	if (problem || watch > LONGEST_WATCH)
		return misuse(invocation->report, "--watch: \"%.80s\" %s", text,
			      problem ?: "is over the limit of 1h");

	int error = ask_for(invocation, "doctor marks", &marks);

	if (error)
		return error;
	nanosleep(&(struct timespec){watch / 1000, watch % 1000 * 1000000}, NULL);
	if (json_object_set(json_object_get(invocation->request, "options"), "marks", marks))
		return out_of_memory(invocation->report);
	return ask_daemon(invocation) ?: flag_at(invocation->result, "healthy") ? 0 : -EINVAL;
}

static void view_finding(json_t *finding)
{
	const char *command = text_at(finding, "command"), *place = text_at(finding, "place");

	printf("%s: %s", text_at(finding, "severity"), text_at(finding, "fault"));
	if (integer_at(finding, "alike"))
		printf(" (and %lld more alike)", integer_at(finding, "alike"));
	printf("\n  %s%s%s%s\n", text_at(finding, "remedy"), place ? ", " : "", place ?: "",
	       command ? ":" : ".");
	if (command)
		printf("    %s\n", command);
	printf("\n");
}

void view_doctor(json_t *result)
{
	json_t *findings = json_object_get(result, "findings"), *finding;
	size_t i;

	if (!json_array_size(findings))
		printf("Nothing is wrong.\n\n");
	json_array_foreach(findings, i, finding)
		view_finding(finding);
	if (integer_at(result, "omitted"))
		printf("%lld more of these kinds are not shown.\n\n",
		       integer_at(result, "omitted"));
	view_table(json_object_get(result, "fine"),
		   COLUMNS(COLUMN("CHECK", "check"), COLUMN("FINE", "summary")));
}
