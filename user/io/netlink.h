/* The questions that shardlb asks the kernel about links, routes and neighbours. */
#pragma once
#include <libmnl/libmnl.h>
#include <net/ethernet.h>
#include <net/if.h>

#include "base/label.h"

enum { THIS_NAMESPACE = -1 };

struct link {
	uint32_t ifindex, mtu;
	uint32_t parent, master; /* the link that it is stacked on, and its bond or bridge */
	char name[IF_NAMESIZE];
	uint8_t mac[ETH_ALEN];
	uint16_t vlan_id, vlan_protocol; /* protocol 0: it is no VLAN device */
	uint32_t peer;			 /* of a veth, in its namespace */
	int peer_namespace;
	bool running, has_native_xdp;
};

typedef LIST(struct link) link_list;

static inline const struct link *links_find(const link_list *links, uint32_t ifindex)
{
	for_each(link, *links)
		if (link->ifindex == ifindex)
			return link;
	return NULL;
}

struct route {
	uint32_t ifindex, mtu;	      /* mtu 0: the link's */
	struct label gateway, source; /* kind 0: none */
	bool local;
};

struct neighbour {
	uint32_t ifindex;
	struct label address;
	uint16_t state; /* NUD_* */
	uint8_t flags;	/* NTF_* */
	uint8_t mac[ETH_ALEN];
	bool has_mac;
};

DEFINE_CLEANUP(struct mnl_socket, mnl_socket_close)

/* With `subscribe`, it does not block and hears of every change that can affect forwarding. */
struct mnl_socket *netlink_open(bool subscribe);

/* A request that starts with a family's header, and has room for attributes until the block ends.
 */
#define NETLINK_REQUEST(type, flags, header, ...)                                             \
	netlink_request((struct nlmsghdr[16]){0}, type, flags, &(struct header){__VA_ARGS__}, \
			sizeof(struct header))
struct nlmsghdr *netlink_request(void *room, uint16_t type, uint16_t flags, const void *header,
				 size_t size);
/* Reads to the end of the answer, so the next request starts on a quiet socket. */
int netlink_ask(struct mnl_socket *socket, const struct nlmsghdr *request, mnl_cb_t callback,
		void *data);

/* The attribute of this type, after a family's `header`; NULL if there is none. */
const struct nlattr *netlink_find(const struct nlmsghdr *message, size_t header, uint16_t type);
/* What a route leads to. */
struct label route_prefix(const struct nlmsghdr *message);

/* The caller frees the list, also after an error. */
int netlink_links(struct mnl_socket *socket, link_list *links);
int netlink_link(struct mnl_socket *socket, int namespace, uint32_t ifindex, struct link *link);
int netlink_route(struct mnl_socket *socket, const struct label *destination, struct route *route);

/* On either side of its clsact qdisc. True if that cannot be told. */
bool netlink_has_filters(struct mnl_socket *socket, uint32_t ifindex);

/* Fills in the rest from `ifindex` and `address`. An absent entry has no state. */
void netlink_neighbour(struct mnl_socket *socket, struct neighbour *neighbour);
bool neighbour_parse(const struct nlmsghdr *message, struct neighbour *neighbour);

/* Have the kernel find a neighbour's MAC address, or check the one that it knows. */
int netlink_resolve(struct mnl_socket *socket, const struct neighbour *neighbour);
int netlink_verify(struct mnl_socket *socket, const struct neighbour *neighbour);
