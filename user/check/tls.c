#include "check/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>

#include "base/log.h"
#include "model/host.h"

/* Loading certificates takes long, so checks share them and models inherit them. */
struct trust {
	struct trust *next;
	SSL_CTX *context;
	struct stat file; /* as it was when it was loaded */
	bool verify, wanted;
	char ca_file[]; /* empty: the system's */
};

static struct trust *trusts;

static struct trust *trust_find(const struct check *check)
{
	struct trust *trust = trusts;

	while (trust && (trust->verify != check->verify ||
			 strcmp(trust->ca_file, check->ca_file ?: "") != 0))
		trust = trust->next;
	return trust;
}

static const char *library_error(void)
{
	unsigned long error = ERR_peek_error();

	return ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error))
				       : ERR_reason_error_string(error);
}

static SSL_CTX *context_new(const struct check *check)
{
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());

	if (!context)
		return NULL;
	/* A check must not loop over whatever records a server cares to send. */
	SSL_CTX_clear_mode(context, SSL_MODE_AUTO_RETRY);
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
	if (!check->verify)
		return context;
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	/* Lets the file hold an intermediate, or the server's own certificate. */
	X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
	if (check->ca_file ? SSL_CTX_load_verify_file(context, check->ca_file)
			   : SSL_CTX_set_default_verify_paths(context))
		return context;
	SSL_CTX_free(context);
	return NULL;
}

static bool same_file(const struct stat *a, const struct stat *b)
{
	return a->st_ino == b->st_ino && a->st_size == b->st_size &&
	       a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

/* NULL, or why it keeps what it had. */
static const char *trust_refresh(struct trust *trust, const struct check *check)
{
	struct stat file = {0};

	if (stat(check->ca_file ?: X509_get_default_cert_file(), &file) && check->ca_file)
		return strerror(errno);
	if (check->ca_file && !S_ISREG(file.st_mode))
		return "not a regular file";
	if (trust->context && same_file(&file, &trust->file))
		return NULL;
	ERR_clear_error();

	SSL_CTX *context = context_new(check);

	if (!context)
		return library_error() ?: "out of memory";
	SSL_CTX_free(trust->context);
	trust->context = context;
	trust->file = file;
	return NULL;
}

static struct trust *trust_add(const struct check *check)
{
	size_t size = strlen(check->ca_file ?: "") + 1;
	struct trust *trust = calloc(1, sizeof(*trust) + size);

	if (!trust)
		return NULL;
	memcpy(trust->ca_file, check->ca_file ?: "", size);
	trust->verify = check->verify;
	trust->next = trusts;
	return trusts = trust;
}

static int trust_prepare(const struct service *service, struct report *report)
{
	const struct check *check = &service->check;
	struct trust *trust = trust_find(check) ?: trust_add(check);

	if (!trust)
		return out_of_memory(report);
	if (trust->wanted)
		return 0;

	const char *problem = trust_refresh(trust, check);
	const char *source = check->ca_file ?: "the system's store";

	if (problem && !trust->context)
		return refuse(report, "%s: ca_file: cannot load PEM certificates from %s: %s",
			      service->name, source, problem);
	/* A file that went bad while in use must not stand in the way of a drain. */
	if (problem)
		log_line("%s: ca_file: cannot load %s again, so its old certificates stay: %s",
			 service->name, source, problem);
	trust->wanted = true;
	return 0;
}

int tls_prepare(const struct model *model, struct report *report)
{
	int error = 0;

	for (struct trust *trust = trusts; trust; trust = trust->next)
		trust->wanted = false;
	for_each(service, model->services)
		if (service->check.type == CHECK_HTTPS)
			error = trust_prepare(service, report) ?: error;
	for (struct trust **link = &trusts; *link;) {
		struct trust *trust = *link;

		if (trust->wanted || (error && trust->context)) {
			link = &trust->next;
			continue;
		}
		*link = trust->next;
		SSL_CTX_free(trust->context);
		free(trust);
	}
	return error;
}

SSL_CTX *tls_hold(const struct check *check)
{
	struct trust *trust = trust_find(check);

	return trust && SSL_CTX_up_ref(trust->context) ? trust->context : NULL;
}

SSL *tls_session(SSL_CTX *context, const char *host)
{
	struct host server;
	SSL *session = context && host_parse(host, &server) ? SSL_new(context) : NULL;

	if (!session)
		return NULL;
	SSL_set_connect_state(session);
	SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	/* SNI cannot carry an address (RFC 6066). */
	if (server.is_address ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), server.name)
			      : SSL_set_tlsext_host_name(session, server.name) &&
					SSL_set1_host(session, server.name))
		return session;
	SSL_free(session);
	return NULL;
}

static bool is_over_limit(BIO *socket)
{
	return BIO_number_read(socket) > (uintptr_t)BIO_get_callback_arg(socket);
}

/* OpenSSL skips some handshake messages for as long as they come, without returning. */
static long limit_reads(BIO *socket, int operation, const char *data UNUSED, size_t size UNUSED,
			int number UNUSED, long wide UNUSED, int result, size_t *done UNUSED)
{
	return operation == BIO_CB_READ && is_over_limit(socket) ? -1 : result;
}

bool tls_attach(SSL *session, int fd, size_t limit)
{
	if (!SSL_set_fd(session, fd))
		return false;
	BIO_set_callback_arg(SSL_get_rbio(session), (char *)limit);
	BIO_set_callback_ex(SSL_get_rbio(session), limit_reads);
	return true;
}

void tls_explain(SSL *session, char *text, size_t size)
{
	int error = errno;
	long result = SSL_get_verify_mode(session) ? SSL_get_verify_result(session) : X509_V_OK;
	const char *name = SSL_get_servername(session, TLSEXT_NAMETYPE_host_name);

	if (result == X509_V_ERR_HOSTNAME_MISMATCH && name)
		snprintf(text, size, "the certificate is not for %s", name);
	else if (result == X509_V_ERR_IP_ADDRESS_MISMATCH)
		snprintf(text, size, "the certificate is not for this address; set host or sni");
	else if (result != X509_V_OK)
		snprintf(text, size, "the certificate is not trusted: %s",
			 X509_verify_cert_error_string(result));
	else if (is_over_limit(SSL_get_rbio(session)))
		snprintf(text, size, "TLS failed: the server sends too much");
	else
		snprintf(text, size, "TLS failed: %s",
			 library_error()
				 ?: error ? strerror(error)
					  : "the connection was closed");
}
