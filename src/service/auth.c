#include "service/auth.h"

#include "base/base64.h"
#include "base/cut.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#define IDENTITY_BYTES_MAX (8 * KIB)

struct auth {
    struct endpoint *endpoint;
    struct buf identities;
    struct slice shared_sasl_id; /* may be null */
    struct buf with_shared;
    unsigned schemes; /* bits by auth_scheme */
};

struct auth *auth_new(struct endpoint *endpoint)
{
    struct auth *auth = MUST_NEW(struct auth, .endpoint = endpoint);
    (void)auth_add_identity(auth, SCHEME_IP, slice_of_text(endpoint->view.address));
    return auth;
}

void auth_free(struct auth *auth)
{
    buf_free(&auth->identities);
    buf_free(&auth->with_shared);
    free(auth);
}

const char *auth_scheme_name(enum auth_scheme scheme)
{
    static const char *const names[SCHEMES] = {"ip", "digest", "sasl", "x509", "super"};
    return names[scheme];
}

/* ACLs are checked against the shared id too. Nothing shows it, since it is nobody's own. */
static void publish(struct auth *auth)
{
    struct endpoint *endpoint = auth->endpoint;
    endpoint->caller.identities = endpoint->view.identities = buf_slice(&auth->identities);
    if (auth->shared_sasl_id.data) {
        auth->with_shared.len = 0;
        buf_put_slice(&auth->with_shared, buf_slice(&auth->identities));
        buf_put_sized(&auth->with_shared, slice_of_text(auth_scheme_name(SCHEME_SASL)));
        buf_put_sized(&auth->with_shared, auth->shared_sasl_id);
        endpoint->caller.identities = buf_slice(&auth->with_shared);
    }
}

void auth_share_sasl_id(struct auth *auth, struct slice id)
{
    auth->shared_sasl_id = id;
    publish(auth);
}

/* Were "auth" to stand for the shared id too, it would open a creator's nodes to every SASL user. */
struct acl_rewrite auth_acl_rewrite(const struct auth *auth)
{
    return (struct acl_rewrite){auth->endpoint->context->options.refuses_digest,
                                auth->shared_sasl_id.data ? buf_slice(&auth->identities) : SLICE_NULL};
}

bool auth_add_identity(struct auth *auth, enum auth_scheme scheme, struct slice id)
{
    struct slice name = slice_of_text(auth_scheme_name(scheme));
    for (struct reader in = reader_of(buf_slice(&auth->identities)); in.left > 0;) {
        bool same_scheme = slice_equal(reader_sized(&in), name);
        if (slice_equal(reader_sized(&in), id) && same_scheme) {
            return true;
        }
    }
    if (auth->identities.len + id.len > IDENTITY_BYTES_MAX) {
        return false;
    }
    buf_put_sized(&auth->identities, name);
    buf_put_sized(&auth->identities, id);
    publish(auth);
    auth->schemes |= 1U << scheme;
    return true;
}

bool auth_has(const struct auth *auth, enum auth_scheme scheme)
{
    return auth->schemes & 1U << scheme;
}

bool auth_key_fits(const struct auth *auth, struct slice key)
{
    struct slice ours = auth->endpoint->context->options.backup_key;
    return ours.len > 0 && key.len == ours.len && CRYPTO_memcmp(key.data, ours.data, key.len) == 0;
}

bool auth_suffices(const struct auth *auth)
{
    unsigned required = auth->endpoint->context->options.required_schemes;
    return required == 0 || (auth->schemes & required);
}

void auth_note_failure(const struct auth *auth, const char *why)
{
    struct endpoint *endpoint = auth->endpoint;
    endpoint->context->metrics.auth_failures++;
    log_limited(endpoint->context, LOG_LEVEL_WARN, "refused the client at %s:%u: %s", endpoint->view.address,
                endpoint->view.port, why);
}

struct slice auth_user_name(struct slice scheme, struct slice id)
{
    return slice_is(scheme, "digest") ? slice_cut(&id, ':') : id;
}

/* ZooKeeper's digest: the user, a colon, and the hash of the whole of "user:password" in Base64. */
bool auth_put_digest_id(const struct service_options *options, struct slice credentials, struct buf *id)
{
    const char *algorithm = options->digest_algorithm ? options->digest_algorithm : "SHA1";
    uint8_t hash[EVP_MAX_MD_SIZE];
    size_t hash_bytes = 0;
    if (options->refuses_digest || credentials.data == NULL ||
        !EVP_Q_digest(NULL, algorithm, NULL, credentials.data, credentials.len, hash, &hash_bytes)) {
        return false;
    }
    buf_put_slice(id, slice_cut(&credentials, ':'));
    buf_put_u8(id, ':');
    base64_put(id, slice_of(hash, hash_bytes));
    return true;
}

