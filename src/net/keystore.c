#include "net/keystore.h"

#include "net/jks.h"
#include "net/secret_file.h"
#include "net/tls_session.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>

/* The attribute that `keytool -importcert` puts on a certificate in a PKCS12 file. */
#define JAVA_TRUSTED_OID "2.16.840.1.113894.746875.1.1"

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
    return request.asked ? keystore_refuse_password(password, err)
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
    return sk_X509_num(*certificates) > 0
               ? 0
               : error_invalid(err, "it holds no certificate in PEM, PKCS12 or JKS");
}

static int read_pem(struct slice text, const char *password, struct keystore_wanted wanted, struct error *err)
{
    BIO *pem = BIO_new_mem_buf(text.len ? text.data : (const void *)"", (int)text.len);
    int code = pem ? 0 : error_set(err, ENOMEM, "read");
    if (code == 0 && wanted.certificates) {
        code = read_pem_certificates(pem, wanted.certificates, err);
        (void)BIO_reset(pem);
    }
    if (code == 0 && wanted.key) {
        code = read_pem_key(pem, password, wanted.key, err);
    }
    BIO_free(pem);
    return code;
}

/* Returns how many it wrote, or -1. */
static int write_marked_bags(const STACK_OF(PKCS12_SAFEBAG) * bags, BIO *pem)
{
    ASN1_OBJECT *mark = OBJ_txt2obj(JAVA_TRUSTED_OID, 1);
    int count = bags && mark ? 0 : -1;
    for (int i = 0; count >= 0 && i < sk_PKCS12_SAFEBAG_num(bags); i++) {
        const PKCS12_SAFEBAG *bag = sk_PKCS12_SAFEBAG_value(bags, i);
        if (PKCS12_SAFEBAG_get_nid(bag) == NID_certBag &&
            X509at_get_attr_by_OBJ(PKCS12_SAFEBAG_get0_attrs(bag), mark, -1) >= 0) {
            X509 *certificate = PKCS12_SAFEBAG_get1_cert(bag);
            count = certificate && PEM_write_bio_X509(pem, certificate) ? count + 1 : -1;
            X509_free(certificate);
        }
    }
    ASN1_OBJECT_free(mark);
    return count;
}

/* The same for a whole store. PKCS12_parse drops the marks, so this goes through the store again. */
static int write_marked(PKCS12 *store, const char *password, BIO *pem)
{
    /* PKCS12 tells an empty password from none. This chooses as PKCS12_parse does. */
    if (password == NULL || *password == '\0') {
        password = !PKCS12_mac_present(store) || PKCS12_verify_mac(store, NULL, 0) ? NULL : "";
    }
    STACK_OF(PKCS7) *safes = PKCS12_unpack_authsafes(store);
    int count = safes ? 0 : -1;
    for (int i = 0; count >= 0 && i < sk_PKCS7_num(safes); i++) {
        PKCS7 *safe = sk_PKCS7_value(safes, i);
        STACK_OF(PKCS12_SAFEBAG) *bags = PKCS7_type_is_encrypted(safe)
                                             ? PKCS12_unpack_p7encdata(safe, password, -1)
                                             : PKCS12_unpack_p7data(safe);
        int written = write_marked_bags(bags, pem);
        count = written < 0 ? -1 : count + written;
        sk_PKCS12_SAFEBAG_pop_free(bags, PKCS12_SAFEBAG_free);
    }
    sk_PKCS7_pop_free(safes, PKCS7_free);
    return count;
}

static int write_all(EVP_PKEY *key, X509 *own, STACK_OF(X509) * others, BIO *pem, struct error *err)
{
    bool written = key == NULL || PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL);
    written &= own == NULL || PEM_write_bio_X509(pem, own);
    for (int i = 0; i < sk_X509_num(others); i++) {
        written &= PEM_write_bio_X509(pem, sk_X509_value(others, i));
    }
    return written ? 0 : error_set(err, ENOMEM, "read");
}

/* ZooKeeper trusts the marked certificates alone, and so not the issuers that came along with a key. */
static int pkcs12_to_pem(struct slice der, const char *password, bool only_trusted, BIO *pem,
                         struct error *err)
{
    PKCS12 *store = d2i_PKCS12(NULL, &der.data, (long)der.len);
    if (store == NULL) {
        return error_invalid(err, "it is not PEM, PKCS12 or JKS, or it is damaged or cut short");
    }
    EVP_PKEY *key = NULL;
    X509 *own = NULL;
    STACK_OF(X509) *others = NULL;
    int code = 0;
    int marked = 0;
    if (!PKCS12_parse(store, password, &key, &own, &others)) {
        code = ERR_GET_REASON(ERR_peek_last_error()) == PKCS12_R_MAC_VERIFY_FAILURE
                   ? keystore_refuse_password(password, err)
                   : error_invalid(err, "it cannot be decrypted: %s", openssl_failure());
    } else if (only_trusted && (marked = write_marked(store, password, pem)) != 0) {
        code = marked > 0 ? 0 : error_invalid(err, "it is damaged: %s", openssl_failure());
    } else if (only_trusted) {
        code = keystore_refuse_unmarked(err);
    } else {
        code = write_all(key, own, others, pem, err);
    }
    sk_X509_pop_free(others, X509_free);
    X509_free(own);
    EVP_PKEY_free(key);
    PKCS12_free(store);
    return code;
}

