#include "model/payload.h"

#include <ctype.h>
#include <sodium.h>

#define HEX_PREFIX "hex:"

static size_t count_digits(const char *text)
{
	size_t count = 0;

	for (; *text; text++)
		count += !!isxdigit((unsigned char)*text);
	return count;
}

const char *payload_parse(const char *text, struct payload *payload)
{
	payload->size = 0;
	if (!text)
		return NULL;

	const char *hex = strncmp(text, HEX_PREFIX, strlen(HEX_PREFIX)) != 0
				  ? NULL
				  : text + strlen(HEX_PREFIX);
	size_t size = hex ? count_digits(hex) / 2 : strlen(text);

	if (size > MAX_PAYLOAD)
		return "is longer than the limit of 1200 bytes";
	if (!hex)
		memcpy(payload->bytes, text, size);
	else if (sodium_hex2bin((unsigned char *)payload->bytes, size, hex, strlen(hex), " \n",
				NULL, NULL))
		return "needs pairs of hex digits after \"" HEX_PREFIX "\"";
	payload->size = size;
	return size ? NULL : "is empty";
}
