#include "model/schema.h"

#include "model/listen.h"

enum { SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR };

#define KEYED(key, record, member, kind)                          \
	{                                                         \
		key, offsetof(struct record, member), kind, false \
	}
#define FIELD(record, member, kind) KEYED(#member, record, member, kind)
#define REQUIRED(record, member, kind)                               \
	{                                                            \
#member, offsetof(struct record, member), kind, true \
	}
#define FIELDS(...)                      \
	.fields = (const struct field[]) \
	{                                \
		__VA_ARGS__,             \
		{                        \
			0                \
		}                        \
	}
#define DEFAULTS(record, ...)              \
	.defaults = &(const struct record) \
	{                                  \
		__VA_ARGS__                \
	}
#define RECORD(record) read_record, write_record, sizeof(struct record)

#define ADDRESS LABEL(address_parse, write_label)
#define PREFIX LABEL(prefix_parse, write_label)
#define TAG LABEL(tag_parse, write_label)
#define ENDPOINT LABEL(endpoint_parse, write_endpoint)

#define SHARD_DEFAULTS NULL, UNSET, UNSET, UNSET, UNSET, UNSET, UNSET
#define IDENTIFY_DEFAULTS .ipv4_prefix = 24, .ipv6_prefix = 48, .slots = 65536
#define CHECK_DEFAULTS \
	.type = UNSET, .interval = SECOND, .timeout = SECOND, .rise = 2, .fall = 3, .verify = true
#define BUDGET_DEFAULTS .burst = UNSET, .observe = UNSET
#define AGENT_DEFAULTS .interval = SECOND
#define IDLE_DEFAULTS .tcp = 15 * MINUTE, .udp = 30 * SECOND

const char *const xdp_mode_names[] = {"auto", "native", "generic", NULL};
const char *const forward_names[] = {"l2", "ipip", "gue", "nat", "snat", NULL};
const char *const tier_names[] = {"shard", "spill", "backups", NULL};
static const char *const balance_names[] = {"flow-hash", "source-hash", "primary", "least-loaded",
					    NULL};
static const char *const mode_names[] = {"fallback", "strict", NULL};
static const char *const via_names[] = {"vip", "address", NULL};

const struct type tenant_type = {
	RECORD(tenant),
	FIELDS(REQUIRED(tenant, name, NAME),
	       FIELD(tenant, prefixes, LIST_OF(PREFIX, 0, MAX_PREFIXES)),
	       FIELD(tenant, tags, LIST_OF(TAG, 0, MAX_TAGS)), FIELD(tenant, class, NAME)),
	DEFAULTS(tenant, .node = NULL),
};

const struct type backend_type = {
	RECORD(backend),
	FIELDS(FIELD(backend, name, NAME), FIELD(backend, address, ADDRESS),
	       FIELD(backend, seat, NAME), FIELD(backend, weight, COUNT(1, MAX_WEIGHT)),
	       FIELD(backend, zone, NAME), FIELD(backend, cell, NAME),
	       FIELD(backend, forward, CHOICE(forward_names)),
	       FIELD(backend, port, COUNT(1, 65535)),
	       FIELD(backend, max_connections_per_second, COUNT(1, MAX_CEILING)),
	       FIELD(backend, backup, FLAG), FIELD(backend, drain, FLAG),
	       FIELD(backend, vacant, FLAG)),
	DEFAULTS(backend, .weight = 1, .forward = UNSET),
	.shorthand = "address",
};

static const struct type shard_type = {
	RECORD(shard_settings),
	FIELDS(FIELD(shard_settings, size, COUNT(1, MAX_SERVICE_BACKENDS)),
	       FIELD(shard_settings, percent, COUNT(1, 100)),
	       FIELD(shard_settings, min_backends, COUNT(0, MAX_SERVICE_BACKENDS)),
	       FIELD(shard_settings, mode, CHOICE(mode_names)),
	       FIELD(shard_settings, spill, TYPE(spill, uint32_t, .max = MAX_SERVICE_BACKENDS)),
	       FIELD(shard_settings, max_overlap, COUNT(0, MAX_SERVICE_BACKENDS))),
	DEFAULTS(shard_settings, SHARD_DEFAULTS),
};

