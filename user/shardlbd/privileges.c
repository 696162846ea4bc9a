/* Gives up the capabilities that a daemon no longer needs once it has started. */
#include <cap-ng.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "shardlbd/daemon.h"

/*
 * Opening a map or a program by its id takes CAP_SYS_ADMIN. The configuration may
 * lie in another user's folder, and so may the state.
 */
static bool is_needed(const char *state_dir, int capability)
{
	struct stat state;

	if (capability == CAP_DAC_OVERRIDE)
		return !stat(state_dir, &state) && state.st_uid != geteuid();
	return capability == CAP_BPF || capability == CAP_PERFMON || capability == CAP_SYS_ADMIN ||
	       capability == CAP_NET_ADMIN || capability == CAP_DAC_READ_SEARCH;
}

int privileges_drop(const char *state_dir, struct report *report)
{
	int error = capng_get_caps_process();
	bool bounds = capng_have_capability(CAPNG_EFFECTIVE, CAP_SETPCAP);

	for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
		if (!is_needed(state_dir, capability))
			capng_update(CAPNG_DROP,
				     CAPNG_EFFECTIVE | CAPNG_PERMITTED | CAPNG_INHERITABLE |
					     CAPNG_BOUNDING_SET,
				     capability);
	if (error || capng_apply(bounds ? CAPNG_SELECT_BOTH : CAPNG_SELECT_CAPS) ||
	    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		return fail(report, -errno, "cannot give up capabilities");
	return 0;
}