static bool add_digest(struct auth *auth, struct slice credentials)
{
    const struct service_options *options = &auth->endpoint->context->options;
    struct buf id = {0};
    if (!auth_put_digest_id(options, credentials, &id)) {
        return false;
    }
    struct slice super = slice_of_text(options->super_digest);
    bool is_super = super.len == id.len && CRYPTO_memcmp(super.data, id.data, id.len) == 0;
    bool added = auth_add_identity(auth, SCHEME_DIGEST, buf_slice(&id)) &&
                 (!is_super || auth_add_identity(auth, SCHEME_SUPER, SLICE_LITERAL("")));
    buf_free(&id);
    return added;
}

/* Counts the check, and returns whether the client may stay. */
static bool check_ensemble(struct service_context *context, struct slice name)
{
    if (context->options.ensemble_names == NULL || name.len == 0) {
        context->metrics.ensemble_checks_skipped++;
        return true;
    }
    for (struct slice names = slice_of_text(context->options.ensemble_names); names.len > 0;) {
        if (slice_equal(slice_trim(slice_cut(&names, ',')), name)) {
            context->metrics.ensemble_checks_passed++;
            return true;
        }
    }
    context->metrics.ensemble_checks_failed++;
    return false;
}

void auth_answer(struct auth *auth, const struct request *request, const struct wire_request *fields)
{
    struct service_context *context = auth->endpoint->context;
    bool names_ensemble = context->options.ensemble_scheme && slice_is(fields->scheme, "ensemble");
    if (names_ensemble && !check_ensemble(context, fields->data)) {
        /* With no reply, as in ZooKeeper, so that the client goes on to its next server. */
        auth_note_failure(auth, "it asks for another ensemble than ensembleAuthName names");
        endpoint_finish(auth->endpoint);
        return;
    }
    /* The address and the certificate are identities from the start, and asking for them changes nothing. */
    bool is_held =
        slice_is(fields->scheme, "ip") || (slice_is(fields->scheme, "x509") && auth_has(auth, SCHEME_X509));
    bool accepted =
        slice_is(fields->scheme, "digest") ? add_digest(auth, fields->data) : is_held || names_ensemble;
    size_t start = endpoint_begin_reply(auth->endpoint, request, 0);
    endpoint_end_reply(auth->endpoint, start, accepted ? WIRE_OK : WIRE_AUTH_FAILED);
    if (!accepted) {
        auth_note_failure(auth, "its auth request has an unknown scheme, or is one identity too many");
        endpoint_finish(auth->endpoint);
    }
}

void auth_answer_sasl(struct auth *auth, const struct request *request, struct slice token)
{
    struct endpoint *endpoint = auth->endpoint;
    struct slice answer = SLICE_NULL;
    bool accepted = endpoint->transport->step_sasl &&
                    endpoint->transport->step_sasl(endpoint->view.handle, token, &answer);
    size_t start = endpoint_begin_reply(endpoint, request, 0);
    if (!accepted) {
        bool required = endpoint->context->options.required_schemes & 1U << SCHEME_SASL;
        endpoint_end_reply(endpoint, start, required ? WIRE_SESSION_CLOSED_REQUIRE_AUTH : WIRE_AUTH_FAILED);
        auth_note_failure(auth, "its SASL authentication failed");
        endpoint_finish(endpoint);
    }
    /* Alone among replies, this one has a body even when it fails. */
    buf_put_sized(&endpoint->output, accepted ? answer : SLICE_NULL);
    buf_end_sized(&endpoint->output, start);
}

void auth_list_identities(const struct auth *auth, struct buf *out)
{
    size_t count_at = buf_begin_sized(out);
    uint32_t count = 0;
    for (struct reader in = reader_of(buf_slice(&auth->identities)); in.left > 0; count++) {
        struct slice scheme = reader_sized(&in);
        struct slice id = reader_sized(&in);
        buf_put_sized(out, scheme);
        buf_put_sized(out, auth_user_name(scheme, id));
    }
    buf_patch_u32(out, count_at, count);
}
