#include "net/certificate_status.h"

#include "base/clock.h"
#include "net/download.h"

#include <errno.h>
#include <openssl/ocsp.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

enum {
    LIST_KEPT_MS = 30000,   /* as in Java */
    FAILURE_KEPT_MS = 5000, /* so that a silent host holds up one check, and not each in the queue */
    CLOCK_SKEW_S = 900,     /* as in Java */
    NAME_BYTES_MAX = 256,
};

/* With STATUS_UNKNOWN the error says why. */
enum status { STATUS_UNKNOWN, STATUS_GOOD, STATUS_REVOKED };

struct source {
    struct list_link link;
    uint64_t expires_ms;
    X509_CRL *list; /* NULL after a failure */
    struct error failure;
    char url[];
};

static void forget_until(struct status_cache *cache, uint64_t time_ms)
{
    LIST_EACH (link, &cache->sources) {
        struct source *source = CONTAINER_OF(link, struct source, link);
        if (source->expires_ms <= time_ms) {
            list_remove(&cache->sources, link);
            X509_CRL_free(source->list);
            free(source);
        }
    }
}

void status_cache_free(struct status_cache *cache)
{
    forget_until(cache, UINT64_MAX);
}

static const struct source *recall(struct status_cache *cache, const char *url)
{
    forget_until(cache, clock_ms(CLOCK_MONOTONIC));
    LIST_EACH (link, &cache->sources) {
        const struct source *source = CONTAINER_OF(link, struct source, link);
        if (strcmp(source->url, url) == 0) {
            return source;
        }
    }
    return NULL;
}

/* Takes `list`, or with none keeps the failure in `err`. NULL for want of memory. */
static const struct source *remember(struct status_cache *cache, const char *url, X509_CRL *list,
                                     struct error *err)
{
    struct source *source = malloc(sizeof *source + strlen(url) + 1);
    if (source == NULL) {
        X509_CRL_free(list);
        (void)error_set(err, ENOMEM, "download");
        return NULL;
    }
    *source = (struct source){
        .expires_ms = clock_ms(CLOCK_MONOTONIC) + (list ? LIST_KEPT_MS : FAILURE_KEPT_MS), .list = list};
    if (list == NULL) {
        source->failure = *err;
    }
    memcpy(source->url, url, strlen(url) + 1);
    list_append(&cache->sources, &source->link);
    return source;
}

static X509_CRL *download_list(const char *url, struct error *err)
{
    struct buf reply = {.fallible = true};
    X509_CRL *list = NULL;
    if (download_get(url, &reply, err) == 0) {
        struct slice bytes = buf_slice(&reply);
        BIO *pem = BIO_new_mem_buf(bytes.data, (int)bytes.len);
        list = d2i_X509_CRL(NULL, &bytes.data, (long)bytes.len);
        /* The empty password keeps OpenSSL from asking the terminal for one. */
        list = list || !pem ? list : PEM_read_bio_X509_CRL(pem, NULL, NULL, "");
        BIO_free(pem);
        if (list == NULL) {
            (void)error_invalid(err, "it is no revocation list in DER or PEM");
        } else if (X509_CRL_get_ext_by_NID(list, NID_delta_crl, -1) >= 0) {
            /* OpenSSL would take it for the whole list, and so forget all earlier revocations. */
            (void)error_invalid(err, "it is a delta list, and not the whole");
            X509_CRL_free(list);
            list = NULL;
        }
    }
    buf_free(&reply);
    return list;
}

static X509_STORE *trust_only(X509 *issuer)
{
    X509_STORE *store = X509_STORE_new();
    if (store && X509_STORE_add_cert(store, issuer) &&
        X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN)) {
        return store;
    }
    X509_STORE_free(store);
    return NULL;
}

/* OpenSSL checks the list's signature, dates and scope. */
static enum status look_up(X509_CRL *list, X509 *certificate, X509 *issuer, struct error *err)
{
    X509_STORE *store = trust_only(issuer);
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    bool good = false;
    int fault = X509_V_ERR_OUT_OF_MEM;
    if (store && check && X509_STORE_add_crl(store, list) &&
        X509_STORE_set_flags(store, X509_V_FLAG_CRL_CHECK) &&
        X509_STORE_CTX_init(check, store, certificate, NULL)) {
        good = X509_verify_cert(check) == 1;
        fault = X509_STORE_CTX_get_error(check);
    }
    X509_STORE_CTX_free(check);
    X509_STORE_free(store);
    (void)error_invalid(err, "%s",
                        fault == X509_V_ERR_UNABLE_TO_GET_CRL ? "the list is another authority's"
                                                              : X509_verify_cert_error_string(fault));
    return good ? STATUS_GOOD : fault == X509_V_ERR_CERT_REVOKED ? STATUS_REVOKED : STATUS_UNKNOWN;
}

static enum status ask_list(struct status_cache *cache, const char *url, X509 *certificate, X509 *issuer,
                            struct error *err)
{
    const struct source *source = recall(cache, url);
    source = source ? source : remember(cache, url, download_list(url, err), err);
    if (source && source->list) {
        return look_up(source->list, certificate, issuer, err);
    }
    if (source) {
        *err = source->failure;
    }
    return STATUS_UNKNOWN;
}

