shardlb.conf(5) "@VERSION@"

# NAME

shardlb.conf - the configuration of the shardlb load balancer

# SYNOPSIS

_/etc/shardlb/shardlb.yaml_

# DESCRIPTION

One YAML or JSON file. *shardlb check* _FILE_ lists every error with its line and column, and a file
with an error changes nothing. The smallest useful one:

```
interfaces: [eth0]
services:
  - name: api
    listen: ["tcp://192.0.2.1:443"]
    shard: {size: 2}
    backends: [10.0.1.1, 10.0.1.2, 10.0.1.3, 10.0.1.4]
```

Keys and keywords may be in any letter case; names are case-sensitive. A count may be written
2000000, 2\_000\_000 or 2M. A duration needs a unit, as in 500ms, 1m30s or 1d. A single value stands
for a list of one. Anchors and merge keys work, and keys that start with *x-* are ignored.

Defaults are in parentheses.

# TOP LEVEL

*version* (1)
	Of the file's format.

*interfaces* (required)
	Where the program runs. Routes to backends must leave by one of them.

*xdp_mode* (auto)
	*native*, *generic*, or *auto*: native, else generic with a warning. It changes only after
	*shardlb detach*.

*key*, *key_file* (a random key, kept in the state directory)
	32 hex digits from *shardlb keygen*, or a file with them. A relative path starts at this file's
	folder. Shards depend on the key, so keep it secret, and equal on all balancers.

*max_flows* (2M)
	Flows that the table is sized for, at 35 bytes each.

*metrics*
	The _ADDRESS_:_PORT_ on which to serve Prometheus metrics.

*announce*
	Keeps a route for each VIP that this balancer can serve, for a routing daemon to export.

	*table* (required)
		The number of the kernel routing table that holds them. The host must not route by it.

