#include "io/device.h"

#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "base/file.h"

enum { MESSAGE_BYTES = 32768, NO_NAMESPACE = NETNSA_NSID_NOT_ASSIGNED };

static bool ethtool(int fd, const char *name, void *command)
{
	struct ifreq request = {.ifr_data = command};

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	return !ioctl(fd, SIOCETHTOOL, &request);
}

static uint32_t ethtool_value(int fd, const char *name, uint32_t command)
{
	struct ethtool_value value = {.cmd = command};

	return ethtool(fd, name, &value) ? value.data : 0;
}

struct offloads device_offloads(const char *name)
{
	CLEANUP(close) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};
	struct ethtool_value flags = {.cmd = ETHTOOL_GFLAGS};

	if (!ethtool(fd, name, &flags))
		return (struct offloads){0};
	return (struct offloads){
		.known = true,
		.veth = ethtool(fd, name, &driver) && !strcmp(driver.driver, "veth"),
		.lro = flags.data & ETH_FLAG_LRO,
		.gro = ethtool_value(fd, name, ETHTOOL_GGRO),
		.strips_vlans = flags.data & ETH_FLAG_RXVLAN,
		.leaves_checksums = ethtool_value(fd, name, ETHTOOL_GTXCSUM),
	};
}

struct message {
	_Alignas(struct nlmsghdr) char bytes[MESSAGE_BYTES];
	size_t header; /* between netlink's own and the attributes */
};

static struct nlmsghdr *message_open(struct message *message, uint16_t type, size_t header)
{
	struct nlmsghdr *request = mnl_nlmsg_put_header(message->bytes);

	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST;
	mnl_nlmsg_put_extra_header(request, header);
	message->header = header;
	return request;
}

/* The one answer takes the request's place. */
static bool message_ask(struct mnl_socket *socket, struct message *message)
{
	const struct nlmsghdr *header = (const void *)message->bytes;

	return mnl_socket_sendto(socket, header, header->nlmsg_len) > 0 &&
	       mnl_socket_recvfrom(socket, message->bytes, sizeof(message->bytes)) > 0 &&
	       header->nlmsg_type != NLMSG_ERROR;
}

static const struct nlattr *message_find(const struct message *message, uint16_t type)
{
	return netlink_find((const void *)message->bytes, message->header, type);
}

static int message_number(const struct message *message, uint16_t type, int otherwise)
{
	const struct nlattr *attribute = message_find(message, type);

	return attribute ? (int)mnl_attr_get_u32(attribute) : otherwise;
}

static bool ask_link(struct mnl_socket *socket, int namespace, int ifindex, struct message *link)
{
	struct nlmsghdr *request = message_open(link, RTM_GETLINK, sizeof(struct ifinfomsg));

	((struct ifinfomsg *)mnl_nlmsg_get_payload(request))->ifi_index = ifindex;
	if (namespace != NO_NAMESPACE)
		mnl_attr_put_u32(request, IFLA_TARGET_NETNSID, namespace);
	return message_ask(socket, link);
}

static int namespace_id(struct mnl_socket *socket, int fd)
{
	struct message message;

	mnl_attr_put_u32(message_open(&message, RTM_GETNSID, sizeof(struct rtgenmsg)), NETNSA_FD,
			 fd);
	return message_ask(socket, &message) ? message_number(&message, NETNSA_NSID, NO_NAMESPACE)
					     : NO_NAMESPACE;
}

struct visit {
	int namespace;
	struct peer *peer;
};

/* On a thread of its own, so that the daemon itself never leaves its namespace. */
static void *visit_peer(void *data)
{
	struct visit *visit = data;

	if (!setns(visit->namespace, CLONE_NEWNET))
		visit->peer->offloads = device_offloads(visit->peer->name);
	return NULL;
}

static void look_elsewhere(struct mnl_socket *socket, int namespace, struct peer *peer)
{
	CLEANUP(closedir) DIR *names = opendir("/run/netns");

	for (struct dirent *entry; names && (entry = readdir(names));) {
		CLEANUP(close) int fd = openat(dirfd(names), entry->d_name, O_RDONLY | O_CLOEXEC);
		struct visit visit = {fd, peer};
		pthread_t thread;

		if (fd < 0 || namespace_id(socket, fd) != namespace)
			continue;
		snprintf(peer->namespace, sizeof(peer->namespace), "%s", entry->d_name);
		if (!pthread_create(&thread, NULL, visit_peer, &visit))
			pthread_join(thread, NULL);
		return;
	}
}

bool device_peer(struct mnl_socket *socket, uint32_t ifindex, struct peer *peer)
{
	struct message link;

	if (!ask_link(socket, NO_NAMESPACE, (int)ifindex, &link))
		return false;

	int namespace = message_number(&link, IFLA_LINK_NETNSID, NO_NAMESPACE);

	if (!ask_link(socket, namespace, message_number(&link, IFLA_LINK, 0), &link))
		return false;

	const struct nlattr *name = message_find(&link, IFLA_IFNAME),
			    *xdp = message_find(&link, IFLA_XDP), *attribute;

	if (!name || !xdp)
		return false;
	*peer = (struct peer){.elsewhere = namespace != NO_NAMESPACE};
	snprintf(peer->name, sizeof(peer->name), "%s", mnl_attr_get_str(name));
	mnl_attr_for_each_nested(attribute, xdp)
		peer->has_program |= mnl_attr_get_type(attribute) == IFLA_XDP_DRV_PROG_ID;
	if (peer->elsewhere)
		look_elsewhere(socket, namespace, peer);
	else
		peer->offloads = device_offloads(peer->name);
	return true;
}
