/*
 * What the daemon tells the data path. Tables of fixed size form a root, of which there are two:
 * the daemon fills the idle one and flips `live`. Tables whose size follows the configuration are
 * extents of pages in segments, which are arrays in the `segments` map.
 */
#pragma once
#include <linux/types.h>
#include <stddef.h>

#include "bindings.h"
#include "bounds.h"
#include "counters.h"
#include "fragments.h"
#include "hash.h"
#include "layout.h"
#include "terms.h"
#include "traces.h"

#define CACHE_ALIGNED __attribute__((aligned(64)))

/* Ids outlive a change, and 0 means none. Twice the limit lets one change replace them all. */
enum {
	SERVICE_IDS = 2 * MAX_SERVICES,
	BACKEND_IDS = 2 * MAX_BACKENDS,
	TENANT_IDS = 2 * MAX_TENANTS
};

enum { LISTENER_ENTRIES = 8 * MAX_LISTENERS, LISTENER_PROBES = 24 };
enum { MAX_EXTENTS = 12288, SEGMENT_IDS = 2 * MAX_EXTENTS, MAX_MACS = 32, MAX_BUDGETS = 32768 };

/* A prefix or tag of a named tenant, or a marker that leads the search to longer prefixes. */
struct claim_entry {
	struct label label;
	__u32 tenant; /* of the longest prefix that covers the label; 0 if there is none */
	__u32 unused[2];
};

enum { PAGE_BYTES = 4096, PAGE_CELLS = 2048, PAGE_CLAIMS = 128, PAGE_TOTALS = 128 };

union page {
	struct flow_page flows;
	struct binding bindings[PAGE_BINDINGS];
	__u64 lines[PAGE_LINES][SLOT_WAYS];
	__u16 cells[PAGE_CELLS];
	struct claim_entry claims[PAGE_CLAIMS];
	struct totals totals[PAGE_TOTALS];
	struct meter meters[PAGE_TOTALS];
	__u64 seeds[PAGE_CELLS / SEED_CELLS];
};

struct extent {
	__u32 segment, first, pages;
};

/* Rows of 1 << shift cells: the shape's number, then the listed members in rank order. */
struct rows {
	struct extent extent;
	__u32 shift;
};

/* What is known of a VIP, whatever the port. */
enum { VIP_TCP = 1 << 0, VIP_UDP = 1 << 1, VIP_HELD = 1 << 2 /* by the host too */ };

/* Holds all that an established flow needs of its service. Each VIP has an entry as well. */
struct listener_entry {
	struct label label;
	__u16 service;
	union {
		__u8 epoch; /* changes when packets may have another tenant than before */
		__u8 vip;
	};
	__u8 tag_from; /* a label kind, or 0 */
	__u32 idle;    /* ticks */
	__u16 brief;   /* ticks for which an unconfirmed or closing flow is kept */
	__u8 metered;  /* some tenant of the service has a budget */
	__u8 plain;    /* only the lots choose, and a flow can do without its entry */
};

struct service_entry {
	struct rows anonymous, named;
	struct extent totals, meters, replies;
	struct extent budgets; /* a cell for each tenant id: the index of its budget */
	__u16 budget;	       /* of anonymous tenants */
	__u8 balance, retry_syn;
	__u8 watches;	       /* a choice may rest on its backends' pressure */
	__u8 limits_anonymous; /* some anonymous tenant has a claim, to hold it to a limit */
	__u32 slots;
	__u16 first_member, first_shape, first_trusted, trusted;
	__u16 tag_offset;
	__u8 tag_length, tag_option;
	__u8 prefix_lengths[2]; /* IPv4, IPv6 */
	/* Digests, for daemons. The lineage outlasts a new name, and so do the backends' ids. */
	__u64 name, lineage;
} CACHE_ALIGNED;

struct member_entry {
	__u32 seat_low, seat_high;
	__u16 backend; /* 0: a vacant seat */
	__u16 weight;
	__u32 unused;
};