static enum status ask_lists(struct status_cache *cache, X509 *certificate, X509 *issuer, struct error *err)
{
    CRL_DIST_POINTS *points = X509_get_ext_d2i(certificate, NID_crl_distribution_points, NULL, NULL);
    enum status status = STATUS_UNKNOWN;
    for (int i = 0; i < sk_DIST_POINT_num(points); i++) {
        const DIST_POINT_NAME *point = sk_DIST_POINT_value(points, i)->distpoint;
        const GENERAL_NAMES *names = point && point->type == 0 ? point->name.fullname : NULL;
        for (int j = 0; status == STATUS_UNKNOWN && j < sk_GENERAL_NAME_num(names); j++) {
            const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, j);
            if (name->type == GEN_URI) {
                const char *url = (const char *)ASN1_STRING_get0_data(name->d.uniformResourceIdentifier);
                status = ask_list(cache, url, certificate, issuer, err);
                (void)error_wrap(err, "%.200s", url);
            }
        }
    }
    CRL_DIST_POINTS_free(points);
    return status;
}

/* It must be signed by the issuer, or by a responder that the issuer has named as one. */
static bool is_signed_for(OCSP_BASICRESP *answer, X509 *issuer)
{
    X509_STORE *store = trust_only(issuer);
    STACK_OF(X509) *signers = sk_X509_new_null();
    bool good = store && signers && sk_X509_push(signers, issuer) > 0 &&
                OCSP_basic_verify(answer, signers, store, OCSP_NOEXPLICIT) == 1;
    sk_X509_free(signers);
    X509_STORE_free(store);
    return good;
}

static enum status read_answer(struct slice der, OCSP_CERTID *id, X509 *issuer, struct error *err)
{
    OCSP_RESPONSE *response = d2i_OCSP_RESPONSE(NULL, &der.data, (long)der.len);
    OCSP_BASICRESP *answer = response ? OCSP_response_get1_basic(response) : NULL;
    ASN1_GENERALIZEDTIME *from = NULL;
    ASN1_GENERALIZEDTIME *until = NULL;
    int said = V_OCSP_CERTSTATUS_UNKNOWN;
    enum status status = STATUS_UNKNOWN;
    if (answer == NULL || !is_signed_for(answer, issuer)) {
        (void)error_invalid(err, "it gave no answer that the authority has signed");
    } else if (!OCSP_resp_find_status(answer, id, &said, NULL, NULL, &from, &until) ||
               said == V_OCSP_CERTSTATUS_UNKNOWN) {
        (void)error_invalid(err, "it does not know the certificate");
    } else if (said != V_OCSP_CERTSTATUS_GOOD) {
        status = STATUS_REVOKED;
    } else if (!OCSP_check_validity(from, until, CLOCK_SKEW_S, until ? -1 : CLOCK_SKEW_S)) {
        (void)error_invalid(err, "its answer is out of date");
    } else {
        status = STATUS_GOOD;
    }
    OCSP_BASICRESP_free(answer);
    OCSP_RESPONSE_free(response);
    return status;
}

static enum status ask_responder(struct status_cache *cache, const char *url, X509 *certificate, X509 *issuer,
                                 struct error *err)
{
    const struct source *recent = recall(cache, url);
    if (recent && recent->list == NULL) {
        *err = recent->failure;
        return STATUS_UNKNOWN;
    }
    OCSP_REQUEST *request = OCSP_REQUEST_new();
    OCSP_CERTID *id = request ? OCSP_cert_to_id(NULL, certificate, issuer) : NULL;
    if (id && !OCSP_request_add0_id(request, id)) {
        OCSP_CERTID_free(id);
        id = NULL;
    }
    uint8_t *der = NULL;
    int length = id ? i2d_OCSP_REQUEST(request, &der) : 0;
    struct buf reply = {.fallible = true};
    enum status status = STATUS_UNKNOWN;
    if (length <= 0) {
        (void)error_set(err, ENOMEM, "ask");
    } else if (download_post(url, "application/ocsp-request", slice_of(der, (size_t)length), &reply, err) !=
               0) {
        (void)remember(cache, url, NULL, err);
    } else {
        status = read_answer(buf_slice(&reply), id, issuer, err);
    }
    buf_free(&reply);
    OPENSSL_free(der);
    OCSP_REQUEST_free(request);
    return status;
}

static enum status ask_responders(struct status_cache *cache, X509 *certificate, X509 *issuer,
                                  struct error *err)
{
    STACK_OF(OPENSSL_STRING) *urls = X509_get1_ocsp(certificate);
    enum status status = STATUS_UNKNOWN;
    for (int i = 0; status == STATUS_UNKNOWN && i < sk_OPENSSL_STRING_num(urls); i++) {
        const char *url = sk_OPENSSL_STRING_value(urls, i);
        status = ask_responder(cache, url, certificate, issuer, err);
        (void)error_wrap(err, "%.200s", url);
    }
    X509_email_free(urls);
    return status;
}

int certificate_status_check(struct status_cache *cache, X509 *certificate, X509 *issuer, bool ocsp,
                             struct error *err)
{
    (void)error_invalid(err, "it names no revocation list%s", ocsp ? " and no OCSP responder" : "");
    enum status status = ocsp ? ask_responders(cache, certificate, issuer, err) : STATUS_UNKNOWN;
    status = status == STATUS_UNKNOWN ? ask_lists(cache, certificate, issuer, err) : status;
    char subject[NAME_BYTES_MAX] = "";
    (void)X509_NAME_oneline(X509_get_subject_name(certificate), subject, sizeof subject);
    return status == STATUS_GOOD ? 0
           : status == STATUS_REVOKED
               ? error_invalid(err, "the certificate %s is revoked", subject)
               : error_wrap(err, "cannot tell whether the certificate %s is revoked", subject);
}
