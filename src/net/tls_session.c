#include "net/tls_session.h"

#include "net/subject.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#define HOST_FLAGS X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS

const char *openssl_failure(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return reason ? reason : "OpenSSL gives no cause";
}

static int read_input(BIO *bio, char *bytes, size_t room, size_t *count)
{
    struct tls_session *session = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *count = MIN(room, session->input.len);
    if (*count == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(bytes, session->input.data, *count);
    session->input = slice_from(session->input, *count);
    return 1;
}

static int write_output(BIO *bio, const char *bytes, size_t length, size_t *count)
{
    struct tls_session *session = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    buf_put(session->output, bytes, length);
    *count = length;
    return !session->output->failed;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* OpenSSL's own memory BIOs would copy each byte once more, and keep their buffers while a stream is idle. */
static BIO_METHOD *bio_method;

static void make_bio_method(void)
{
    bio_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "paddock");
    if (bio_method) {
        BIO_meth_set_read_ex(bio_method, read_input);
        BIO_meth_set_write_ex(bio_method, write_output);
        BIO_meth_set_ctrl(bio_method, control);
    }
}

static bool attach_bio(struct tls_session *session)
{
    static CRYPTO_ONCE once = CRYPTO_ONCE_STATIC_INIT;
    BIO *bio = CRYPTO_THREAD_run_once(&once, make_bio_method) && bio_method ? BIO_new(bio_method) : NULL;
    if (bio == NULL) {
        return false;
    }
    BIO_set_data(bio, session);
    BIO_set_init(bio, 1);
    SSL_set_bio(session->ssl, bio, bio);
    return true;
}

static bool is_address(const char *host)
{
    struct in6_addr address;
    return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}

/* "example.org." is the same host as "example.org", which is how certificates spell it. */
static size_t name_length(const char *host)
{
    size_t length = strlen(host);
    return length > 1 && host[length - 1] == '.' ? length - 1 : length;
}

static bool expect_host(SSL *ssl, const char *host, bool verify)
{
    X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
    if (is_address(host)) {
        return !verify || X509_VERIFY_PARAM_set1_ip_asc(checks, host);
    }
    /* Only the length of a name that could never resolve makes this fail. */
    char name[TLSEXT_MAXLEN_host_name + 1] = "";
    memcpy(name, host, MIN(name_length(host), sizeof name - 1));
    (void)SSL_set_tlsext_host_name(ssl, name);
    X509_VERIFY_PARAM_set_hostflags(checks, HOST_FLAGS);
    return !verify || X509_VERIFY_PARAM_set1_host(checks, host, name_length(host));
}

struct tls_session *tls_session_new(const struct net_tls *tls, const char *host, struct buf *output)
{
    struct tls_session *session = malloc(sizeof *session);
    if (session == NULL) {
        return NULL;
    }
    *session = (struct tls_session){.ssl = SSL_new(tls->context), .output = output, .held.fallible = true};
    if (!session->ssl || !attach_bio(session) ||
        (host && !expect_host(session->ssl, host, tls->verify_host))) {
        ERR_clear_error();
        tls_session_free(session);
        return NULL;
    }
    SSL_set_verify(session->ssl, host ? SSL_VERIFY_PEER : tls->accept_verify_mode, NULL);
    if (host) {
        SSL_set_connect_state(session->ssl);
    } else {
        SSL_set_accept_state(session->ssl);
    }
    return session;
}

bool tls_session_expect_address(struct tls_session *session, const char *address)
{
    return expect_host(session->ssl, address, true);
}

void tls_session_free(struct tls_session *session)
{
    if (session) {
        SSL_free(session->ssl);
        buf_free(&session->held);
        free(session->subject);
        free(session);
    }
}

static enum tls_session_status failed(const struct tls_session *session, struct error *err)
{
    const char *cause = openssl_failure();
    long verdict = SSL_get_verify_result(session->ssl);
    if (verdict == X509_V_OK) {
        error_invalid(err, "TLS: %s", cause);
    } else {
        error_invalid(err, "TLS: the other side's certificate is refused: %s",
                      X509_verify_cert_error_string(verdict));
    }
    return TLS_FAILED;
}

STACK_OF(X509) * tls_session_chain(const struct tls_session *session)
{
    return SSL_get0_peer_certificate(session->ssl) ? SSL_get0_verified_chain(session->ssl) : NULL;
}

STACK_OF(X509) *
    tls_session_chain_by(const struct tls_session *session, const struct net_tls *tls, struct error *err)
{
    X509 *certificate = SSL_get0_peer_certificate(session->ssl);
    if (certificate == NULL || tls->accept_verify_mode == SSL_VERIFY_NONE) {
        (void)error_invalid(err, "no certificate is %s", certificate ? "asked for there" : "shown");
        return NULL;
    }
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    bool good = check &&
                X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(tls->context), certificate,
                                    SSL_get_peer_cert_chain(session->ssl)) &&
                X509_STORE_CTX_set_default(check, "ssl_client") &&
                X509_VERIFY_PARAM_set1(X509_STORE_CTX_get0_param(check), SSL_CTX_get0_param(tls->context)) &&
                X509_verify_cert(check) == 1;
    STACK_OF(X509) *chain = good ? X509_STORE_CTX_get1_chain(check) : NULL;
    if (chain == NULL) {
        int fault = check && !good ? X509_STORE_CTX_get_error(check) : X509_V_ERR_OUT_OF_MEM;
        (void)error_invalid(err, "%s", X509_verify_cert_error_string(fault));
    }
    X509_STORE_CTX_free(check);
    ERR_clear_error();
    return chain;
}