/* The primaries or the backups of a cell: a run of the service's members. */
struct group_entry {
	struct extent ranks; /* no pages: not cached */
	__u16 first, count;
	__u32 uniform; /* all weigh the same */
};

/* A tier that takes all that is left of its group is not listed in the row. */
enum { TIER_WHOLE = 0xffff };

/* What the tenants of one class get in one cell. */
struct shape_entry {
	__u16 sizes[TIERS];
	__u16 unused;
	struct group_entry primaries, backups;
};

/* Entry 0 is no budget at all. Times are in the meters' unit. */
struct budget_entry {
	__u64 costs[RESOURCES]; /* of one connection, packet or byte; 0: free */
	__u64 burst;
	__u32 leases[RESOURCES]; /* the most that a CPU may take ahead */
	__u32 until;		 /* in ticks; 0: for good */
	__u16 afterwards;
	__u8 observe, block;
	__u32 unused;
};

struct trusted_entry {
	__u32 words[4];
	__u8 ipv6, length;
};

/* The lengths of the named prefixes of one family, in rising order. */
struct lengths {
	__u32 count;
	__u8 values[256];
};

/* Lets the next change, or the next daemon, find the extents that it can keep. */
struct catalog_entry {
	__u64 digest;
	struct extent extent;
	__u32 counters; /* if it moves, its values move with it */
};

struct root {
	struct listener_entry listeners[LISTENER_ENTRIES];
	struct service_entry services[SERVICE_IDS];
	struct member_entry members[MAX_BACKENDS];
	struct shape_entry shapes[MAX_SHAPES];
	struct trusted_entry trusted[MAX_TRUSTED];
	struct budget_entry budgets[MAX_BUDGETS];
	struct store stores[MAX_STORES];
	struct label_key slot_key;
	struct flow_key choice_key;
	struct extent claims;
	struct lengths lengths[2];
	__u64 generation;
	__u64 identify_digest; /* of all that names tenants; a new one changes the epoch */
	__u32 epoch;
	__u32 extents;
	struct catalog_entry catalog[MAX_EXTENTS];
} CACHE_ALIGNED;

/* The bits of a backend's state. One write changes them all. */
enum {
	BACKEND_KEEPS_TCP = 1 << 0,
	BACKEND_KEEPS_UDP = 1 << 1,
	BACKEND_USABLE = 1 << 2,
	BACKEND_LAST_RESORT = 1 << 3,
	BACKEND_WATCHED = 1 << 4, /* its pressure is kept */
	BACKEND_STEERED = 1 << 5, /* it is watched, or its share is not the normal one */
	/* These carry what the daemon knows to the next daemon. */
	BACKEND_CHECK_UP = 1 << 6,
	BACKEND_CHECK_DOWN = 1 << 7,
	BACKEND_AGENT_DOWN = 1 << 8,
	BACKEND_AGENT_DRAIN = 1 << 9,
};

/* The state's top half is the backend's share of new flows. At 0 it is full. */
enum { SHARE_SHIFT = 16, SHARE_NORMAL = 1000 };

struct pressure {
	__u64 due;	/* when its connections so far fit under its ceiling, in nanoseconds */
	__u32 interval; /* between connections at the ceiling; 0: no ceiling */
	__s32 active;
	__u32 max_active; /* 0: no maximum */
	__u32 percent;	  /* as its agent last said, for the next daemon */
	__u32 unused[2];
};

/* Where a backend's check goes, and the address that the last one came from. */
struct probe_entry {
	struct label vip;
	__u32 local[4];
};

/* A tag to send with: an id, VLAN_TAGGED and perhaps VLAN_SERVICE, for 802.1ad. */
enum { MAX_VLANS = 2, VLAN_ID = 0xfff, VLAN_SERVICE = 1 << 14, VLAN_TAGGED = 1 << 15 };

