/* A store is its magic, a version, a count of entries, the entries, and a SHA-1 of the password and all that.
 * An entry is a tag, an alias and a date, then either an encrypted key with its chain or one certificate. */
#include "net/jks.h"

#include "base/reader.h"
#include "net/keystore.h"

#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/sha.h>

#define CHECKSUM_SALT SLICE_LITERAL("Mighty Aphrodite")

enum { TAG_KEY = 1, TAG_TRUSTED = 2, HASH_BYTES = SHA_DIGEST_LENGTH };

struct store {
    struct slice password; /* in UTF-16, as Java hashes it */
    uint32_t version, entries_left;
    struct reader in;
};

struct entry {
    uint32_t tag;
    struct slice encrypted_key;
    uint32_t certificate_count;
    struct reader certificates;
};

static int refuse_damage(struct error *err)
{
    return error_invalid(err, "it is a JKS file, but damaged or cut short");
}

/* SHA-1 of the password and then both parts. */
static bool hash(const struct store *store, struct slice first, struct slice second, uint8_t out[HASH_BYTES])
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool done = context && EVP_DigestInit(context, EVP_sha1()) &&
                EVP_DigestUpdate(context, store->password.data, store->password.len) &&
                EVP_DigestUpdate(context, first.data, first.len) &&
                EVP_DigestUpdate(context, second.data, second.len) && EVP_DigestFinal(context, out, NULL);
    EVP_MD_CTX_free(context);
    return done;
}

static bool hashes_to(const struct store *store, struct slice first, struct slice second, const uint8_t *sum)
{
    uint8_t found[HASH_BYTES];
    return hash(store, first, second, found) && CRYPTO_memcmp(found, sum, sizeof found) == 0;
}

static void skip_text(struct reader *in)
{
    size_t high = reader_u8(in);
    (void)reader_take(in, high << 8 | reader_u8(in));
}

static struct slice take_certificate(const struct store *store, struct reader *in)
{
    if (store->version == 2) {
        skip_text(in); /* "X.509" */
    }
    return reader_take(in, reader_u32(in));
}

/* False at the end, and at damage, which fails the store's reader. */
static bool next_entry(struct store *store, struct entry *entry)
{
    struct reader *in = &store->in;
    if (store->entries_left == 0) {
        return false;
    }
    store->entries_left--;
    *entry = (struct entry){.tag = reader_u32(in), .certificate_count = 1};
    skip_text(in);
    (void)reader_u64(in);
    if (entry->tag == TAG_KEY) {
        entry->encrypted_key = reader_take(in, reader_u32(in));
        entry->certificate_count = reader_u32(in);
    } else if (entry->tag != TAG_TRUSTED) {
        reader_fail(in);
    }
    entry->certificates = *in;
    for (uint32_t i = 0; i < entry->certificate_count && !in->failed; i++) {
        (void)take_certificate(store, in);
    }
    return !in->failed;
}

/* The layout is checked before the sum, so that a file that was cut short is not blamed on the password.
 * The caller frees the store's password, even after a failure. */
static int open_store(struct slice bytes, const char *password, struct store *store, struct error *err)
{
    *store = (struct store){.in = reader_of(bytes)};
    (void)reader_take(&store->in, JKS_MAGIC.len);
    store->version = reader_u32(&store->in);
    store->entries_left = reader_u32(&store->in);
    struct store walk = *store;
    for (struct entry entry; next_entry(&walk, &entry);) {
    }
    struct slice summed = slice_of(bytes.data, bytes.len - walk.in.left);
    struct slice sum = reader_take(&walk.in, HASH_BYTES);
    if (walk.in.failed || (store->version != 1 && store->version != 2)) {
        return refuse_damage(err);
    }
    int length = 0;
    const uint8_t *wide = OPENSSL_utf82uni(password ? password : "", -1, NULL, &length);
    if (wide == NULL) {
        return error_set(err, ENOMEM, "read");
    }
    store->password = slice_of(wide, (size_t)length - 2); /* without its terminator */
    return hashes_to(store, CHECKSUM_SALT, summed, sum.data) ? 0 : keystore_refuse_password(password, err);
}

