/* What the decapsulator and its loader share. */
#pragma once
#include "hash.h"

enum { MAX_SENDERS = 4096 };

/* The bits of a key that come before the address, and always match in full. */
enum { SENDER_FIXED_BITS = 32 };

/* A key in the trie of those who may send. */
struct sender {
	__u32 bits;
	__u16 ipv6;
	__u16 gue_port; /* 0: IP-in-IP */
	__u32 words[4];
};
