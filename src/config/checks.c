/* Checks and defaults that involve several settings, and so run once every line is read. */
#include "config/record.h"

#include "base/log.h"

#include <inttypes.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <strings.h>

enum { SESSION_TICKS_MIN = 2, SESSION_TICKS_MAX = 20, SNAPSHOTS_RETAINED_MIN = 3 };
/* A server closes a connection if the leader has not confirmed the session for a third of its timeout, and
 * those confirmations come with heartbeats. */
enum { SESSION_TIMEOUT_MS_MIN = 600 };
#define SCHEMES "digest,ip,sasl,x509"

static void raise_session_bound(const struct config *config, uint32_t *bound_ms)
{
    if (*bound_ms < SESSION_TIMEOUT_MS_MIN && config_is_set(config, bound_ms)) {
        log_warn("%s: %s is raised to %d, the least that Paddock takes",
                 config_origin_of(config, bound_ms)->where, setting_key_of(config, bound_ms),
                 SESSION_TIMEOUT_MS_MIN);
    }
    *bound_ms = MAX(*bound_ms, SESSION_TIMEOUT_MS_MIN);
}

static int settle_sessions(struct config *config, struct error *err)
{
    uint32_t *least = &config->session_timeout_ms_min;
    uint32_t *most = &config->session_timeout_ms_max;
    *least = *least ? *least : SESSION_TICKS_MIN * config->tick_ms;
    *most = *most ? *most : SESSION_TICKS_MAX * config->tick_ms;
    if (*least > *most) {
        return CONFIG_REJECT(config, config_is_set(config, least) ? least : most, err,
                             "the shortest session timeout, %" PRIu32 " ms, is above the longest, %" PRIu32
                             " ms",
                             *least, *most);
    }
    raise_session_bound(config, least);
    raise_session_bound(config, most);
    return 0;
}

/* People set these absurdly high to mean "no limit". */
static void settle_limits(struct config *config)
{
    config->init_limit_ticks = MIN(config->init_limit_ticks, INT32_MAX / config->tick_ms);
    config->sync_limit_ticks = MIN(config->sync_limit_ticks, INT32_MAX / config->tick_ms);
    if (config->request_bytes_max > CONFIG_REQUEST_BYTES_MAX) {
        log_warn("%s: jute.maxbuffer is lowered to %zu, the most that Paddock takes",
                 config_origin_of(config, &config->request_bytes_max)->where, CONFIG_REQUEST_BYTES_MAX);
        config->request_bytes_max = CONFIG_REQUEST_BYTES_MAX;
    }
}

static int check_client_ports(const struct config *config, struct error *err)
{
    const struct config_listener *listeners[] = {&config->client, &config->secure_client};
    for (size_t i = 0; i < ARRAY_COUNT(listeners); i++) {
        if (listeners[i]->port == 0 && config_is_set(config, &listeners[i]->host)) {
            return CONFIG_REJECT(config, &listeners[i]->host, err, "it needs %s too",
                                 setting_key_of(config, &listeners[i]->port));
        }
    }
    if (config->client.port == 0 && config->secure_client.port == 0) {
        if (config->standalone) {
            return error_invalid(err, "%s: clientPort is not set; 2181 is usual", config->path);
        }
        log_warn("%s: clientPort is not set, so this server takes no clients", config->path);
    }
    return 0;
}

/* The Prometheus provider's default port must not open beside the TLS that was asked for. */
static void settle_metrics_ports(struct config *config)
{
    config->secure_metrics.host = config->metrics.host;
    if (config->secure_metrics.port != 0 && !config_is_set(config, &config->metrics.port)) {
        config->metrics.port = 0;
    }
}

/* The admin port's default gives way to whatever else has it. */
static int check_ports_differ(const struct config *config, struct error *err)
{
    bool admin = config->admin.enabled && config_is_set(config, &config->admin.listener.port);
    const struct config_listener *all[] = {&config->quorum,        &config->election, &config->client,
                                           &config->secure_client, &config->metrics,  &config->secure_metrics,
                                           &config->admin.listener};
    for (size_t i = 1; i < ARRAY_COUNT(all) - !admin; i++) {
        for (size_t earlier = 0; earlier < i; earlier++) {
            const struct config_listener *a = all[earlier];
            const struct config_listener *b = all[i];
            bool may_share = a == &config->metrics && b == &config->secure_metrics;
            if (a->port != 0 && a->port == b->port && !may_share &&
                (!a->host || !b->host || strcasecmp(a->host, b->host) == 0)) {
                return CONFIG_REJECT(config, &b->port, err, "%s has port %u too",
                                     setting_key_of(config, &a->port), a->port);
            }
        }
    }
    return 0;
}

static int check_required_schemes(const struct config *config, struct error *err)
{
    const void *source =
        config->auth.require_sasl ? (const void *)&config->auth.require_sasl : &config->auth.enforced_schemes;
    const char *rest = config->auth.required_schemes;
    struct slice scheme = config_list_next(&rest);
    if (scheme.len == 0) {
        return CONFIG_REJECT(config, &config->auth.enforce, err, "it needs enforce.auth.schemes");
    }
    for (; scheme.len > 0; scheme = config_list_next(&rest)) {
        if (!config_list_has(SCHEMES, scheme)) {
            return CONFIG_REJECT(config, source, err, "\"%.*s\" is not one of " SCHEMES, SLICE_ARGS(scheme));
        }
        if (slice_is(scheme, "sasl") && !config->auth.jaas_file) {
            return CONFIG_REJECT(config, source, err,
                                 "SASL needs its users, in java.security.auth.login.config");
        }
    }
    return 0;
}

