#include "io/routes.h"

#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>

enum { RETIRE_SECONDS = 2 };

static const int families[] = {AF_INET, AF_INET6};

int announcement_compare(const void *a, const void *b)
{
	const struct announcement *x = a, *y = b;

	return label_compare(&x->address, &y->address) ?: COMPARE(x->metric, y->metric);
}

static struct nlmsghdr *route_request(void *buffer, uint16_t type, uint16_t flags, int family,
				      uint32_t table)
{
	struct nlmsghdr *request = netlink_request(buffer, type, flags, sizeof(struct rtmsg));

	*(struct rtmsg *)mnl_nlmsg_get_payload(request) = (struct rtmsg){
		.rtm_family = family, .rtm_protocol = ROUTE_PROTOCOL, .rtm_type = RTN_BLACKHOLE};
	mnl_attr_put_u32(request, RTA_TABLE, table);
	return request;
}

static int on_route(const struct nlmsghdr *message, void *data)
{
	const struct nlattr *metric = netlink_find(message, sizeof(struct rtmsg), RTA_PRIORITY);
	struct announcement route = {route_prefix(message), metric ? mnl_attr_get_u32(metric) : 0};

	if (prefix_length(&route.address) == label_bits(&route.address))
		list_push(*(announcement_list *)data, route);
	return MNL_CB_OK;
}

int announcements_read(struct mnl_socket *socket, uint32_t table, announcement_list *list)
{
	/* With this the kernel sends only what has the request's table, protocol and type. */
	if (mnl_socket_setsockopt(socket, NETLINK_GET_STRICT_CHK, &(int){1}, sizeof(int)))
		return -errno;
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		_Alignas(struct nlmsghdr) char buffer[REQUEST_BYTES] = {0};
		int error = netlink_ask(
			socket, route_request(buffer, RTM_GETROUTE, NLM_F_DUMP, families[i], table),
			on_route, list);

		/* A table exists only once it has had a route. */
		if (error && error != -ENOENT)
			return error;
	}
	list_sort(*list, announcement_compare);
	return 0;
}

static int change(struct mnl_socket *socket, uint16_t type, uint16_t flags, uint32_t table,
		  const struct announcement *route)
{
	_Alignas(struct nlmsghdr) char buffer[REQUEST_BYTES] = {0};
	struct nlmsghdr *request = route_request(buffer, type, NLM_F_ACK | flags,
						 label_family(&route->address), table);
	struct rtmsg *header = mnl_nlmsg_get_payload(request);

	header->rtm_dst_len = label_bits(&route->address);
	mnl_attr_put(request, RTA_DST, header->rtm_dst_len / 8, route->address.words);
	mnl_attr_put_u32(request, RTA_PRIORITY, route->metric);
	return netlink_ask(socket, request, NULL, NULL);
}

int announcement_add(struct mnl_socket *socket, uint32_t table, const struct announcement *route)
{
	return change(socket, RTM_NEWROUTE, NLM_F_CREATE | NLM_F_EXCL, table, route);
}

int announcement_remove(struct mnl_socket *socket, uint32_t table, const struct announcement *route)
{
	int error = change(socket, RTM_DELROUTE, 0, table, route);

	return error == -ESRCH ? 0 : error;
}

int announcements_clear(uint32_t table, struct report *report)
{
	if (!table)
		return 0;

	CLEANUP(mnl_socket_close) struct mnl_socket *socket = netlink_open(false);
	announcement_list list = {0};
	int error = socket ? announcements_read(socket, table, &list) : -errno;

	for_each(route, list)
		error = announcement_remove(socket, table, route) ?: error;
	free(list.at);
	return error ? fail(report, error, "cannot withdraw the routes in table %u", table)
		     : (int)list.count;
}

int announcements_retire(uint32_t table, struct report *report)
{
	int count = announcements_clear(table, report);

	for (unsigned int left = count > 0 ? RETIRE_SECONDS : 0; left;)
		left = sleep(left);
	return MIN(count, 0);
}

struct rule_dump {
	uint32_t table;
	bool found;
};

static int on_rule(const struct nlmsghdr *message, void *data)
{
	struct rule_dump *dump = data;
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, message, sizeof(struct fib_rule_hdr))
		dump->found |= mnl_attr_get_type(attribute) == FRA_TABLE &&
			       mnl_attr_get_u32(attribute) == dump->table;
	return MNL_CB_OK;
}

bool table_is_consulted(uint32_t table)
{
	CLEANUP(mnl_socket_close) struct mnl_socket *socket = netlink_open(false);
	struct rule_dump dump = {table, false};

	for (size_t i = 0; socket && i < ARRAY_SIZE(families); i++) {
		_Alignas(struct nlmsghdr) char buffer[REQUEST_BYTES] = {0};
		struct nlmsghdr *request = netlink_request(buffer, RTM_GETRULE, NLM_F_DUMP,
							   sizeof(struct fib_rule_hdr));

		((struct fib_rule_hdr *)mnl_nlmsg_get_payload(request))->family = families[i];
		netlink_ask(socket, request, on_rule, &dump);
	}
	return dump.found;
}
