/* Whom HTTPS checks trust, and their sessions. */
#pragma once
#include <openssl/types.h>

#include "model/model.h"

/* Loads what the model's checks trust, and forgets the rest. */
int tls_prepare(const struct model *model, struct report *report);

/* A new reference to what tls_prepare() made for this check, or NULL. */
SSL_CTX *tls_hold(const struct check *check);

/* A client that names and expects `host`, which is in the form of a Host header. */
SSL *tls_session(SSL_CTX *context, const char *host);

/* False if no socket could be attached. The session fails once it has read `limit` bytes. */
bool tls_attach(SSL *session, int fd, size_t limit);

/* Why the last call on the session failed. */
void tls_explain(SSL *session, char *text, size_t size);