struct hop_entry {
	__u32 macs[3];		/* destination, then source */
	__u32 ifindex;		/* 0: none */
	__u16 vlans[MAX_VLANS]; /* the innermost first */
};

struct backend_entry {
	struct hop_entry hop;
	__u32 state;
	__u32 address[4];
	union {
		__u32 source[4]; /* of tunnels */
		__u32 source_id; /* of snat */
	};
	__u16 source_spread; /* the bits of the source's last two bytes that vary by flow */
	__u16 port;	     /* of GUE or NAT, in network order; 0: the VIP's */
	__u16 room;	     /* the longest packet that gets through; 0 without a next hop */
	__u8 forward, ipv6;
} CACHE_ALIGNED;

/* An interface that has the program, as NAT's replies need it. */
struct link_entry {
	__u32 ifindex;
	__u16 mac[3];
	__u16 mtus[2]; /* without and with a VLAN tag */
};

/* Tenants share these by hash, so that none can use up the others' ICMP answers. */
enum { ANSWER_METERS = 1024 };

/* Who holds each id, as a digest of its identity. Only daemons read it. */
struct rosters {
	__u64 services[SERVICE_IDS], backends[BACKEND_IDS], tenants[TENANT_IDS];
	/* The kernel's id of each segment. Linux 6.1 takes a grace period to look one up. */
	__u32 segments[SEGMENT_IDS];
};

/* The program's one global variable, so that no part of it needs a map lookup. */
struct state {
	struct layout layout;
	__u32 tracing; /* until this tick; 0: off */
	/* Random and local, so a new placement key leaves flows where they are. */
	struct flow_key flow_key;
	struct label_key tag_key;
	__u64 macs[MAX_MACS]; /* that this host answers to; 0 ends the list */
	__u32 masks[256][4];  /* by prefix length */
	__u64 answers_due[ANSWER_METERS], all_answers_due; /* in nanoseconds */
	struct link_entry links[MAX_INTERFACES];
	struct port_range port_range;
	__u32 last_source;
	__u32 announced; /* the routing table that has the daemon's routes; 0: none */
	struct tracer tracers[TRACERS];
	/* From here on, each table is a whole number of cache lines. */
	struct backend_entry backends[BACKEND_IDS];
	struct totals backend_totals[BACKEND_IDS], backend_replies[BACKEND_IDS];
	struct pressure pressures[BACKEND_IDS];
	struct probe_entry probes[BACKEND_IDS];
	__u16 probe_ports[2]
			 [65536]; /* TCP, UDP: the backend checked from a port, in network order */
	struct backend_ports backend_ports[BACKEND_IDS];
	__u32 refusals[REFUSAL_NOTES]; /* who has found no port in this tick, by hash */
	struct source_entry sources[SOURCE_IDS];
	struct witness witnesses[TENANT_TALLIES];
	struct fragment fragments[FRAGMENT_BUCKETS][FRAGMENT_WAYS];
	struct root roots[2];
};

_Static_assert(offsetof(struct state, fragments) % 64 == 0, "fragments start a cache line");
_Static_assert(sizeof(union page) == PAGE_BYTES, "a page is a page");
_Static_assert(sizeof(struct listener_entry) == 32, "no listener straddles a cache line");
_Static_assert(sizeof(struct backend_entry) == 64, "a backend is one cache line");

/* An anonymous tenant is one service's, so its claim is too. */
INLINE __u32 limited_kind(__u32 kind, __u32 service)
{
	return kind | service << 16;
}

/* No packet is looked up with the reserved protocol 255. */
INLINE struct label vip_label(const struct label *endpoint)
{
	struct label label = *endpoint;

	label.kind = endpoint_kind((__u8)label.kind == LABEL_IPV6, 255, 0);
	return label;
}

INLINE __u32 listener_index(__u64 sum)
{
	return ((sum ^ sum >> 32) * 0xd6e8feb86659fd93 >> 40) % LISTENER_ENTRIES;
}
