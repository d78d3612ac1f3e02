/* A connection's identities. They travel with each of its writes, so every server judges those alike. */
#include "service/internal.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#define IDENTITY_BYTES_MAX (8 * KIB)

const char *auth_scheme_name(enum auth_scheme scheme)
{
    static const char *const names[SCHEMES] = {"ip", "digest", "sasl", "x509", "super"};
    return names[scheme];
}

bool connection_add_identity(struct connection *connection, enum auth_scheme scheme, struct slice id)
{
    struct slice name = slice_of_text(auth_scheme_name(scheme));
    for (struct reader in = reader_of(connection->caller.identities); in.left > 0;) {
        bool same_scheme = slice_equal(reader_sized(&in), name);
        if (slice_equal(reader_sized(&in), id) && same_scheme) {
            return true;
        }
    }
    if (connection->identities.len + id.len > IDENTITY_BYTES_MAX) {
        return false;
    }
    buf_put_sized(&connection->identities, name);
    buf_put_sized(&connection->identities, id);
    connection->caller.identities = buf_slice(&connection->identities);
    connection->schemes |= 1U << scheme;
    return true;
}

bool auth_suffices(const struct connection *connection)
{
    unsigned required = connection->service->options.required_schemes;
    return required == 0 || (connection->schemes & required);
}

void auth_note_failure(struct connection *connection, const char *why)
{
    struct service *service = connection->service;
    service->metrics.auth_failures++;
    if (log_limit_allows(&service->log_limit, service->now_ms)) {
        log_warn("refused the client at %s:%u: %s", connection_address(connection), connection->port, why);
    }
}

static struct slice user_of(struct slice credentials)
{
    const uint8_t *colon = credentials.len ? memchr(credentials.data, ':', credentials.len) : NULL;
    return colon ? slice_of(credentials.data, (size_t)(colon - credentials.data)) : credentials;
}

struct slice auth_user_name(struct slice scheme, struct slice id)
{
    return slice_is(scheme, "digest") ? user_of(id) : id;
}

/* ZooKeeper's digest: the user, a colon, and the SHA-1 of the whole of "user:password" in Base64. */
static bool add_digest(struct connection *connection, struct slice credentials)
{
    uint8_t hash[SHA_DIGEST_LENGTH];
    uint8_t base64[4 * (SHA_DIGEST_LENGTH + 2) / 3 + 1];
    if (credentials.data == NULL || SHA1(credentials.data, credentials.len, hash) == NULL) {
        return false;
    }
    struct buf id = {0};
    buf_put_slice(&id, user_of(credentials));
    buf_put_u8(&id, ':');
    buf_put(&id, base64, (size_t)EVP_EncodeBlock(base64, hash, sizeof hash));
    struct slice super = slice_of_text(connection->service->options.super_digest);
    bool is_super = super.len == id.len && CRYPTO_memcmp(super.data, id.data, id.len) == 0;
    bool added = connection_add_identity(connection, SCHEME_DIGEST, buf_slice(&id)) &&
                 (!is_super || connection_add_identity(connection, SCHEME_SUPER, SLICE_LITERAL("")));
    buf_free(&id);
    return added;
}

void auth_answer(struct connection *connection, const struct request *request,
                 const struct wire_request *fields)
{
    /* The address and the certificate are identities from the start, and asking for them changes nothing. */
    bool accepted = slice_is(fields->scheme, "digest")
                        ? add_digest(connection, fields->data)
                        : slice_is(fields->scheme, "ip") ||
                              (slice_is(fields->scheme, "x509") && (connection->schemes & 1U << SCHEME_X509));
    answer_end(connection, answer_begin(connection, request, 0), accepted ? WIRE_OK : WIRE_AUTH_FAILED);
    if (!accepted) {
        auth_note_failure(connection, "its auth request has an unknown scheme, or is one identity too many");
        connection_finish(connection);
    }
}

void auth_answer_sasl(struct connection *connection, const struct request *request, struct slice token)
{
    const struct service *service = connection->service;
    const struct transport *transport = connection->transport;
    struct slice answer = SLICE_NULL;
    bool accepted = transport->step_sasl && transport->step_sasl(connection->handle, token, &answer);
    size_t start = answer_begin(connection, request, 0);
    if (!accepted) {
        bool required = service->options.required_schemes & 1U << SCHEME_SASL;
        answer_end(connection, start, required ? WIRE_SESSION_CLOSED_REQUIRE_AUTH : WIRE_AUTH_FAILED);
        auth_note_failure(connection, "its SASL authentication failed");
        connection_finish(connection);
    }
    /* Alone among replies, this one has a body even when it fails. */
    buf_put_sized(&connection->output, accepted ? answer : SLICE_NULL);
    buf_end_sized(&connection->output, start);
}

void auth_list_identities(const struct connection *connection, struct buf *out)
{
    size_t count_at = buf_begin_sized(out);
    uint32_t count = 0;
    for (struct reader in = reader_of(connection->caller.identities); in.left > 0; count++) {
        struct slice scheme = reader_sized(&in);
        struct slice id = reader_sized(&in);
        buf_put_sized(out, scheme);
        buf_put_sized(out, auth_user_name(scheme, id));
    }
    buf_patch_u32(out, count_at, count);
}
