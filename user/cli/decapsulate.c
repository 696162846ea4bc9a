/* `decapsulate`: a backend's end of the tunnels, for a kernel that has none. */
#include "dataplane/decapsulate.h"
#include "cli/cli.h"

static int by_prefix(const void *a, const void *b)
{
	const struct sender *x = a, *y = b;
	struct label first = sender_prefix(x), second = sender_prefix(y);

	return label_compare(&first, &second) ?: COMPARE(x->gue_port, y->gue_port);
}

/* In order, a prefix's entry for IP-in-IP comes just before its ports. */
static json_t *describe_senders(struct decapsulator *decapsulator)
{
	json_t *rows = json_array(), *ports = NULL;

	sort(decapsulator->senders, decapsulator->count, sizeof(struct sender), by_prefix);
	for (uint32_t i = 0; i < decapsulator->count; i++) {
		const struct sender *sender = &decapsulator->senders[i];
		struct label prefix = sender_prefix(sender);

		if (sender->gue_port)
			json_array_append_new(ports, json_integer(sender->gue_port));
		else
			json_push(rows, "{ss so}", "from", label_text(&prefix), "gue_ports",
				  ports = json_array());
	}
	return rows;
}

static int apply_options(const struct invocation *invocation, struct decapsulator *decapsulator,
			 const prefix_list *prefixes, uint16_t gue_port)
{
	bool off = request_option(invocation->request, "off");

	if (request_option(invocation->request, "generic")) {
		if (decapsulator->program >= 0 && !decapsulator->generic)
			return refuse(
				invocation->report,
				"%s runs the decapsulator in native mode; take it --off first",
				decapsulator->interface);
		decapsulator->generic = true;
	}
	if (off && !prefixes->count)
		decapsulator->count = 0;
	for_each(prefix, *prefixes) {
		if (off)
			decapsulator_forget(decapsulator, prefix);
		else if (decapsulator_allow(decapsulator, prefix, gue_port, invocation->report))
			return -ENOSPC;
	}
	return 0;
}

int run_decapsulate(struct invocation *invocation)
{
	json_t *request = invocation->request;
	struct report *report = invocation->report;
	bool off = request_option(request, "off"), dry_run = request_option(request, "dry-run");
	bool adds = !off && request_option(request, "from");
	CLEANUP(decapsulator_close) struct decapsulator *decapsulator = NULL;
	CLEANUP(free) prefix_list prefixes = {0};
	uint32_t gue_port = DEFAULT_GUE_PORT;

	if (!adds && (request_option(request, "gue-port") || request_option(request, "generic")))
		return misuse(report, "--gue-port and --generic need --from, and no --off");

	int error = option_count(invocation, "gue-port", UINT16_MAX, &gue_port)
			    ?: option_senders(invocation, &prefixes)
			    ?: decapsulator_open(request_argument(request, 0), &decapsulator, report);

	if (error)
		return error;

	uint32_t before = decapsulator->count;

	error = apply_options(invocation, decapsulator, &prefixes, gue_port);
	if (!error && (adds || off) && !dry_run)
		error = decapsulator_commit(decapsulator, report);
	if (error)
		return error;

	const char *mode = decapsulator->generic ? "generic" : "native";

	invocation->result = json_pack(
		"{so ss? sb sb so}", "interface", text_json(decapsulator->interface), "mode",
		decapsulator->count ? mode : NULL, "changed", decapsulator->count != before,
		"dry_run", dry_run, "senders", describe_senders(decapsulator));
	return 0;
}

void view_decapsulate(json_t *result)
{
	bool would = flag_at(result, "dry_run") && flag_at(result, "changed");
	const char *mode = text_at(result, "mode");

	printf("%s %s ", text_at(result, "interface"), would ? "would have" : "has");
	if (!mode) {
		printf("no decapsulator.\n");
		return;
	}
	printf("the decapsulator, in %s mode.\n", mode);
	view_table(json_object_get(result, "senders"),
		   COLUMNS(COLUMN("FROM", "from"), COLUMN("GUE PORTS", "gue_ports")));
}
