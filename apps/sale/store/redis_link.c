#include "store/redis_link.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>

struct redis_link {
    redisContext *context;
    SSL *tls; /* NULL on a plain connection */
};

static const char *socket_cause(void)
{
    return errno == EAGAIN ? "no answer in time" : errno ? strerror(errno) : "the server hung up";
}

static bool fail_tls(const char *what, struct problem *problem)
{
    unsigned long code = ERR_get_error();
    const char *reason =
        ERR_GET_LIB(code) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    problem_set(problem, "%s: %s", what, reason ? reason : socket_cause());
    ERR_clear_error();
    return false;
}

static bool load_certificates(SSL_CTX *context, const struct store_address *address, struct problem *problem)
{
    const char *key = address->tls_key ? address->tls_key : address->tls_cert;
    SSL_CTX_set_default_passwd_cb_userdata(context, ""); /* Or OpenSSL would ask on the terminal. */
    if (!(address->tls_ca ? SSL_CTX_load_verify_locations(context, address->tls_ca, NULL)
                          : SSL_CTX_set_default_verify_paths(context))) {
        return fail_tls("tls-ca", problem);
    }
    if (address->tls_cert && !SSL_CTX_use_certificate_chain_file(context, address->tls_cert)) {
        return fail_tls("tls-cert", problem);
    }
    return !key || SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) ||
           fail_tls("tls-key", problem);
}

static bool start_tls(struct redis_link *link, const struct store_address *address, struct problem *problem)
{
    SSL_CTX *context = must(SSL_CTX_new(TLS_client_method()));
    link->tls = load_certificates(context, address, problem) ? must(SSL_new(context)) : NULL;
    SSL_CTX_free(context);
    if (!link->tls) {
        return false;
    }
    SSL_set_verify(link->tls, SSL_VERIFY_PEER, NULL);
    bool named =
        X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(link->tls), address->host) ||
        (SSL_set1_host(link->tls, address->host) && SSL_set_tlsext_host_name(link->tls, address->host));
    ERR_clear_error();
    errno = 0;
    return (named && SSL_set_fd(link->tls, link->context->fd) && SSL_connect(link->tls) == 1) ||
           fail_tls("TLS", problem);
}

struct redis_link *redis_link_open(const struct store_address *address, struct problem *problem)
{
    struct timeval timeout = {address->timeout_ms / 1000, address->timeout_ms % 1000 * 1000};
    struct redis_link *link = must(calloc(1, sizeof *link));
    link->context = must(redisConnectWithTimeout(address->host, address->port, timeout));
    bool connected = (!link->context->err && redisSetTimeout(link->context, timeout) == REDIS_OK) ||
                     problem_set(problem, "%s", link->context->errstr);
    if (!connected || (address->tls_mode == TLS_REQUIRED && !start_tls(link, address, problem))) {
        redis_link_close(link);
        return NULL;
    }
    return link;
}

void redis_link_close(struct redis_link *link)
{
    SSL_free(link->tls);
    redisFree(link->context);
    free(link);
}

static redisReply *ask_under_tls(struct redis_link *link, const char **words, size_t count,
                                 struct problem *problem)
{
    char *request = NULL;
    int length = (int)redisFormatCommandArgv(&request, (int)count, words, NULL);
    errno = 0;
    bool working = SSL_write(link->tls, must(request), length) > 0;
    redisFreeCommand(request);
    redisReader *reader = link->context->reader;
    void *reply = NULL;
    while (working && !reply) {
        char bytes[16 * 1024];
        length = SSL_read(link->tls, bytes, sizeof bytes);
        working = length > 0 && redisReaderFeed(reader, bytes, (size_t)length) == REDIS_OK &&
                  redisReaderGetReply(reader, &reply) == REDIS_OK;
    }
    if (reader->err) {
        problem_set(problem, "%s", reader->errstr);
    } else if (!reply) {
        fail_tls("TLS", problem);
    }
    return reply;
}

redisReply *redis_link_ask(struct redis_link *link, const char **words, size_t count, struct problem *problem)
{
    if (link->tls) {
        return ask_under_tls(link, words, count, problem);
    }
    redisReply *reply = redisCommandArgv(link->context, (int)count, words, NULL);
    if (!reply) {
        problem_set(problem, "%s",
                    link->context->err == REDIS_ERR_IO ? socket_cause() : link->context->errstr);
    }
    return reply;
}