bool tls_session_open(struct tls_session *session)
{
    const X509 *certificate = SSL_get0_peer_certificate(session->ssl);
    if (certificate) {
        session->subject = subject_as_java_prints(X509_get_subject_name(certificate));
    }
    session->ready = true;
    bool written = session->held.len == 0 || tls_session_encrypt(session, buf_slice(&session->held));
    buf_free(&session->held);
    return written && (session->subject || !certificate);
}

enum tls_session_status tls_session_handshake(struct tls_session *session, struct slice *input,
                                              struct error *err)
{
    ERR_clear_error();
    session->input = *input;
    int result = SSL_do_handshake(session->ssl);
    *input = session->input;
    session->input = SLICE_NULL;
    if (result != 1) {
        return SSL_get_error(session->ssl, result) == SSL_ERROR_WANT_READ ? TLS_MORE : failed(session, err);
    }
    return TLS_DONE;
}

enum tls_session_status tls_session_decrypt(struct tls_session *session, struct slice input,
                                            struct buf *plain, struct error *err)
{
    ERR_clear_error();
    session->input = input;
    size_t count = 0;
    /* With room to spare each call takes a whole record, so none is left behind in OpenSSL. */
    while (session->input.len > 0) {
        if (!SSL_read_ex(session->ssl, plain->data + plain->len, plain->cap - plain->len, &count)) {
            session->input = SLICE_NULL;
            int cause = SSL_get_error(session->ssl, 0);
            if (cause != SSL_ERROR_WANT_READ) {
                return cause == SSL_ERROR_ZERO_RETURN ? TLS_DONE : failed(session, err);
            }
        } else {
            plain->len += count;
        }
    }
    return TLS_MORE;
}

bool tls_session_encrypt(struct tls_session *session, struct slice bytes)
{
    if (!session->ready) {
        buf_put_slice(&session->held, bytes);
        return !session->held.failed;
    }
    size_t count = 0;
    if (!SSL_write_ex(session->ssl, bytes.data, bytes.len, &count)) {
        ERR_clear_error();
        return false;
    }
    return true;
}

void tls_session_shut_down(struct tls_session *session)
{
    (void)SSL_shutdown(session->ssl);
    ERR_clear_error();
}

bool tls_session_certifies(const struct tls_session *session, const char *host)
{
    X509 *certificate = session->subject ? SSL_get0_peer_certificate(session->ssl) : NULL;
    return certificate && certificate_names_host(certificate, host);
}

bool certificate_names_host(X509 *certificate, const char *host)
{
    if (is_address(host)) {
        return X509_check_ip_asc(certificate, host, 0) == 1;
    }
    /* To OpenSSL a leading dot means any host in that domain. */
    return host[0] != '.' && X509_check_host(certificate, host, name_length(host), HOST_FLAGS, NULL) == 1;
}
