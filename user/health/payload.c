#include "health/payload.h"

#include <sodium.h>

#define HEX_PREFIX "hex:"
#define TOO_LONG "is longer than the limit of 1200 bytes"

const char *payload_parse(const char *text, struct payload *payload)
{
	payload->size = 0;
	if (!text)
		return NULL;

	size_t length = strlen(text), prefix = strlen(HEX_PREFIX);

	if (!strncmp(text, HEX_PREFIX, prefix)) {
		errno = 0;
		if (sodium_hex2bin((unsigned char *)payload->bytes, MAX_PAYLOAD, text + prefix,
				   length - prefix, " \n", &payload->size, NULL))
			return errno == ERANGE ? TOO_LONG
					       : "needs pairs of hex digits after \"" HEX_PREFIX
						 "\"";
	} else if (length > MAX_PAYLOAD) {
		return TOO_LONG;
	} else {
		payload->size = length;
		memcpy(payload->bytes, text, payload->size);
	}
	return payload->size ? NULL : "is empty";
}
