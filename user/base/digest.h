/* 64-bit digests, which stand in for the inputs of a table or the identity of a backend. */
#pragma once
#include <sodium.h>

#include "base/base.h"

struct digest {
	crypto_generichash_state state;
};

static inline void digest_bytes(struct digest *digest, const void *bytes, size_t size)
{
	crypto_generichash_update(&digest->state, bytes, size);
}

static inline void digest_number(struct digest *digest, uint64_t number)
{
	digest_bytes(digest, &number, sizeof(number));
}

/* NULL counts as the empty text, which no name is. */
static inline void digest_text(struct digest *digest, const char *text)
{
	digest_bytes(digest, text ?: "", strlen(text ?: "") + 1);
}

static inline void digest_begin(struct digest *digest, const char *purpose)
{
	crypto_generichash_init(&digest->state, NULL, 0, crypto_generichash_BYTES_MIN);
	digest_text(digest, purpose);
}

static inline uint64_t digest_end(struct digest *digest)
{
	uint64_t out[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];

	crypto_generichash_final(&digest->state, (unsigned char *)out, sizeof(out));
	return out[0];
}
