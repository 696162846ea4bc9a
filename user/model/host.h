/* What a check calls the server, in the Host header and in TLS. */
#pragma once
#include "base/label.h"

struct host {
	char name[256]; /* with no port and no brackets */
	bool is_address;
};

/* Reads NAME, NAME:PORT, [IPV6] or [IPV6]:PORT. False if the text is none of these. */
bool host_parse(const char *text, struct host *host);

/* An address and a port as a URL has them. The port is left out if it is the implied one. */
struct label_string host_of_address(const struct label *address, uint32_t port,
				    uint32_t implied_port);
