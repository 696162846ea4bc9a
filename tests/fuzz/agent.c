/* Whatever lines an agent sends, its report stays in bounds and printable. */
#include "fuzz.h"

#include <ctype.h>

#include "check/agent.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(free) char *lines = zeroed(size + 1, 1);
	struct agent_report report = AGENT_REPORT_DEFAULT;

	memcpy(lines, data, size);
	for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
		report = agent_parse(report, line);

		struct agent_report again = agent_parse(report, line);

		require(report.percent <= AGENT_MAX_PERCENT);
		require((report.down || report.drain) == !!report.reason[0]);
		for (const char *at = report.reason; *at; at++)
			require(isascii(*at) && isprint(*at));
		require(again.percent == report.percent && again.down == report.down &&
			again.drain == report.drain &&
			again.max_connections == report.max_connections);
	}
	return 0;
}
