/* Runs the examinations, and gathers what they find. */
#include "doctor/internal.h"

#include <stdarg.h>

enum { RECENT_MILLISECONDS = 60000 };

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

struct sentence setup_command(const struct doctor *doctor, const struct backend_status *status,
			      const char *options)
{
	return sentence_format("%s%s | ssh root@%s sh",
			       backend_command(doctor, "setup", status).text, options,
			       label_text(&status->backend->address.label));
}

static const char *keep(struct doctor *doctor, const char *text)
{
	return text ? text_clean(must(arena_text(&doctor->texts, text))) : NULL;
}

/* What one command mends is one finding, however many backends it concerns. */
void doctor_add(struct doctor *doctor, struct finding finding)
{
	for (struct finding *earlier = doctor->findings; earlier < doctor->findings + doctor->found;
	     earlier++) {
		if (finding.command && !text_compare(earlier->command, finding.command) &&
		    !strcmp(earlier->remedy, finding.remedy)) {
			earlier->alike++;
			return;
		}
	}
	if (doctor->found == MAX_FINDINGS_PER_CHECK) {
		doctor->omitted++;
		/* The exit status must not depend on what came first. */
		if (finding.severity != PROBLEM)
			return;
		doctor->found--;
	}
	finding.fault = keep(doctor, finding.fault);
	finding.remedy = keep(doctor, finding.remedy);
	finding.command = keep(doctor, finding.command);
	doctor->findings[doctor->found++] = finding;
}

static json_t *describe_finding(const char *check, const struct finding *finding)
{
	return json_pack("{ss ss ss si ss ss? ss?}", "check", check, "severity",
			 finding->severity == PROBLEM ? "problem" : "warning", "fault",
			 finding->fault, "alike", finding->alike, "remedy", finding->remedy,
			 "command", finding->command, "place", finding->place);
}

int doctor_examine(const struct parts *parts, const struct snapshot *snapshot, const char *socket,
		   const json_t *marks, json_t *result, struct report *report)
{
	struct sentence shardlb = socket ? sentence_format("shardlb --socket %s", QUOTED(socket))
					 : sentence_format("shardlb");
	CLEANUP(mnl_socket_close) struct mnl_socket *netlink = netlink_open(false);
	json_auto_t *findings = json_array(), *fine = json_array();
	bool healthy = true;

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
	for_each_in(check, checks) {
		struct sentence summary = check->examine(&doctor);

		if (!doctor.found && summary.text[0])
			json_push(fine, "{ss so}", "check", check->name, "summary",
				  text_json(summary.text));
		for (uint32_t i = 0; i < doctor.found; i++) {
			healthy &= doctor.findings[i].severity != PROBLEM;
			json_array_append_new(findings,
					      describe_finding(check->name, &doctor.findings[i]));
		}
		doctor.found = 0;
	}
	arena_free(&doctor.texts);
	free(doctor.links.at);
	return json_add(result, "{sb sO si sO}", "healthy", healthy, "findings", findings,
			"omitted", doctor.omitted, "fine", fine);
}
