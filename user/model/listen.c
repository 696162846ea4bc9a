#include "model/listen.h"

#define SCHEME "tcp://"
#define EVERYWHERE "[::]"

const char *listen_parse(const char *text, struct label *label)
{
	bool bare = text[0] == ':' && !strchr(text + 1, ':');
	char endpoint[160];

	snprintf(endpoint, sizeof(endpoint), SCHEME "%s%s", bare ? EVERYWHERE : "", text);
	if (endpoint_parse(endpoint, label))
		return "must be an IP address and a port from 1 to 65535, such as 127.0.0.1:9464 or \"[::1]:9464\", or :9464 for all addresses";
	return NULL;
}

struct label_string listen_format(const struct label *label)
{
	struct label_string endpoint = endpoint_format(label), out;
	const char *text = endpoint.text + strlen(SCHEME);

	if (!strncmp(text, EVERYWHERE, strlen(EVERYWHERE)))
		text += strlen(EVERYWHERE);
	snprintf(out.text, sizeof(out.text), "%s", text);
	return out;
}

json_t *write_listen(const struct type *type UNUSED, const void *value)
{
	const struct label *label = value;

	return label->kind ? json_string(listen_text(label)) : json_null();
}
