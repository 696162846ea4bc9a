#include "io/ports.h"

#include <netinet/in.h>

#include "base/file.h"

void ports_spare(uint16_t *first, uint16_t *count)
{
	/* It governs IPv6 too. */
	CLEANUP(fclose) FILE *file = fopen("/proc/sys/net/ipv4/ip_local_port_range", "re");
	char text[32], *rest;

	if (!file || !fgets(text, sizeof(text), file))
		return;

	long below = strtol(text, &rest, 10) - IPPORT_RESERVED, last = strtol(rest, NULL, 10);
	long above = UINT16_MAX - MAX(last, IPPORT_RESERVED - 1);

	*first = below >= above ? IPPORT_RESERVED : UINT16_MAX + 1 - above;
	*count = MAX(below, above);
}
