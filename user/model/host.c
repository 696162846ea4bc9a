#include "model/host.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>

static bool is_port(const char *text)
{
	char *end;
	unsigned long port = strtoul(text, &end, 10);

	return isdigit((unsigned char)*text) && !*end && port && port <= UINT16_MAX;
}

static size_t name_length(const char *text)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) ||
	       (text[length] && strchr("-._", text[length])))
		length++;
	return length;
}

bool host_parse(const char *text, struct host *host)
{
	bool bracketed = *text == '[';
	const char *name = text + bracketed;
	size_t length = bracketed ? strcspn(name, "]") : name_length(name);
	const char *rest = name + length;
	struct in6_addr address;

	snprintf(host->name, sizeof(host->name), "%.*s", (int)length, name);
	host->is_address = inet_pton(bracketed ? AF_INET6 : AF_INET, host->name, &address) == 1;
	if (!length || length >= sizeof(host->name) || *name == '.')
		return false;
	if (bracketed && (!host->is_address || *rest++ != ']'))
		return false;
	/* Neither SNI (RFC 6066) nor a certificate has the root's dot. */
	if (host->name[length - 1] == '.')
		host->name[length - 1] = '\0';
	return !*rest || (*rest == ':' && is_port(rest + 1));
}

struct label_string host_of_address(const struct label *address, uint32_t port,
				    uint32_t implied_port)
{
	struct label_string out;
	int length = snprintf(out.text, sizeof(out.text),
			      label_is_ipv6(address) ? "[%.45s]" : "%.45s", label_text(address));

	if (port != implied_port)
		snprintf(out.text + length, sizeof(out.text) - length, ":%u", port);
	return out;
}