static const struct type budget_type = {
	RECORD(budget),
	FIELDS(KEYED("connections_per_second", budget, rates[RESOURCE_CONNECTIONS],
		     RATE(1, 1000000000)),
	       KEYED("packets_per_second", budget, rates[RESOURCE_PACKETS], RATE(1, 1000000000)),
	       KEYED("bits_per_second", budget, rates[RESOURCE_BYTES], RATE(1000, 1000000000000)),
	       FIELD(budget, burst, DURATION(10, HOUR)), FIELD(budget, observe, OPTION)),
	DEFAULTS(budget, BUDGET_DEFAULTS),
};

const struct type limit_type = {
	RECORD(limit),
	FIELDS(FIELD(limit, budget, &budget_type), FIELD(limit, block, FLAG),
	       FIELD(limit, until, TYPE(time, uint64_t, .min = 1))),
	DEFAULTS(limit, .budget = {BUDGET_DEFAULTS}),
};

static const struct type class_type = {
	RECORD(service_class),
	FIELDS(FIELD(service_class, shard, &shard_type), FIELD(service_class, budget, &budget_type),
	       FIELD(service_class, cell, NAME)),
	DEFAULTS(service_class, .shard = {SHARD_DEFAULTS}, .budget = {BUDGET_DEFAULTS}),
};

static const struct type cell_type = {
	RECORD(cell),
	FIELDS(FIELD(cell, weight, COUNT(1, MAX_WEIGHT)), FIELD(cell, dedicated, FLAG)),
	DEFAULTS(cell, .weight = 1),
};

const struct type salt_type = {
	RECORD(salt),
	FIELDS({"salt", offsetof(struct salt, value), COUNT(0, UNSET - 1), true}),
	DEFAULTS(salt, .value = UNSET),
	.shorthand = "salt",
};

static const struct type tag_type = {
	RECORD(tag_settings),
	FIELDS(REQUIRED(tag_settings, from,
			TYPE(choice, uint32_t, .choices = tag_names, .min = LABEL_VLAN)),
	       FIELD(tag_settings, trusted, LIST_OF(PREFIX, 1, MAX_SERVICE_TRUSTED)),
	       FIELD(tag_settings, kind, COUNT(2, 255)),
	       FIELD(tag_settings, offset, COUNT(0, MAX_TAG_OFFSET)),
	       FIELD(tag_settings, length, COUNT(1, MAX_TAG_BYTES))),
	DEFAULTS(tag_settings, .node = NULL),
};

static const struct type identify_type = {
	RECORD(identify),
	FIELDS(FIELD(identify, ipv4_prefix, COUNT(0, 32)),
	       FIELD(identify, ipv6_prefix, COUNT(0, 128)),
	       FIELD(identify, slots, COUNT(1, MAX_SLOTS)), FIELD(identify, tag, &tag_type)),
	DEFAULTS(identify, IDENTIFY_DEFAULTS),
};

static const struct type check_type = {
	RECORD(check),
	FIELDS(FIELD(check, type, CHOICE(check_names)), FIELD(check, via, CHOICE(via_names)),
	       FIELD(check, port, COUNT(1, 65535)), FIELD(check, interval, DURATION(10, HOUR)),
	       FIELD(check, timeout, DURATION(10, HOUR)), FIELD(check, rise, COUNT(1, 1000)),
	       FIELD(check, fall, COUNT(1, 1000)), FIELD(check, path, TEXT),
	       FIELD(check, host, NAME),
	       FIELD(check, status, LIST_OF(TYPE(status, struct status_range, .min = 100), 1, 32)),
	       FIELD(check, send, TEXT), FIELD(check, expect, TEXT), FIELD(check, sni, NAME),
	       FIELD(check, verify, FLAG), FIELD(check, ca_file, TEXT)),
	DEFAULTS(check, CHECK_DEFAULTS),
};

static const struct type agent_type = {
	RECORD(agent_settings),
	FIELDS(REQUIRED(agent_settings, port, COUNT(1, 65535)),
	       FIELD(agent_settings, interval, DURATION(10, HOUR)),
	       FIELD(agent_settings, send, TEXT)),
	DEFAULTS(agent_settings, AGENT_DEFAULTS),
};

static const struct type idle_type = {
	RECORD(idle),
	FIELDS(FIELD(idle, tcp, DURATION(SECOND, 30U * DAY)),
	       FIELD(idle, udp, DURATION(SECOND, 30U * DAY))),
	DEFAULTS(idle, IDLE_DEFAULTS),
};

