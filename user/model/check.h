/* The types of health check. */
#pragma once
#include <netinet/in.h>

#include "base/base.h"

/* The keys that only some types take. */
enum check_keys {
	KEYS_SEND = 1 << 0,
	KEYS_EXPECT = 1 << 1,
	KEYS_HTTP = 1 << 2, /* path, host and status */
	KEYS_TLS = 1 << 3,  /* sni, verify and ca_file */
};

/*
 * X(ID, name, title, protocol, keys). A new type takes a row here, and a file in user/check that
 * defines `const struct check_driver name_driver`.
 */
#define CHECK_TYPES(X)                                                            \
	X(TCP, tcp, "TCP", IPPROTO_TCP, KEYS_SEND | KEYS_EXPECT)                  \
	X(HTTP, http, "HTTP", IPPROTO_TCP, KEYS_HTTP | KEYS_EXPECT)               \
	X(HTTPS, https, "HTTPS", IPPROTO_TCP, KEYS_HTTP | KEYS_EXPECT | KEYS_TLS) \
	X(UDP, udp, "UDP", IPPROTO_UDP, KEYS_SEND | KEYS_EXPECT)

#define CHECK_ID(id, ...) CHECK_##id,
enum check_type { CHECK_TYPES(CHECK_ID) CHECK_NONE };

struct check_traits {
	const char *title; /* as a reason spells the type */
	uint8_t protocol;
	uint32_t keys;
};

/* Both are indexed by type. The names end with a NULL. */
extern const struct check_traits check_traits[];
extern const char *const check_names[];

/* A type that is not set yet counts as TCP. */
static inline uint8_t check_protocol(uint32_t type)
{
	return check_traits[MIN(type, CHECK_NONE)].protocol;
}

static inline bool check_takes(uint32_t type, enum check_keys keys)
{
	return check_traits[MIN(type, CHECK_NONE)].keys & keys;
}