/* `sealed` is a salt, the key XORed with a chain of hashes that starts from the salt, and the key's hash. */
static EVP_PKEY *unseal(const struct store *store, struct slice sealed)
{
    struct reader in = reader_of(sealed);
    uint8_t pad[HASH_BYTES];
    reader_copy(&in, pad, sizeof pad);
    size_t length = in.left > HASH_BYTES ? in.left - HASH_BYTES : 0;
    uint8_t *plain = length > 0 ? OPENSSL_zalloc(length) : NULL;
    bool good = plain != NULL;
    for (size_t i = 0; good && i < length; i++) {
        good = i % HASH_BYTES != 0 || hash(store, slice_of(pad, sizeof pad), SLICE_NULL, pad);
        plain[i] = reader_u8(&in) ^ pad[i % HASH_BYTES];
    }
    const uint8_t *der = plain;
    EVP_PKEY *key = good && hashes_to(store, slice_of(plain, length), SLICE_NULL, in.at)
                        ? d2i_AutoPrivateKey(NULL, &der, (long)length)
                        : NULL;
    OPENSSL_clear_free(plain, length);
    OPENSSL_cleanse(pad, sizeof pad);
    return key;
}

/* NULL if the store's password does not open it. */
static EVP_PKEY *decrypt_key(const struct store *store, struct slice der)
{
    X509_SIG *envelope = d2i_X509_SIG(NULL, &der.data, (long)der.len);
    if (envelope == NULL) {
        return NULL;
    }
    const ASN1_OCTET_STRING *sealed = NULL;
    X509_SIG_get0(envelope, NULL, &sealed);
    EVP_PKEY *key =
        unseal(store, slice_of(ASN1_STRING_get0_data(sealed), (size_t)ASN1_STRING_length(sealed)));
    X509_SIG_free(envelope);
    return key;
}

static X509 *next_certificate(const struct store *store, struct entry *entry)
{
    struct slice der = take_certificate(store, &entry->certificates);
    return der.len > 0 ? d2i_X509(NULL, &der.data, (long)der.len) : NULL;
}

static int write_certificates(const struct store *store, struct entry entry, BIO *pem, struct error *err)
{
    bool written = true;
    for (uint32_t i = 0; written && i < entry.certificate_count; i++) {
        X509 *certificate = next_certificate(store, &entry);
        written = certificate && PEM_write_bio_X509(pem, certificate);
        X509_free(certificate);
    }
    return written ? 0 : refuse_damage(err);
}

static bool is_within_dates(const struct store *store, struct entry entry)
{
    X509 *own = entry.certificate_count > 0 ? next_certificate(store, &entry) : NULL;
    bool within = own && X509_cmp_timeframe(NULL, X509_get0_notBefore(own), X509_get0_notAfter(own)) == 0;
    X509_free(own);
    return within;
}

/* Renewing often leaves the old key in the store, so like Java this prefers one that is within its dates. */
static int write_best_key(struct store *store, BIO *pem, struct error *err)
{
    EVP_PKEY *key = NULL;
    struct entry best = {0};
    bool has_keys = false;
    bool is_current = false;
    for (struct entry entry; !is_current && next_entry(store, &entry);) {
        has_keys |= entry.tag == TAG_KEY;
        EVP_PKEY *opened = entry.tag == TAG_KEY ? decrypt_key(store, entry.encrypted_key) : NULL;
        if (opened) {
            EVP_PKEY_free(key);
            key = opened;
            best = entry;
            is_current = is_within_dates(store, entry);
        }
    }
    if (key == NULL) {
        return error_invalid(
            err, has_keys ? "its key has another password than the store, which ZooKeeper cannot use "
                            "either. Give it the store's, with keytool -keypasswd"
                          : "it holds no private key");
    }
    bool written = PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL);
    EVP_PKEY_free(key);
    return written ? write_certificates(store, best, pem, err) : error_set(err, ENOMEM, "read");
}

static int write_trusted(struct store *store, BIO *pem, struct error *err)
{
    bool trusts = false;
    for (struct entry entry; next_entry(store, &entry);) {
        trusts |= entry.tag == TAG_TRUSTED;
        if (entry.tag == TAG_TRUSTED && write_certificates(store, entry, pem, err) != 0) {
            return err->code;
        }
    }
    return trusts ? 0 : keystore_refuse_unmarked(err);
}

int jks_to_pem(struct slice bytes, const char *password, bool only_trusted, BIO *pem, struct error *err)
{
    struct store store;
    int code = open_store(bytes, password, &store, err);
    if (code == 0) {
        code = only_trusted ? write_trusted(&store, pem, err) : write_best_key(&store, pem, err);
    }
    OPENSSL_clear_free((void *)store.password.data, store.password.len);
    return code;
}
