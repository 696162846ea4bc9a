#include "io/netlink.h"

#include <arpa/inet.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>

enum { REPLY_BYTES = 32768 };

struct mnl_socket *netlink_open(bool subscribe)
{
	static const int groups[] = {RTNLGRP_LINK,	  RTNLGRP_NEIGH,      RTNLGRP_IPV4_IFADDR,
				     RTNLGRP_IPV6_IFADDR, RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_ROUTE,
				     RTNLGRP_IPV4_RULE,	  RTNLGRP_IPV6_RULE,  RTNLGRP_NEXTHOP,
				     RTNLGRP_TC};
	struct mnl_socket *socket =
		mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | (subscribe ? SOCK_NONBLOCK : 0));
	int error = !socket || mnl_socket_bind(socket, 0, MNL_SOCKET_AUTOPID);

	for (size_t i = 0; subscribe && !error && i < ARRAY_SIZE(groups); i++)
		error = mnl_socket_setsockopt(socket, NETLINK_ADD_MEMBERSHIP, &(int){groups[i]},
					      sizeof(int));
	if (error && socket)
		mnl_socket_close(socket);
	return error ? NULL : socket;
}

struct nlmsghdr *netlink_request(void *room, uint16_t type, uint16_t flags, const void *header,
				 size_t size)
{
	struct nlmsghdr *request = mnl_nlmsg_put_header(room);

	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST | flags;
	memcpy(mnl_nlmsg_put_extra_header(request, size), header, size);
	return request;
}

int netlink_ask(struct mnl_socket *socket, const struct nlmsghdr *request, mnl_cb_t callback,
		void *data)
{
	_Alignas(struct nlmsghdr) char reply[REPLY_BYTES];
	int status = MNL_CB_OK;

	if (mnl_socket_sendto(socket, request, request->nlmsg_len) < 0)
		return -errno;
	while (status == MNL_CB_OK) {
		ssize_t size = mnl_socket_recvfrom(socket, reply, sizeof(reply));

		if (size < 0)
			return -errno;
		/* A link that changes during a dump is announced too, and read again then. */
		int left = (int)size;

		for (struct nlmsghdr *message = (void *)reply; mnl_nlmsg_ok(message, left);
		     message = mnl_nlmsg_next(message, &left))
			message->nlmsg_flags &= ~NLM_F_DUMP_INTR;
		status = mnl_cb_run(reply, size, 0, 0, callback, data);
	}
	return status == MNL_CB_ERROR ? -errno : 0;
}

const struct nlattr *netlink_find(const struct nlmsghdr *message, size_t header, uint16_t type)
{
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, message, header)
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	return NULL;
}

struct label route_prefix(const struct nlmsghdr *message)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *destination = netlink_find(message, sizeof(*header), RTA_DST);
	struct label address = address_make(
		header->rtm_family, destination ? mnl_attr_get_payload(destination) : &in6addr_any);

	return prefix_cut(&address, header->rtm_dst_len);
}

static const struct nlattr *nested(const struct nlattr *nest, uint16_t type)
{
	const struct nlattr *attribute;

	if (nest)
		mnl_attr_for_each_nested(attribute, nest)
			if (mnl_attr_get_type(attribute) == type)
				return attribute;
	return NULL;
}

static void read_vlan(const struct nlattr *info, struct link *link)
{
	const struct nlattr *kind = nested(info, IFLA_INFO_KIND),
			    *data = nested(info, IFLA_INFO_DATA);
	const struct nlattr *id = nested(data, IFLA_VLAN_ID),
			    *protocol = nested(data, IFLA_VLAN_PROTOCOL);

	if (!kind || strcmp(mnl_attr_get_str(kind), "vlan") != 0 || !id || !protocol)
		return;
	link->vlan_id = mnl_attr_get_u16(id);
	link->vlan_protocol = ntohs(mnl_attr_get_u16(protocol));
}

static int on_link(const struct nlmsghdr *message, void *data)
{
	const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *attribute;
	struct link *link = data;

	*link = (struct link){.ifindex = header->ifi_index,
			      .peer_namespace = THIS_NAMESPACE,
			      .running = header->ifi_flags & IFF_RUNNING};
	mnl_attr_for_each(attribute, message, sizeof(*header)) {
		uint16_t type = mnl_attr_get_type(attribute);

		if (type == IFLA_IFNAME)
			strncpy(link->name, mnl_attr_get_str(attribute), sizeof(link->name) - 1);
		else if (type == IFLA_MTU)
			link->mtu = mnl_attr_get_u32(attribute);
		else if (type == IFLA_LINK)
			link->peer = mnl_attr_get_u32(attribute);
		else if (type == IFLA_MASTER)
			link->master = mnl_attr_get_u32(attribute);
		else if (type == IFLA_LINKINFO)
			read_vlan(attribute, link);
		else if (type == IFLA_LINK_NETNSID)
			link->peer_namespace = (int)mnl_attr_get_u32(attribute);
		else if (type == IFLA_XDP)
			link->has_native_xdp = nested(attribute, IFLA_XDP_DRV_PROG_ID);
		else if (type == IFLA_ADDRESS && header->ifi_type == ARPHRD_ETHER)
			memcpy(link->mac, mnl_attr_get_payload(attribute), ETH_ALEN);
	}
	link->parent = netlink_find(message, sizeof(*header), IFLA_LINK_NETNSID) ? 0 : link->peer;
	return MNL_CB_OK;
}

static int on_listed_link(const struct nlmsghdr *message, void *data)
{
	link_list *links = data;

	list_push(*links, (struct link){0});
	return on_link(message, &links->at[links->count - 1]);
}

