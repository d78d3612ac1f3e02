#include "net/download.h"

#include "net/secret_file.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/http.h>
#include <openssl/ssl.h>
#include <time.h>

#define REPLY_BYTES_MAX (64 * MIB)
#define NO_PROXY ""

enum { TIMEOUT_S = 5, NAP_MS = 50 };

static BIO *add_tls(BIO *socket, void *arg, int connecting, int wants_tls)
{
    (void)arg;
    if (!connecting || !wants_tls) {
        return socket;
    }
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    BIO *tls = context ? BIO_new_ssl(context, 1) : NULL;
    SSL_CTX_free(context);
    if (tls == NULL) {
        return NULL;
    }
    SSL *ssl = NULL;
    (void)BIO_get_ssl(tls, &ssl);
    (void)SSL_set_tlsext_host_name(ssl, BIO_get_conn_hostname(socket));
    return BIO_push(tls, socket);
}

static int refuse(struct error *err)
{
    const char *detail = NULL;
    unsigned long cause = ERR_peek_error_data(&detail, NULL);
    if (ERR_SYSTEM_ERROR(cause)) {
        return error_set(err, ERR_GET_REASON(cause), "download");
    }
    const char *reason = ERR_reason_error_string(cause);
    return error_invalid(err, "download: %s %.100s", reason ? reason : "no answer", cause ? detail : "");
}

/* Takes `body`, which is NULL if the request failed. The reply is HTTP/1.0, so it ends with the connection.
 */
static int read_body(BIO *body, time_t deadline, struct buf *reply, struct error *err)
{
    int code = body ? 0 : refuse(err);
    while (code == 0) {
        uint8_t piece[16 * KIB];
        int count = BIO_read(body, piece, sizeof piece);
        if (count <= 0 && !BIO_should_retry(body)) {
            break;
        }
        buf_put(reply, piece, (size_t)MAX(count, 0));
        if (reply->failed || reply->len > REPLY_BYTES_MAX) {
            code = error_invalid(err, "it is larger than the limit of %zu MiB", REPLY_BYTES_MAX / MIB);
        } else if (time(NULL) > deadline || (count <= 0 && BIO_wait(body, deadline, NAP_MS) <= 0)) {
            code = error_set(err, ETIMEDOUT, "download");
        }
    }
    BIO_free_all(body);
    return code;
}

int download_get(const char *url, struct buf *reply, struct error *err)
{
    if (strncasecmp(url, "file:/", strlen("file:/")) == 0) {
        return secret_file_append(url + strlen("file:"), reply, err);
    }
    if (strncasecmp(url, "http", strlen("http")) != 0) {
        return error_invalid(err, "only http:, https: and file: addresses are fetched");
    }
    ERR_clear_error();
    time_t deadline = time(NULL) + TIMEOUT_S;
    return read_body(
        OSSL_HTTP_get(url, NO_PROXY, NULL, NULL, NULL, add_tls, NULL, 0, NULL, NULL, 0, 0, TIMEOUT_S),
        deadline, reply, err);
}

int download_post(const char *url, const char *content_type, struct slice request, struct buf *reply,
                  struct error *err)
{
    ERR_clear_error();
    time_t deadline = time(NULL) + TIMEOUT_S;
    char *host = NULL;
    char *port = NULL;
    char *path = NULL;
    int wants_tls = 0;
    BIO *body = NULL;
    BIO *sent = BIO_new_mem_buf(request.data, (int)request.len);
    if (sent && OSSL_HTTP_parse_url(url, &wants_tls, NULL, &host, &port, NULL, &path, NULL, NULL)) {
        body = OSSL_HTTP_transfer(NULL, host, port, path, wants_tls, NO_PROXY, NULL, NULL, NULL, add_tls,
                                  NULL, 0, NULL, content_type, sent, NULL, 0, 0, TIMEOUT_S, 0);
    }
    BIO_free(sent);
    OPENSSL_free(host);
    OPENSSL_free(port);
    OPENSSL_free(path);
    return read_body(body, deadline, reply, err);
}
