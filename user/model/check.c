/* Holds a service's check and agent settings against each other. */
#include <ctype.h>
#include <netinet/in.h>

#include "model/host.h"
#include "model/payload.h"
#include "model/resolve.h"
#include "model/schema.h"

enum { MAX_PATH_BYTES = 1024 };

enum {
	FOR_PLAIN = 1 << CHECK_TCP | 1 << CHECK_UDP,
	FOR_HTTPS = 1 << CHECK_HTTPS,
	FOR_HTTP = 1 << CHECK_HTTP | FOR_HTTPS,
};

/* The timing keys go with any type, so that `type: none` alone turns a plain check off. */
static const struct {
	const char *key;
	uint32_t types;
	const char *names;
} scopes[] = {
	{"path", FOR_HTTP, "http and https"},
	{"host", FOR_HTTP, "http and https"},
	{"status", FOR_HTTP, "http and https"},
	{"send", FOR_PLAIN, "tcp and udp"},
	{"expect", FOR_PLAIN | FOR_HTTP, "tcp, udp, http and https"},
	{"sni", FOR_HTTPS, "https"},
	{"verify", FOR_HTTPS, "https"},
	{"ca_file", FOR_HTTPS, "https"},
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

static void check_keys(const struct check *check, struct report *report)
{
	for (size_t i = 0; i < ARRAY_SIZE(scopes); i++)
		if (node_has(check->node, scopes[i].key) && !(scopes[i].types & 1U << check->type))
			report_add(report, node_place(check->node, scopes[i].key),
				   "%s applies only to %s checks, and this one's type is %s",
				   scopes[i].key, scopes[i].names, check_names[check->type]);
	if (check->type == CHECK_UDP && !node_has(check->node, "send") && !check->send)
		report_add(report, node_place(check->node, "type"),
			   "type: udp needs \"send\", a datagram that the backend answers");
	if (check->type == CHECK_HTTPS && check->ca_file && !check->verify)
		report_add(report, node_place(check->node, "ca_file"),
			   "ca_file has no effect with \"verify: false\"; remove one of them");
}

void check_resolve(const struct service *service, struct report *report)
{
	struct check check = service_check(service);

	if (check.type != CHECK_NONE && !check.port &&
	    service_listens_on(service, check.type == CHECK_UDP ? IPPROTO_TCP : IPPROTO_UDP))
		report_add(report, node_place(check.node, "type"),
			   "type: %s needs \"port\", since the service listens only on %s",
			   check_names[check.type], check.type == CHECK_UDP ? "TCP" : "UDP");
	check_keys(&check, report);
	check_text(check.node, "path", check.path, path_problem, report);
	check_text(check.node, "host", check.host, host_problem, report);
	check_text(check.node, "sni", check.sni, sni_problem, report);
	check_text(check.node, "send", check.send, payload_problem, report);
	check_text(check.node, "expect", check.expect, payload_problem, report);
	check_text(check.node, "ca_file", check.ca_file, ca_file_problem, report);
	check_text(service->agent.node, "send", service->agent.send, payload_problem, report);
}
