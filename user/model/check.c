/* Holds a service's check and agent settings against each other. */
#include "model/check.h"

#include <ctype.h>

#include "model/host.h"
#include "model/payload.h"
#include "model/resolve.h"

enum { MAX_PATH_BYTES = 1024 };

#define NAME_OF(id, name, ...) #name,
#define TRAITS_OF(id, name, ...) {__VA_ARGS__},
const char *const check_names[] = {CHECK_TYPES(NAME_OF) "none", NULL};
const struct check_traits check_traits[] = {CHECK_TYPES(TRAITS_OF){"", IPPROTO_TCP, 0}};

/* The timing keys go with any type, so that `type: none` alone turns a TCP check off. */
static const struct {
	const char *key;
	enum check_keys group;
} scopes[] = {
	{"path", KEYS_HTTP},	 {"host", KEYS_HTTP}, {"status", KEYS_HTTP}, {"send", KEYS_SEND},
	{"expect", KEYS_EXPECT}, {"sni", KEYS_TLS},   {"verify", KEYS_TLS},  {"ca_file", KEYS_TLS},
};

static const char *path_problem(const char *path)
{
	if (path[0] != '/')
		return "must start with \"/\"";
	if (strlen(path) > MAX_PATH_BYTES)
		return "is longer than the limit of 1024 bytes";
	for (; *path; path++)
		if (!isascii(*path) || !isgraph(*path) || *path == '#')
			return "may hold only printable ASCII, with no space or \"#\"; percent-encode the rest, as in %20";
	return NULL;
}

static const char *host_problem(const char *text)
{
	struct host host;

	return host_parse(text, &host)
		       ? NULL
		       : "must be a name or an address, with or without a port, such as example.com or [2001:db8::1]:8080";
}

static const char *sni_problem(const char *text)
{
	struct host host;

	return host_parse(text, &host) && !host.is_address && !strchr(text, ':')
		       ? NULL
		       : "must be a name with no port, such as example.com";
}

static const char *payload_problem(const char *text)
{
	struct payload payload;

	return payload_parse(text, &payload);
}

static const char *ca_file_problem(const char *path)
{
	return path[0] == '/' ? NULL : "must be an absolute path";
}

static void check_text(const struct node *map, const char *key, const char *text,
		       const char *(*find_problem)(const char *), struct report *report)
{
	const char *problem = text ? find_problem(text) : NULL;

	if (problem)
		report_add(report, node_place(map, key), "%s %s", key, problem);
}

static void report_misplaced(const struct check *check, const char *key, enum check_keys group,
			     struct report *report)
{
	char others[128] = "";
	const char *last = NULL;

	for (uint32_t type = 0; type < CHECK_NONE; type++) {
		size_t used = strlen(others);

		if (!check_takes(type, group))
			continue;
		if (last)
			snprintf(others + used, sizeof(others) - used, "%s%s", used ? ", " : "",
				 last);
		last = check_names[type];
	}
	report_add(report, node_place(check->node, key),
		   "%s applies only to %s%s%s checks, and this one's type is %s", key, others,
		   others[0] ? " and " : "", last, check_names[check->type]);
}

static void check_keys(const struct check *check, struct report *report)
{
	for (size_t i = 0; i < ARRAY_SIZE(scopes); i++)
		if (node_has(check->node, scopes[i].key) &&
		    !check_takes(check->type, scopes[i].group))
			report_misplaced(check, scopes[i].key, scopes[i].group, report);
	if (check->type == CHECK_UDP && !node_has(check->node, "send") && !check->send)
		report_add(report, node_place(check->node, "type"),
			   "type: udp needs \"send\", a datagram that the backend answers");
	if (check_takes(check->type, KEYS_TLS) && check->ca_file && !check->verify)
		report_add(report, node_place(check->node, "ca_file"),
			   "ca_file has no effect with \"verify: false\"; remove one of them");
}

void check_resolve(const struct service *service, struct report *report)
{
	struct check check = service_check(service);
	bool udp = check_protocol(check.type) == IPPROTO_UDP;

	if (check.type != CHECK_NONE && !check.port &&
	    service_listens_on(service, udp ? IPPROTO_TCP : IPPROTO_UDP))
		report_add(report, node_place(check.node, "type"),
			   "type: %s needs \"port\", since the service listens only on %s",
			   check_names[check.type], udp ? "TCP" : "UDP");
	check_keys(&check, report);
	check_text(check.node, "path", check.path, path_problem, report);
	check_text(check.node, "host", check.host, host_problem, report);
	check_text(check.node, "sni", check.sni, sni_problem, report);
	check_text(check.node, "send", check.send, payload_problem, report);
	check_text(check.node, "expect", check.expect, payload_problem, report);
	check_text(check.node, "ca_file", check.ca_file, ca_file_problem, report);
	check_text(service->agent.node, "send", service->agent.send, payload_problem, report);
}
