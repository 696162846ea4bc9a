/* Runs the examinations, and gathers what they find. */
#include "doctor/internal.h"

#include <stdarg.h>

enum { MAX_FINDINGS_PER_CHECK = 10, RECENT_MILLISECONDS = 60000 };

static const struct {
	const char *name;
	examination *examine;
} checks[] = {
	{"kernel", examine_kernel},	{"attach", examine_attachments},
	{"offloads", examine_offloads}, {"veth", examine_peers},
	{"routes", examine_routes},	{"neighbours", examine_neighbours},
	{"mtu", examine_mtu},		{"forwarding", examine_forwarding},
	{"ports", examine_ports},	{"arrival", examine_arrival},
	{"backends", examine_backends}, {"replies", examine_replies},
	{"drops", examine_drops},	{"proxy", examine_proxies},
};

struct sentence sentence_format(const char *format, ...)
{
	struct sentence sentence;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(sentence.text, sizeof(sentence.text), format, arguments);
	va_end(arguments);
	return sentence;
}

struct sentence sentence_quote(const char *word)
{
	static const char harmless[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:";
	struct sentence quoted = {"'"};
	char *end = quoted.text + 1;

	if (*word && !word[strspn(word, harmless)])
		return sentence_format("%s", word);
	for (; *word && end < quoted.text + sizeof(quoted.text) - sizeof("'\\'''"); word++)
		end = stpcpy(end, *word == '\'' ? "'\\''" : (char[]){*word, '\0'});
	*end = '\'';
	return quoted;
}

struct sentence backend_command(const struct doctor *doctor, const char *verb,
				const struct backend_status *status)
{
	return sentence_format("%s backend %s %s %s", doctor->shardlb, verb,
			       QUOTED(status->service->name), QUOTED(status->backend->name));
}

/* What one command mends is one finding, however many backends it concerns. */
void doctor_add(struct doctor *doctor, const struct finding *finding)
{
	json_t *earlier;
	size_t i;

	json_array_foreach(doctor->findings, i, earlier) {
		if (finding->command &&
		    !text_compare(text_at(earlier, "command"), finding->command) &&
		    !text_compare(text_at(earlier, "remedy"), finding->remedy)) {
			json_object_set_new(earlier, "alike",
					    json_integer(integer_at(earlier, "alike") + 1));
			return;
		}
	}
	if (json_array_size(doctor->findings) >= MAX_FINDINGS_PER_CHECK) {
		doctor->omitted++;
		/* The exit status must not depend on what came first. */
		if (finding->severity != PROBLEM)
			return;
		json_array_remove(doctor->findings, MAX_FINDINGS_PER_CHECK - 1);
	}
	json_array_append_new(
		doctor->findings,
		json_pack("{ss ss so si so so ss?}", "check", doctor->check, "severity",
			  finding->severity == PROBLEM ? "problem" : "warning", "fault",
			  text_json(finding->fault), "alike", 0, "remedy",
			  text_json(finding->remedy), "command",
			  finding->command ? text_json(finding->command) : json_null(), "place",
			  finding->place));
}

static bool has_problem(const json_t *findings)
{
	json_t *finding;
	size_t i;

	json_array_foreach(findings, i, finding)
		if (!text_compare(text_at(finding, "severity"), "problem"))
			return true;
	return false;
}

int doctor_examine(const struct parts *parts, const struct snapshot *snapshot, const char *socket,
		   const json_t *marks, json_t *result, struct report *report)
{
	struct sentence shardlb = socket ? sentence_format("shardlb --socket %s", QUOTED(socket))
					 : sentence_format("shardlb");
	CLEANUP(mnl_socket_close) struct mnl_socket *netlink = netlink_open(false);
	json_auto_t *findings = json_array(), *fine = json_array();

	if (!netlink)
		return fail(report, -errno, "cannot open a netlink socket");

	ACTIVITY(activity, sampler_activity(parts->sampler, RECENT_MILLISECONDS));
	SURVEY(survey, parts->pool, snapshot, NULL);
	struct doctor doctor = {parts->dataplane,
				snapshot->placement,
				&survey,
				interfaces_copy(parts->interfaces),
				.model = snapshot->model,
				.netlink = netlink,
				.shardlb = shardlb.text,
				.marks = marks,
				.activity = activity};

	netlink_links(netlink, &doctor.links);
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		json_auto_t *own = json_array();

		doctor.check = checks[i].name;
		doctor.findings = own;

		struct sentence summary = checks[i].examine(&doctor);

		if (!json_array_size(own) && summary.text[0])
			json_array_append_new(fine, json_pack("{ss so}", "check", doctor.check,
							      "summary", text_json(summary.text)));
		json_array_extend(findings, own);
	}
	free(doctor.links.at);
	return json_object_update_new(
		result, json_pack("{sb sO si sO}", "healthy", !has_problem(findings), "findings",
				  findings, "omitted", doctor.omitted, "fine", fine));
}
