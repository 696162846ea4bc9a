#include "io/pmtu.h"

#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>

/* ICMP_FILTER, from <linux/icmp.h>, which clashes with the C library's headers. */
enum { RAW_ICMP_FILTER = 1 };

enum { MESSAGE_BYTES = 128 };

struct pmtu {
	pmtu_listener *heard;
	void *context;
	int fd;
};

static void on_icmp(void *data)
{
	const struct pmtu *pmtu = data;
	_Alignas(struct ip) char message[MESSAGE_BYTES] = {0};

	if (recv(pmtu->fd, message, sizeof(message), 0) < 0)
		return;

	const struct icmp *icmp = (void *)(message + ((struct ip *)message)->ip_hl * 4L);
	struct label destination = address_make(AF_INET, &icmp->icmp_ip.ip_dst);

	if (icmp->icmp_type == ICMP_UNREACH && icmp->icmp_code == ICMP_UNREACH_NEEDFRAG)
		pmtu->heard(pmtu->context, &destination, ntohs(icmp->icmp_nextmtu));
}

static void on_icmp6(void *data)
{
	const struct pmtu *pmtu = data;
	struct {
		struct icmp6_hdr icmp;
		struct ip6_hdr quote;
	} message;

	if (recv(pmtu->fd, &message, sizeof(message), 0) != sizeof(message) ||
	    message.icmp.icmp6_type != ICMP6_PACKET_TOO_BIG)
		return;

	struct label destination = address_make(AF_INET6, &message.quote.ip6_dst);

	pmtu->heard(pmtu->context, &destination, ntohl(message.icmp.icmp6_mtu));
}

static int open_socket(bool ipv6)
{
	int fd = socket(ipv6 ? AF_INET6 : AF_INET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC,
			ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP);
	struct icmp6_filter filter;

	ICMP6_FILTER_SETBLOCKALL(&filter);
	ICMP6_FILTER_SETPASS(ICMP6_PACKET_TOO_BIG, &filter);
	if (fd >= 0 && ipv6)
		setsockopt(fd, IPPROTO_ICMPV6, ICMP6_FILTER, &filter, sizeof(filter));
	else if (fd >= 0)
		setsockopt(fd, SOL_RAW, RAW_ICMP_FILTER, &(uint32_t){~(1U << ICMP_UNREACH)},
			   sizeof(uint32_t));
	return fd;
}

int pmtu_listen(struct loop *loop, pmtu_listener *heard, void *context)
{
	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		int fd = open_socket(ipv6);

		if (fd < 0 && errno == EAFNOSUPPORT) /* booted with ipv6.disable=1 */
			continue;
		if (fd < 0)
			return -errno;

		struct pmtu *pmtu = NEW(struct pmtu, 1);

		*pmtu = (struct pmtu){heard, context, fd};
		loop_watch(loop, fd, ipv6 ? on_icmp6 : on_icmp, pmtu);
	}
	return 0;
}
