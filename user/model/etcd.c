/* Checks the settings for etcd. */
#include "model/resolve.h"

static bool is_url(const char *text, const char *scheme)
{
	const char *host = text + strlen(scheme);

	if (strncasecmp(text, scheme, strlen(scheme)) != 0)
		return false;

	size_t length = strcspn(host, "/?#@ \t\r\n");

	return length && (!host[length] || !strcmp(host + length, "/"));
}

static void check_path(const struct etcd_settings *etcd, const char *key, const char *path,
		       bool tls, struct report *report)
{
	if (path && path[0] != '/')
		report_add(report, node_place(etcd->node, key), "%s must be an absolute path", key);
	else if (path && !tls)
		report_add(report, node_place(etcd->node, key),
			   "%s has no effect without an https:// endpoint", key);
}

void etcd_resolve(const struct etcd_settings *etcd, struct report *report)
{
	bool tls = false;

	for_each(endpoint, etcd->endpoints) {
		const char *url = endpoint->name ?: "";

		tls |= is_url(url, "https://");
		if (!is_url(url, "https://") && !is_url(url, "http://"))
			report_add(
				report, node_place(endpoint->node, NULL),
				"an endpoint must look like https://10.0.0.5:2379, with no user and no path");
	}
	check_path(etcd, "ca_file", etcd->ca_file, tls, report);
	check_path(etcd, "cert_file", etcd->cert_file, tls, report);
	check_path(etcd, "key_file", etcd->key_file, tls, report);
	if (!etcd->cert_file != !etcd->key_file)
		report_add(report,
			   node_place(etcd->node, etcd->cert_file ? "cert_file" : "key_file"),
			   "a client certificate takes both cert_file and key_file");
}
