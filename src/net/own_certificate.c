#include "net/own_certificate.h"

#include "net/tls_session.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <time.h>

enum { NAME_BYTES_MAX = 256 };

static bool lacks_trust(int fault)
{
    return fault == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT ||
           fault == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
           fault == X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE ||
           fault == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN || fault == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT;
}

static int judge_for_clients(int passed, X509_STORE_CTX *check)
{
    return passed || X509_STORE_CTX_get_error_depth(check) > 0 ||
           lacks_trust(X509_STORE_CTX_get_error(check));
}

/* Where each server signs its own certificate, a trust store need list only the others. */
static int judge_for_peers(int passed, X509_STORE_CTX *check)
{
    return passed || X509_STORE_CTX_get_error(check) == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT;
}

static int refuse_date(const char *subject, const char *verb, const ASN1_TIME *time, struct error *err)
{
    struct tm parts = {0};
    char text[32] = "";
    (void)ASN1_TIME_to_tm(time, &parts);
    (void)strftime(text, sizeof text, "%F %T", &parts);
    return error_invalid(err, "the certificate %s %s %s UTC", subject, verb, text);
}

static int refuse(X509_STORE_CTX *check, int purpose, struct error *err)
{
    int fault = X509_STORE_CTX_get_error(check);
    X509 *culprit = X509_STORE_CTX_get_current_cert(check);
    if (culprit == NULL) {
        return error_invalid(err, "the certificate cannot be checked: %s",
                             X509_verify_cert_error_string(fault));
    }
    char subject[NAME_BYTES_MAX] = "";
    char issuer[NAME_BYTES_MAX] = "";
    (void)X509_NAME_oneline(X509_get_subject_name(culprit), subject, sizeof subject);
    (void)X509_NAME_oneline(X509_get_issuer_name(culprit), issuer, sizeof issuer);
    if (lacks_trust(fault)) {
        (void)error_invalid(
            err,
            "it does not vouch for this server's own certificate, whose chain ends at the authority "
            "%s. Add that to every server's trust store, or the missing links to the key store",
            issuer);
        return err->code = OWN_CERTIFICATE_UNTRUSTED;
    }
    switch (fault) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
        return refuse_date(subject, "expired on", X509_get0_notAfter(culprit), err);
    case X509_V_ERR_CERT_NOT_YET_VALID:
        return refuse_date(subject, "is not valid before", X509_get0_notBefore(culprit), err);
    case X509_V_ERR_INVALID_PURPOSE:
        return error_invalid(err, "the key usage of the certificate %s does not allow %s", subject,
                             purpose == X509_PURPOSE_SSL_SERVER
                                 ? "serverAuth"
                                 : "clientAuth, which a server needs to call another");
    default:
        return error_invalid(err, "the certificate %s would be refused: %s", subject,
                             X509_verify_cert_error_string(fault));
    }
}

/* With the flags and the security level that a handshake has. */
static int verify(SSL_CTX *context, int purpose, X509_STORE_CTX_verify_cb judge, struct error *err)
{
    STACK_OF(X509) *chain = NULL;
    (void)SSL_CTX_get0_chain_certs(context, &chain);
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    int code = 0;
    if (check == NULL ||
        !X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(context), SSL_CTX_get0_certificate(context),
                             chain) ||
        !X509_VERIFY_PARAM_set1(X509_STORE_CTX_get0_param(check), SSL_CTX_get0_param(context)) ||
        !X509_STORE_CTX_set_purpose(check, purpose)) {
        code = error_set(err, ENOMEM, "check the certificate");
    } else {
        X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(check),
                                         SSL_CTX_get_security_level(context));
        X509_STORE_CTX_set_verify_cb(check, judge);
        code = X509_verify_cert(check) == 1 ? 0 : refuse(check, purpose, err);
    }
    X509_STORE_CTX_free(check);
    ERR_clear_error();
    return code;
}

int own_certificate_check(const struct net_tls *tls, bool for_peers, struct error *err)
{
    X509_STORE_CTX_verify_cb judge = for_peers ? judge_for_peers : judge_for_clients;
    int code = verify(tls->context, X509_PURPOSE_SSL_SERVER, judge, err);
    bool shown_when_calling = for_peers && tls->accept_verify_mode != SSL_VERIFY_NONE;
    return code || !shown_when_calling ? code : verify(tls->context, X509_PURPOSE_SSL_CLIENT, judge, err);
}

static int64_t expiry_of(const X509 *certificate)
{
    struct tm parts = {0};
    (void)ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &parts);
    return timegm(&parts);
}

int64_t own_certificate_expiry_s(const struct net_tls *tls)
{
    STACK_OF(X509) *chain = NULL;
    (void)SSL_CTX_get0_chain_certs(tls->context, &chain);
    int64_t first = expiry_of(SSL_CTX_get0_certificate(tls->context));
    for (int i = 0; i < sk_X509_num(chain); i++) {
        first = MIN(first, expiry_of(sk_X509_value(chain, i)));
    }
    return first;
}

bool own_certificate_names(const struct net_tls *tls, const char *host)
{
    return certificate_names_host(SSL_CTX_get0_certificate(tls->context), host);
}

static void put_name(struct buf *out, const GENERAL_NAME *name)
{
    int type = 0;
    const ASN1_STRING *value = GENERAL_NAME_get0_value(name, &type);
    char text[NAME_BYTES_MAX] = "";
    if (type == GEN_DNS) {
        (void)snprintf(text, sizeof text, "%.*s", ASN1_STRING_length(value), ASN1_STRING_get0_data(value));
    } else if (type == GEN_IPADD && (ASN1_STRING_length(value) == 4 || ASN1_STRING_length(value) == 16)) {
        (void)inet_ntop(ASN1_STRING_length(value) == 4 ? AF_INET : AF_INET6, ASN1_STRING_get0_data(value),
                        text, sizeof text);
    }
    if (text[0]) {
        buf_printf(out, "%s%s", out->len > 0 ? ", " : "", text);
    }
}

char *own_certificate_hosts(const struct net_tls *tls)
{
    X509 *certificate = SSL_CTX_get0_certificate(tls->context);
    struct buf out = {0};
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        put_name(&out, sk_GENERAL_NAME_value(names, i));
    }
    GENERAL_NAMES_free(names);
    if (out.len == 0) {
        char subject[NAME_BYTES_MAX] = "";
        buf_printf(&out, "%s",
                   X509_NAME_oneline(X509_get_subject_name(certificate), subject, sizeof subject));
    }
    return (char *)out.data;
}