*etcd*
	Shares tenants, services and the changes made by command with a fleet. See *shardlb push*.
	These settings change only with a restart.

	*endpoints* (required)
		A list, tried in turn. Each is a *url* such as https://10.0.0.5:2379.

	*prefix* (/shardlb)
		Of all keys. Each fleet needs its own.

	*name* (the host name)
		Of this node, in *shardlb fleet*.

	*ca_file* (the system's authorities), *cert_file*, *key_file*
		Absolute paths of PEM files. The last two are a client certificate and its key.

*tenants*
	A list; see *TENANTS*.

*services* (required, unless they are in etcd)
	A list; see *SERVICES*.

# TENANTS

A packet belongs to the tenant that lists its tag, or else the longest prefix of its source. All
other packets are of anonymous tenants, one for each tag or source prefix.

*name* (required)
	It may not read as an address or a tag.

*prefixes*
	IPv4 and IPv6 source prefixes.

*tags*
	Such as vlan:17, vni:5001, tcp-option:0x0102 or udp-payload:0x6162.

*class*
	Selects one of each service's *classes*.

# SERVICES

*name* (required)
	Not an input of placement: services with equal backends give a tenant one shard.

*listen* (required)
	A list such as [tcp://192.0.2.1:443, "udp://[2001:db8::1]:53"].

*backends* (required)
	A list; see *BACKENDS*.

*forward* (l2)
	*l2* rewrites MAC addresses, and *ipip* and *gue* use a tunnel; with these the backend holds the
	VIP and answers directly. *nat* rewrites the destination, and *snat* the source too.
	*shardlb backend setup* prints what a backend needs.

*gue_port* (6080)
	The UDP port at which backends unwrap GUE.

*source* (the route's own source)
	Of tunnels and *snat*: an address or a prefix for each family.

*balance* (flow-hash)
	The choice inside a shard: *flow-hash*, *source-hash*, *primary* or *least-loaded*.

*retry_syn* (false)
	Sends a repeated SYN to another member of the shard.

*slow_start* (none)
	The time over which a backend that comes up gets its full share of new flows.

*idle*
	How long a silent flow is tracked: *tcp* (15m) and *udp* (30s).

*shard*, *identify*, *budget*, *check*, *agent*
	See below.

*classes*
	By name. Each may override the service's *shard* and *budget*, and pin its tenants to a *cell*.

*cells*
	By name; every cell but *default* must be declared. No tenant's reach crosses a cell.

	*weight* (1)
		Its share of the tenants.

	*dedicated* (false)
		Gets only the tenants that a class pins to it.

*salts*
	A number for each named tenant, alone or under *salt*, that deals it another shard.

*limits*
	Exceptions by tenant name, prefix or tag. Each has a *budget* of its own, or *block*: true to
	drop all that it sends, and may end at the time *until*, such as 2031-01-01T00:00:00Z.

## shard

Without it, every tenant gets its whole cell.

*size*, *percent*
	Backends in a shard. A percentage of the cell is rounded up, and gives at least 2.

*min_backends* (8 with percent)
	A cell with fewer primaries is not sharded.

*mode* (fallback)
	With no usable member, *fallback* goes on to the spill and then the backups. *strict* drops.

*spill* (the shard size)
	How many further backends. *all* is the rest of the cell, and gives up containment.

*max_overlap*
	The most backends that two named tenants may share.

## identify

*ipv4_prefix* (24), *ipv6_prefix* (48)
	The bits of the source that make an anonymous tenant.

*slots* (65536)
	Rows that anonymous tenants are hashed to. Those in one row share a shard and a budget.

*tag*
	Reads a tag in each packet.

	*from* (required)
		*vlan*, *vni*, *tcp-option* or *udp-payload*.

	*trusted* (required)
		The source prefixes whose tags count. Any other sender could tour the backends.

	*kind*
		Of the TCP option.

	*offset* (0), *length*
		Of the bytes in the UDP payload, 16 at most.

## budget

For each tenant, on each balancer. A rate may be *unlimited*.

*connections_per_second*, *packets_per_second*, *bits_per_second*
	The excess is dropped.

*burst* (1s)
	How long unused budget is saved up.

*observe* (false)
	Counts the excess, and forwards it.

## check

*type* (tcp; none for a service with UDP only)
	*tcp*, *http*, *https*, *udp* or *none*.

*via* (vip)
	*vip* goes along the forwarding path, and *address* straight to the backend.

*port* (the service's lowest)
	The port to ask.

*interval* (1s), *timeout* (1s)
	From one try to the next, and for a whole try.

*rise* (2), *fall* (3)
	Passes or failures in a row that change the health.

*send*, *expect*
	What to send over TCP or UDP, and what the answer or the HTTP body must contain. Text, or hex
	digits after *hex:*.

*path* (/), *host* (the checked address), *status* (200-399)
	Of HTTP. Statuses are a list such as [204, 3xx, 401-403].

*sni* (host), *verify* (true), *ca_file* (the system's authorities)
	Of HTTPS.

## agent

Lets a backend report its load and state, in the protocol of HAProxy's agent check.

*port* (required), *interval* (1s), *send*
	Where and how often to ask, and what to write first.

# BACKENDS

A bare address, or a mapping.

*address* (required)
	IPv4 or IPv6.

*port* (that of the listen address)
	Under *nat* and *snat* only.

*name* (the address, with any port)
	What commands and metrics call it.

*seat* (the name)
	Its identity in the ranking. A replacement with the same seat moves nobody.

*weight* (1)
	Its share of tenants, from 1 to 10000.

*forward* (the service's)
	How packets get to this one.

*zone*
	Shards spread over zones. Within a cell, every backend has one or none has.

*cell* (default)
	One of the service's *cells*.

*backup* (false)
	Used only when shard and spill have no usable member.

*drain* (false)
	Gets no new flows.

*vacant* (false)
	A seat without a backend, as in {seat: w3, vacant: true}.

*max_connections_per_second*
	Above this it is skipped, while another member has room.

# SEE ALSO

*shardlb*(8), *shardlbd*(8), and the manual in _share/doc/shardlb_ under the prefix of the
installation, whose _configuration.md_ has the limits.
