#include "net/keystore.h"

#include "net/channel.h"
#include "net/secret_file.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>

static int refuse_password(const char *password, struct error *err)
{
    return error_invalid(err, password && *password ? "the password is wrong" : "it needs a password");
}

struct password_request {
    const char *password;
    bool asked;
};

/* Without this OpenSSL would prompt on the terminal. */
static int give_password(char *out, int room, int writing, void *arg)
{
    (void)writing;
    struct password_request *request = arg;
    struct slice password = slice_of_text(request->password);
    request->asked = true;
    if (password.data == NULL || password.len > (size_t)room) {
        return -1;
    }
    memcpy(out, password.data, password.len);
    return (int)password.len;
}

static int read_pem_key(BIO *pem, const char *password, EVP_PKEY **key, struct error *err)
{
    struct password_request request = {.password = password};
    *key = PEM_read_bio_PrivateKey(pem, NULL, give_password, &request);
    if (*key) {
        return 0;
    }
    return request.asked ? refuse_password(password, err)
                         : error_invalid(err, "it holds no private key, or a damaged one");
}

static int read_pem_certificates(BIO *pem, STACK_OF(X509) * *certificates, struct error *err)
{
    struct password_request no_password = {0};
    *certificates = sk_X509_new_null();
    ERR_clear_error();
    for (X509 *next; (next = PEM_read_bio_X509_AUX(pem, NULL, give_password, &no_password)) != NULL;) {
        if (sk_X509_push(*certificates, next) <= 0) {
            X509_free(next);
            return error_set(err, ENOMEM, "read");
        }
    }
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
        return error_invalid(err, "it is damaged or cut short: %s", openssl_failure());
    }
    return sk_X509_num(*certificates) > 0 ? 0
                                          : error_invalid(err, "it holds no certificate in PEM or PKCS12");
}

static int read_pem(struct slice text, const char *password, STACK_OF(X509) * *certificates, EVP_PKEY **key,
                    struct error *err)
{
    BIO *pem = BIO_new_mem_buf(text.len ? text.data : (const void *)"", (int)text.len);
    int code = pem ? 0 : error_set(err, ENOMEM, "read");
    if (code == 0 && certificates) {
        code = read_pem_certificates(pem, certificates, err);
        (void)BIO_reset(pem);
    }
    if (code == 0 && key) {
        code = read_pem_key(pem, password, key, err);
    }
    BIO_free(pem);
    return code;
}

static int pkcs12_to_pem(struct slice der, const char *password, BIO *pem, struct error *err)
{
    PKCS12 *store = d2i_PKCS12(NULL, &der.data, (long)der.len);
    if (store == NULL) {
        return error_invalid(err, "it is not PEM or PKCS12, or it is damaged or cut short");
    }
    EVP_PKEY *key = NULL;
    X509 *own = NULL;
    STACK_OF(X509) *others = NULL;
    int code = 0;
    bool written = true;
    if (!PKCS12_parse(store, password, &key, &own, &others)) {
        code = ERR_GET_REASON(ERR_peek_last_error()) == PKCS12_R_MAC_VERIFY_FAILURE
                   ? refuse_password(password, err)
                   : error_invalid(err, "it cannot be decrypted: %s", openssl_failure());
    }
    written &= key == NULL || PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL);
    written &= own == NULL || PEM_write_bio_X509(pem, own);
    for (int i = 0; i < sk_X509_num(others); i++) {
        written &= PEM_write_bio_X509(pem, sk_X509_value(others, i));
    }
    sk_X509_pop_free(others, X509_free);
    X509_free(own);
    EVP_PKEY_free(key);
    PKCS12_free(store);
    return written ? code : error_set(err, ENOMEM, "read");
}

/* OpenSSL 1.1, and keytool until 2021, encrypted stores with RC2, which takes OpenSSL's legacy provider. It
 * is loaded into a context of its own, so that neither TLS nor a host program gains old ciphers. Nothing made
 * in that context may outlive it, hence the way through PEM. */
static int read_pkcs12(struct slice der, const char *password, STACK_OF(X509) * *certificates, EVP_PKEY **key,
                       struct error *err)
{
    BIO *pem = BIO_new(BIO_s_secmem());
    OSSL_LIB_CTX *apart = OSSL_LIB_CTX_new();
    int code = pem && apart ? 0 : error_set(err, ENOMEM, "read");
    if (code == 0) {
        OSSL_PROVIDER *providers[] = {OSSL_PROVIDER_load(apart, "default"),
                                      OSSL_PROVIDER_load(apart, "legacy")};
        OSSL_LIB_CTX *usual = OSSL_LIB_CTX_set0_default(apart);
        code = pkcs12_to_pem(der, password, pem, err);
        OSSL_LIB_CTX_set0_default(usual);
        for (size_t i = 0; i < ARRAY_COUNT(providers); i++) {
            if (providers[i]) {
                OSSL_PROVIDER_unload(providers[i]);
            }
        }
    }
    OSSL_LIB_CTX_free(apart);
    if (code == 0) {
        char *text = NULL;
        long length = BIO_get_mem_data(pem, &text);
        code = read_pem(slice_of(text, (size_t)length), NULL, certificates, key, err);
    }
    BIO_free(pem);
    return code;
}

static int refuse_java_store(const char *path, const char *type, struct error *err)
{
    struct buf quoted = {.fallible = true};
    for (const char *at = path; *at; at++) {
        buf_put_slice(&quoted, *at == '\'' ? SLICE_LITERAL("'\\''") : slice_of(at, 1));
    }
    int code =
        error_invalid(err,
                      "%s is a format of Java's own. Convert it, and name the new file instead: keytool "
                      "-importkeystore -srckeystore '%.*s' -srcstoretype %s -destkeystore '%.*s.p12' "
                      "-deststoretype PKCS12",
                      type, SLICE_ARGS(buf_slice(&quoted)), type, SLICE_ARGS(buf_slice(&quoted)));
    buf_free(&quoted);
    return code;
}

static int decode(const struct net_tls_store *store, struct slice bytes, STACK_OF(X509) * *certificates,
                  EVP_PKEY **key, struct error *err)
{
    if (slice_starts_with(bytes, SLICE_LITERAL("\xfe\xed\xfe\xed"))) {
        return refuse_java_store(store->location, "JKS", err);
    }
    if (slice_starts_with(bytes, SLICE_LITERAL("\xce\xce\xce\xce"))) {
        return refuse_java_store(store->location, "JCEKS", err);
    }
    /* A long ASN.1 sequence, which no text begins with. */
    if (bytes.len > 2 && bytes.data[0] == 0x30 && bytes.data[1] >= 0x80) {
        return read_pkcs12(bytes, store->password, certificates, key, err);
    }
    return read_pem(bytes, store->password, certificates, key, err);
}

int keystore_read(const struct net_tls_store *store, STACK_OF(X509) * *certificates, EVP_PKEY **key,
                  struct error *err)
{
    const char *type = store->type;
    if (type && *type && strcasecmp(type, "PEM") != 0 && strcasecmp(type, "PKCS12") != 0 &&
        strcasecmp(type, "JKS") != 0 && strcasecmp(type, "JCEKS") != 0) {
        return error_invalid(err, "the type %s is not supported: use PEM or PKCS12", type);
    }
    struct slice contents;
    int code = secret_file_read(store->location, &contents, err);
    if (code == 0) {
        code = decode(store, contents, certificates, key, err);
        secret_file_free(contents);
    }
    return code;
}
