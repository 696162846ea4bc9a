/* An address on which the daemon itself listens: ADDRESS:PORT, or :PORT for all addresses. */
#pragma once
#include "model/types.h"

/* As a TCP endpoint. Returns NULL, or why the text is wrong. */
const char *listen_parse(const char *text, struct label *label);

#define listen_text(label) (listen_format(label).text)
struct label_string listen_format(const struct label *label);
type_write write_listen;