/* OpenSSL 1.1, and keytool until 2021, encrypted stores with RC2, which takes OpenSSL's legacy provider. It
 * is loaded into a context of its own, so that neither TLS nor a host program gains old ciphers. Nothing made
 * in that context may outlive it, hence the way through PEM. */
static int convert_pkcs12(struct slice der, const char *password, bool only_trusted, BIO *pem,
                          struct error *err)
{
    OSSL_LIB_CTX *apart = OSSL_LIB_CTX_new();
    if (apart == NULL) {
        return error_set(err, ENOMEM, "read");
    }
    OSSL_PROVIDER *providers[] = {OSSL_PROVIDER_load(apart, "default"), OSSL_PROVIDER_load(apart, "legacy")};
    OSSL_LIB_CTX *usual = OSSL_LIB_CTX_set0_default(apart);
    int code = pkcs12_to_pem(der, password, only_trusted, pem, err);
    OSSL_LIB_CTX_set0_default(usual);
    for (size_t i = 0; i < ARRAY_COUNT(providers); i++) {
        if (providers[i]) {
            OSSL_PROVIDER_unload(providers[i]);
        }
    }
    OSSL_LIB_CTX_free(apart);
    return code;
}

/* JKS or PKCS12, by way of PEM. */
static int read_binary(struct slice bytes, const char *password, struct keystore_wanted wanted,
                       struct error *err)
{
    BIO *pem = BIO_new(BIO_s_secmem());
    if (pem == NULL) {
        return error_set(err, ENOMEM, "read");
    }
    int code = slice_starts_with(bytes, JKS_MAGIC)
                   ? jks_to_pem(bytes, password, wanted.only_trusted, pem, err)
                   : convert_pkcs12(bytes, password, wanted.only_trusted, pem, err);
    if (code == 0) {
        char *text = NULL;
        long length = BIO_get_mem_data(pem, &text);
        code = read_pem(slice_of(text, (size_t)length), NULL, wanted, err);
    }
    BIO_free(pem);
    return code;
}

static int refuse_jceks(const char *path, struct error *err)
{
    struct buf quoted = {.fallible = true};
    for (const char *at = path; *at; at++) {
        buf_put_slice(&quoted, *at == '\'' ? SLICE_LITERAL("'\\''") : slice_of(at, 1));
    }
    int code =
        error_invalid(err,
                      "it is JCEKS, which ZooKeeper cannot read either. Convert it, and name the new file "
                      "instead: keytool -importkeystore -srckeystore '%.*s' -srcstoretype JCEKS "
                      "-destkeystore '%.*s.p12' -deststoretype PKCS12",
                      SLICE_ARGS(buf_slice(&quoted)), SLICE_ARGS(buf_slice(&quoted)));
    buf_free(&quoted);
    return code;
}

static int decode(const struct net_tls_store *store, struct slice bytes, struct keystore_wanted wanted,
                  struct error *err)
{
    if (slice_starts_with(bytes, SLICE_LITERAL("\xce\xce\xce\xce"))) {
        return refuse_jceks(store->location, err);
    }
    /* A long ASN.1 sequence, which no text begins with. */
    bool is_pkcs12 = bytes.len > 2 && bytes.data[0] == 0x30 && bytes.data[1] >= 0x80;
    if (is_pkcs12 || slice_starts_with(bytes, JKS_MAGIC)) {
        return read_binary(bytes, store->password, wanted, err);
    }
    return read_pem(bytes, store->password, wanted, err);
}

int keystore_read(const struct net_tls_store *store, struct keystore_wanted wanted, struct error *err)
{
    const char *type = store->type;
    /* ZooKeeper takes a missing type from the file's extension. The other three show in the contents. */
    const char *extension = strrchr(store->location, '.');
    if (!(type && *type) && extension && strcmp(extension, ".bcfks") == 0) {
        return error_invalid(err, "its name says BCFKS, which is not supported: use PEM, PKCS12 or JKS");
    }
    if (type && *type && strcasecmp(type, "PEM") != 0 && strcasecmp(type, "PKCS12") != 0 &&
        strcasecmp(type, "JKS") != 0 && strcasecmp(type, "JCEKS") != 0) {
        (void)error_invalid(err, "the type %s is not supported: use PEM, PKCS12 or JKS", type);
        return err->code = NET_TLS_BAD_TYPE;
    }
    struct slice contents;
    int code = secret_file_read(store->location, &contents, err);
    if (code == 0) {
        code = decode(store, contents, wanted, err);
        secret_file_free(contents);
    }
    return code;
}
