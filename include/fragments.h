/* What a datagram's first fragment leaves for the later ones, which carry no ports. */
#pragma once
#include <linux/types.h>

enum { FRAGMENT_BUCKETS = 16384, FRAGMENT_WAYS = 4 };

/* The clock's unit is 1,024 ns, so this is about two seconds. */
enum { FRAGMENT_CLOCK_SHIFT = 10, FRAGMENT_LIFETIME = 2000000 };

struct fragment {
	__u64 datagram; /* a hash of its addresses, protocol, identification and VLAN */
	__u64 flow;	/* its flow's hash */
	__u32 seen;
	__u32 tenant;
	__u16 source_port, destination_port;
	__u16 backend; /* 0: it was not forwarded */
	__u8 protocol;
};