const struct type service_type = {
	RECORD(service),
	FIELDS(REQUIRED(service, name, NAME),
	       REQUIRED(service, listen, LIST_OF(ENDPOINT, 1, MAX_LISTENERS)),
	       FIELD(service, forward, CHOICE(forward_names)),
	       FIELD(service, source, LIST_OF(PREFIX, 0, 2)),
	       FIELD(service, gue_port, COUNT(1, 65535)),
	       FIELD(service, balance, CHOICE(balance_names)),
	       FIELD(service, identify, &identify_type), FIELD(service, shard, &shard_type),
	       FIELD(service, classes, MAP_OF(&class_type, MAX_CLASSES)),
	       FIELD(service, salts, MAP_OF(&salt_type, MAX_TENANTS)),
	       KEYED("cells", service, declared_cells, MAP_OF(&cell_type, MAX_CELLS)),
	       FIELD(service, check, &check_type), FIELD(service, agent, &agent_type),
	       FIELD(service, budget, &budget_type),
	       FIELD(service, limits, MAP_OF(&limit_type, MAX_LIMITS)),
	       FIELD(service, idle, &idle_type), FIELD(service, slow_start, DURATION(0, DAY)),
	       FIELD(service, retry_syn, FLAG),
	       REQUIRED(service, backends, LIST_OF(&backend_type, 1, MAX_SERVICE_BACKENDS))),
	DEFAULTS(service, .identify = {IDENTIFY_DEFAULTS}, .shard = {SHARD_DEFAULTS},
		 .check = {CHECK_DEFAULTS}, .idle = {IDLE_DEFAULTS}, .budget = {BUDGET_DEFAULTS},
		 .agent = {AGENT_DEFAULTS}, .gue_port = DEFAULT_GUE_PORT),
};

static const struct type interface_type = {
	RECORD(named),
	FIELDS(REQUIRED(named, name, NAME)),
	DEFAULTS(named, .node = NULL),
	.shorthand = "name",
};

static const struct type announce_type = {
	RECORD(announce),
	FIELDS(REQUIRED(announce, table, COUNT(1, UNSET - 1))),
	DEFAULTS(announce, .node = NULL),
};

static const struct type url_type = {
	RECORD(named),
	FIELDS(KEYED("url", named, name, TEXT)),
	DEFAULTS(named, .node = NULL),
	.shorthand = "url",
};

static const struct type etcd_type = {
	RECORD(etcd_settings),
	FIELDS(REQUIRED(etcd_settings, endpoints, LIST_OF(&url_type, 1, MAX_ENDPOINTS)),
	       FIELD(etcd_settings, prefix, NAME), FIELD(etcd_settings, name, NAME),
	       FIELD(etcd_settings, ca_file, TEXT), FIELD(etcd_settings, cert_file, TEXT),
	       FIELD(etcd_settings, key_file, TEXT)),
	DEFAULTS(etcd_settings, .node = NULL),
};

#define MODEL_TYPE(interfaces_are, services_are)                                                  \
	{                                                                                         \
		RECORD(model),                                                                    \
			FIELDS(FIELD(model, version, COUNT(1, 1)),                                \
			       interfaces_are(model, interfaces,                                  \
					      LIST_OF(&interface_type, 1, MAX_INTERFACES)),       \
			       FIELD(model, xdp_mode, CHOICE(xdp_mode_names)),                    \
			       KEYED("key", model, key_text, TEXT), FIELD(model, key_file, TEXT), \
			       FIELD(model, max_flows, COUNT(1, MAX_FLOWS)),                      \
			       FIELD(model, metrics, LABEL(listen_parse, write_listen)),          \
			       FIELD(model, announce, &announce_type),                            \
			       FIELD(model, etcd, &etcd_type),                                    \
			       FIELD(model, tenants, LIST_OF(&tenant_type, 0, MAX_TENANTS)),      \
			       services_are(model, services,                                      \
					    LIST_OF(&service_type, 1, MAX_SERVICES))),            \
			DEFAULTS(model, .version = 1, .max_flows = 2000000)                       \
	}

/* A node of a fleet may leave its services to etcd, and a file for `push` needs only them. */
const struct type model_type = MODEL_TYPE(REQUIRED, FIELD);
const struct type shared_type = MODEL_TYPE(FIELD, REQUIRED);
