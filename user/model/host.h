/* What a check calls the server, in the Host header and in TLS. */
#pragma once
#include "base/label.h"

struct host {
	char name[256]; /* with no port and no brackets */
	bool is_address;
};

/* Reads NAME, NAME:PORT, [IPV6] or [IPV6]:PORT. False if the text is none of these. */
bool host_parse(const char *text, struct host *host);