/* An explicit "false" shows that the operator knows the server to be open. */
static int check_nothing_seems_required(const struct config *config, struct error *err)
{
    if (config_is_set(config, &config->auth.enforce)) {
        return 0;
    }
    if (config->auth.enforced_schemes) {
        return CONFIG_REJECT(config, &config->auth.enforced_schemes, err,
                             "alone it requires nothing; set enforce.auth.enabled to true or false");
    }
    if (config->auth.wished_scheme && !config_is_set(config, &config->auth.require_sasl)) {
        return CONFIG_REJECT(
            config, &config->auth.wished_scheme, err,
            "it requires nothing, in ZooKeeper either, so clients get in without a login; set "
            "sessionRequireClientSASLAuth to true to end that, or to false to keep it");
    }
    return 0;
}

static int settle_digest(struct config *config, struct error *err)
{
    config->auth.digest_scheme |= config->auth.digest_provider;
    if (!config->auth.digest_scheme && config->auth.enforce &&
        config_list_has(config->auth.enforced_schemes, SLICE_LITERAL("digest"))) {
        return CONFIG_REJECT(config, &config->auth.digest_scheme, err,
                             "enforce.auth.schemes names that scheme");
    }
    if (config_is_set(config, &config->auth.digest_algorithm) &&
        !EVP_Q_digest(NULL, config->auth.digest_algorithm, NULL, "", 0, (uint8_t[EVP_MAX_MD_SIZE]){0},
                      NULL)) {
        ERR_clear_error();
        return CONFIG_REJECT(config, &config->auth.digest_algorithm, err,
                             "\"%.100s\" is no hash that OpenSSL has, such as SHA1, SHA-256 or SHA3-256",
                             config->auth.digest_algorithm);
    }
    return 0;
}

static int settle_auth(struct config *config, struct error *err)
{
    const char *digest = config->auth.super_digest;
    if (digest && !strchr(digest, ':')) {
        return CONFIG_REJECT(config, &config->auth.super_digest, err, "it must have the form user:hash");
    }
    if (config->auth.ensemble_names && !config->auth.ensemble_scheme) {
        log_warn(
            "%s: ensembleAuthName has no effect unless an authProvider names EnsembleAuthenticationProvider",
            config_origin_of(config, &config->auth.ensemble_names)->where);
    }
    config->auth.sasl_scheme |= config->auth.jaas_file != NULL;
    config->auth.x509_scheme |= config_uses_tls(config, TLS_FOR_CLIENTS);
    if (!config->auth.require_sasl && !config->auth.enforce) {
        return check_nothing_seems_required(config, err);
    }
    config->auth.required_schemes = config->auth.require_sasl ? "sasl" : config->auth.enforced_schemes;
    return check_required_schemes(config, err);
}

/* Each of the three steps needs the one before it, as in ZooKeeper. */
static int check_quorum_sasl(const struct config *config, struct error *err)
{
    const bool *steps[] = {&config->quorum_sasl.enabled, &config->quorum_sasl.learner_required,
                           &config->quorum_sasl.server_required};
    for (size_t i = 1; i < ARRAY_COUNT(steps); i++) {
        if (*steps[i] && !*steps[i - 1]) {
            return CONFIG_REJECT(config, steps[i], err, "it needs %s=true",
                                 setting_key_of(config, steps[i - 1]));
        }
    }
    if (config->quorum_sasl.enabled && !config->standalone && !config->auth.jaas_file) {
        return CONFIG_REJECT(config, steps[0], err,
                             "it needs a JAAS file, in java.security.auth.login.config");
    }
    return 0;
}

/* Each makes one identity of several principals. */
static int check_principal_parts(const struct config *config, struct error *err)
{
    const bool *removals[] = {&config->kerberos.remove_host, &config->kerberos.remove_realm};
    for (size_t i = 0; i < ARRAY_COUNT(removals); i++) {
        if (*removals[i] && strcmp(config_origin_of(config, removals[i])->value, "true") != 0) {
            return CONFIG_REJECT(config, removals[i], err,
                                 "ZooKeeper takes this for false; write exactly true or false");
        }
    }
    return 0;
}

static int check_admin(const struct config *config, struct error *err)
{
    const char *url = config->admin.command_url;
    if (url[0] != '/' || url[strlen(url) - 1] == '/') {
        return CONFIG_REJECT(config, &config->admin.command_url, err,
                             "it must start with a slash and end without one, as /commands does");
    }
    /* Nothing slows down guessing, so the key itself must withstand it. */
    if (config->admin.console_key && strlen(config->admin.console_key) < 16) {
        return CONFIG_REJECT(config, &config->admin.console_key, err,
                             "it must have 16 characters or more; `openssl rand -hex 16` makes a good one");
    }
    return 0;
}

static int check_audit_file(const struct config *config, struct error *err)
{
    if (config->log.audit_file && !config_is_set(config, &config->auth.audit)) {
        return CONFIG_REJECT(config, &config->log.audit_file, err,
                             "alone it logs nothing; set audit.enable to true or false");
    }
    return 0;
}

int config_settle(struct config *config, struct error *err)
{
    config->data_log_dir = config->data_log_dir ? config->data_log_dir : config->data_dir;
    if (config_is_set(config, &config->snapshot.retain_count)) {
        config->snapshot.retain_count = MAX(config->snapshot.retain_count, SNAPSHOTS_RETAINED_MIN);
    }
    settle_limits(config);
    settle_metrics_ports(config);
    if (settle_sessions(config, err) || check_client_ports(config, err) || check_ports_differ(config, err) ||
        config_settle_tls(config, err) || settle_digest(config, err) || settle_auth(config, err) ||
        check_quorum_sasl(config, err) || check_principal_parts(config, err) || check_admin(config, err) ||
        check_audit_file(config, err)) {
        return err->code;
    }
    return 0;
}
