/* ZooKeeper lets in whoever has every permission on the root, which by default is anyone. Here that takes
 * admin.snapshot.enabled=true in so many words, and entries that name the caller. */
#include "monitor/snapshot_access.h"

#include "monitor/command_reply.h"
#include "monitor/origin.h"
#include "state/inspect.h"
#include "state/scheme.h"

#include <openssl/crypto.h>

struct asker {
    struct slice scheme;
    struct buf id;
    bool is_super;
};

static bool is_secret(const char *secret, struct slice given)
{
    return secret && strlen(secret) == given.len && CRYPTO_memcmp(secret, given.data, given.len) == 0;
}

/* The header is "digest user:password", "ip" or "x509". False if it proves no identity. */
static bool authenticate(const struct monitor *monitor, const struct http_request *request,
                         const char *header, struct asker *asker)
{
    const struct config *config = monitor->config;
    size_t length = strcspn(header, " ");
    const char *subject = http_client_subject(request);
    asker->scheme = slice_of(header, length);
    if (slice_is(asker->scheme, "digest") && header[length] == ' ') {
        bool hashed = auth_put_digest_id(service_options(monitor->service),
                                         slice_of_text(header + length + 1), &asker->id);
        asker->is_super = is_secret(config->auth.super_digest, buf_slice(&asker->id));
        return hashed;
    }
    if (slice_is(asker->scheme, "x509") && subject) {
        buf_printf(&asker->id, "%s", subject);
        asker->is_super = is_secret(config->auth.x509_super_user, buf_slice(&asker->id));
        return true;
    }
    /* A proxy's address is not its caller's, and anyone can write a header that names another. */
    buf_printf(&asker->id, "%s", request->address);
    return slice_is(asker->scheme, "ip") && !origin_is_proxied(request);
}

/* A client could not use its rights on the root without these either. */
static bool meets_requirements(const struct config *config, const struct http_request *request,
                               const struct asker *asker)
{
    const char *required = config->auth.required_schemes;
    return (required == NULL || config_list_has(required, asker->scheme)) &&
           (!origin_needs_certificate(config) || http_client_subject(request));
}

static bool root_names(const struct monitor *monitor, const struct asker *asker)
{
    struct state_node root;
    ASSERT(state_inspect(cluster_state(monitor->cluster), SLICE_LITERAL("/"), &root));
    struct reader in = reader_of(root.acl);
    unsigned permissions = 0;
    for (int32_t left = reader_i32(&in); left > 0; left--) {
        struct wire_acl entry = wire_read_acl(&in);
        if (!scheme_is_anyone(&entry) && scheme_matches(&entry, asker->scheme, buf_slice(&asker->id))) {
            permissions |= (unsigned)entry.perms;
        }
    }
    return (permissions & WIRE_PERM_ALL) == WIRE_PERM_ALL;
}

bool snapshot_access_admit(const struct monitor *monitor, struct http_request *request)
{
    const struct config *config = monitor->config;
    const char *header = http_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    struct asker asker = {0};
    bool authenticated = header && authenticate(monitor, request, header, &asker);
    bool authorized = authenticated && (asker.is_super || (config_is_set(config, &config->admin.snapshots) &&
                                                           meets_requirements(config, request, &asker) &&
                                                           root_names(monitor, &asker)));
    buf_free(&asker.id);
    if (!authenticated) {
        command_refuse(request, MHD_HTTP_UNAUTHORIZED, "snapshot",
                       header ? "Not authenticated" : "Auth info is missing for the command");
    } else if (!authorized) {
        command_refuse(request, MHD_HTTP_FORBIDDEN, "snapshot",
                       "Not authorized. It takes the super user, or admin.snapshot.enabled=true and an "
                       "identity that the root's ACL names with every permission");
    }
    return authorized;
}
