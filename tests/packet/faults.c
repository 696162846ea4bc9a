/*
 * Preloaded into the daemon: trouble comes at the allocation that a test counts down to. It also
 * counts the bytes that are allocated, and the routes that are looked up.
 */
#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/base.h"

enum trouble { FAIL_ONE, FAIL_ALL, DIE };

/* The file that FAULTS names. A countdown of 0 is off, and one below 0 has run out. */
static volatile struct plan {
	int64_t countdown, trouble, bytes, lookups;
} * plan;

void *libc_malloc(size_t size) __asm__("__libc_malloc");
void *libc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *libc_realloc(void *memory, size_t size) __asm__("__libc_realloc");

__attribute__((constructor)) static void read_plan(void)
{
	CLEANUP(close) int fd = open(getenv("FAULTS") ?: "", O_RDWR);

	plan = mmap(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (plan == MAP_FAILED)
		abort();
}

/* The test may write the countdown at any moment. */
static bool fails(size_t size)
{
	int64_t left = plan ? plan->countdown : 0;

	if (plan)
		__sync_fetch_and_add(&plan->bytes, size);
	if (left > 0)
		__sync_bool_compare_and_swap(&plan->countdown, left, left - 1 ?: -1);
	if (left != 1 && (left >= 0 || plan->trouble != FAIL_ALL))
		return false;
	if (plan->trouble == DIE)
		raise(SIGKILL);
	errno = ENOMEM;
	return true;
}

void *malloc(size_t size)
{
	return fails(size) ? NULL : libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	return fails(count * size) ? NULL : libc_calloc(count, size);
}

void *realloc(void *memory, size_t size)
{
	return fails(size) ? NULL : libc_realloc(memory, size);
}

ssize_t counting_sendto(int fd, const struct nlmsghdr *message, size_t size, int flags,
			const struct sockaddr *to, socklen_t length) __asm__("sendto");

ssize_t counting_sendto(int fd, const struct nlmsghdr *message, size_t size, int flags,
			const struct sockaddr *to, socklen_t length)
{
	if (to && to->sa_family == AF_NETLINK && message->nlmsg_type == RTM_GETROUTE)
		__sync_fetch_and_add(&plan->lookups, 1);
	return syscall(SYS_sendto, fd, message, size, flags, to, length);
}