int netlink_links(struct mnl_socket *socket, link_list *links)
{
	return netlink_ask(socket, NETLINK_REQUEST(RTM_GETLINK, NLM_F_DUMP, ifinfomsg, 0),
			   on_listed_link, links);
}

int netlink_link(struct mnl_socket *socket, int namespace, uint32_t ifindex, struct link *link)
{
	struct nlmsghdr *request =
		NETLINK_REQUEST(RTM_GETLINK, NLM_F_ACK, ifinfomsg, .ifi_index = (int)ifindex);

	if (namespace != THIS_NAMESPACE)
		mnl_attr_put_u32(request, IFLA_TARGET_NETNSID, namespace);
	return netlink_ask(socket, request, on_link, link);
}

static int on_route(const struct nlmsghdr *message, void *data)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	struct route *route = data;
	const struct nlattr *attribute;

	route->local = header->rtm_type != RTN_UNICAST;
	mnl_attr_for_each(attribute, message, sizeof(*header)) {
		const void *payload = mnl_attr_get_payload(attribute);
		const struct rtvia *via = payload;
		uint16_t type = mnl_attr_get_type(attribute);

		if (type == RTA_OIF)
			route->ifindex = mnl_attr_get_u32(attribute);
		else if (type == RTA_GATEWAY)
			route->gateway = address_make(header->rtm_family, payload);
		else if (type == RTA_VIA)
			route->gateway = address_make(via->rtvia_family, via->rtvia_addr);
		else if (type == RTA_PREFSRC)
			route->source = address_make(header->rtm_family, payload);
		else if (type == RTA_METRICS && nested(attribute, RTAX_MTU))
			route->mtu = mnl_attr_get_u32(nested(attribute, RTAX_MTU));
	}
	return MNL_CB_OK;
}

int netlink_route(struct mnl_socket *socket, const struct label *destination, struct route *route)
{
	struct nlmsghdr *request = NETLINK_REQUEST(RTM_GETROUTE, NLM_F_ACK, rtmsg,
						   .rtm_family = label_family(destination),
						   .rtm_dst_len = label_bits(destination));

	mnl_attr_put(request, RTA_DST, label_bits(destination) / 8, destination->words);
	*route = (struct route){0};
	return netlink_ask(socket, request, on_route, route);
}

static int on_filter(const struct nlmsghdr *message UNUSED, void *found)
{
	*(bool *)found = true;
	return MNL_CB_OK;
}

bool netlink_has_filters(struct mnl_socket *socket, uint32_t ifindex)
{
	bool found = false;

	for (uint32_t side = TC_H_MIN_INGRESS; side <= TC_H_MIN_EGRESS; side++)
		if (netlink_ask(socket,
				NETLINK_REQUEST(RTM_GETTFILTER, NLM_F_DUMP, tcmsg,
						.tcm_ifindex = (int)ifindex,
						.tcm_parent = TC_H_MAKE(TC_H_CLSACT, side)),
				on_filter, &found))
			return true;
	return found;
}

bool neighbour_parse(const struct nlmsghdr *message, struct neighbour *neighbour)
{
	const struct ndmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *attribute;

	if ((header->ndm_family != AF_INET && header->ndm_family != AF_INET6) ||
	    header->ndm_flags & NTF_PROXY)
		return false;
	*neighbour = (struct neighbour){.ifindex = header->ndm_ifindex};
	if (message->nlmsg_type == RTM_NEWNEIGH) {
		neighbour->state = header->ndm_state;
		neighbour->flags = header->ndm_flags;
	}
	mnl_attr_for_each(attribute, message, sizeof(*header)) {
		const void *payload = mnl_attr_get_payload(attribute);

		if (mnl_attr_get_type(attribute) == NDA_DST)
			neighbour->address = address_make(header->ndm_family, payload);
		if (mnl_attr_get_type(attribute) == NDA_LLADDR && neighbour->state &&
		    mnl_attr_get_payload_len(attribute) == ETH_ALEN) {
			memcpy(neighbour->mac, payload, ETH_ALEN);
			neighbour->has_mac = true;
		}
	}
	return true;
}

static int on_neighbour(const struct nlmsghdr *message, void *data)
{
	neighbour_parse(message, data);
	return MNL_CB_OK;
}

static int ask_neighbour(struct mnl_socket *socket, const struct neighbour *neighbour,
			 uint16_t type, uint16_t flags, struct ndmsg header,
			 struct neighbour *answer)
{
	struct nlmsghdr *request = NETLINK_REQUEST(
		type, NLM_F_ACK | flags, ndmsg, .ndm_family = label_family(&neighbour->address),
		.ndm_ifindex = (int)neighbour->ifindex, .ndm_state = header.ndm_state,
		.ndm_flags = header.ndm_flags);

	mnl_attr_put(request, NDA_DST, label_bits(&neighbour->address) / 8,
		     neighbour->address.words);
	return netlink_ask(socket, request, answer ? on_neighbour : NULL, answer);
}

void netlink_neighbour(struct mnl_socket *socket, struct neighbour *neighbour)
{
	*neighbour =
		(struct neighbour){.ifindex = neighbour->ifindex, .address = neighbour->address};
	ask_neighbour(socket, neighbour, RTM_GETNEIGH, 0, (struct ndmsg){0}, neighbour);
}

int netlink_resolve(struct mnl_socket *socket, const struct neighbour *neighbour)
{
	return ask_neighbour(socket, neighbour, RTM_NEWNEIGH, NLM_F_CREATE,
			     (struct ndmsg){.ndm_flags = NTF_USE}, NULL);
}

int netlink_verify(struct mnl_socket *socket, const struct neighbour *neighbour)
{
	return ask_neighbour(socket, neighbour, RTM_NEWNEIGH, 0,
			     (struct ndmsg){.ndm_state = NUD_PROBE}, NULL);
}
