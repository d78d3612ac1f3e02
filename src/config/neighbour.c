/* A server that follows Apache runs beside one of its members, and serves the same data. */
#include "config/record.h"

#include <stdlib.h>
#include <strings.h>

static bool share_a_port(const struct config_listener *a, const struct config_listener *b)
{
    return a->port != 0 && a->port == b->port && (!a->host || !b->host || strcasecmp(a->host, b->host) == 0);
}

static int check_ports(struct config *config, struct error *err)
{
    const struct config *neighbour = config->neighbour;
    const struct config_listener none = {0};
    const struct config_listener *theirs[] = {&neighbour->client,
                                              &neighbour->secure_client,
                                              &neighbour->quorum,
                                              &neighbour->election,
                                              &neighbour->metrics,
                                              &neighbour->secure_metrics,
                                              neighbour->admin.enabled ? &neighbour->admin.listener : &none};
    /* The default gives way, since Apache may be restarting just now. */
    if (!config_is_set(config, &config->admin.listener.port) && neighbour->admin.enabled) {
        config->admin.enabled &= config->admin.listener.port != neighbour->admin.listener.port;
    }
    const struct config_listener *ours[] = {&config->client,
                                            &config->secure_client,
                                            &config->quorum,
                                            &config->election,
                                            &config->metrics,
                                            &config->secure_metrics,
                                            config->admin.enabled ? &config->admin.listener : &none};
    for (size_t i = 0; i < ARRAY_COUNT(ours); i++) {
        for (size_t j = 0; j < ARRAY_COUNT(theirs); j++) {
            if (share_a_port(ours[i], theirs[j])) {
                return CONFIG_REJECT(
                    config, &ours[i]->port, err,
                    "Apache has port %u, in %s. Choose another; or after the cut-over, remove "
                    "the follow line",
                    ours[i]->port, config->follow);
            }
        }
    }
    return 0;
}

static bool is_same_folder(const char *a, const char *b)
{
    char *real_a = realpath(a, NULL), *real_b = realpath(b, NULL);
    bool same = strcmp(real_a ? real_a : a, real_b ? real_b : b) == 0;
    free(real_a);
    free(real_b);
    return same;
}

static int check_folders(const struct config *config, struct error *err)
{
    const char *const *ours[] = {&config->data_dir, &config->data_log_dir};
    for (size_t i = 0; i < ARRAY_COUNT(ours); i++) {
        if (is_same_folder(*ours[i], config->neighbour->data_dir) ||
            is_same_folder(*ours[i], config->neighbour->data_log_dir)) {
            return CONFIG_REJECT(config, ours[i], err,
                                 "Apache has that folder, in %s. A server that follows it needs its own",
                                 config->follow);
        }
    }
    return 0;
}

/* Left out by mistake, these would open Apache's data to more clients, or change the rules at the cut-over.
 */
static int check_nothing_left_out(const struct config *config, struct error *err)
{
    const struct config *neighbour = config->neighbour;
    const void *const guards[] = {&neighbour->auth.require_sasl,     &neighbour->auth.enforce,
                                  &neighbour->auth.jaas_file,        &neighbour->auth.digest_scheme,
                                  &neighbour->auth.digest_algorithm, &neighbour->auth.allow_failed_sasl,
                                  &neighbour->auth.skip_acl,         &neighbour->auth.audit,
                                  &neighbour->quorum_uses_tls,       &neighbour->quorum_sasl.server_required,
                                  &neighbour->extended_types,        &neighbour->enforce_quota,
                                  &neighbour->request_bytes_max};
    for (size_t i = 0; i < ARRAY_COUNT(guards); i++) {
        const void *ours = (const char *)config + ((const char *)guards[i] - (const char *)neighbour);
        if (config_is_set(neighbour, guards[i]) && !config_is_set(config, ours)) {
            return CONFIG_REJECT(config, &config->follow, err, "Apache has %s, at %s. Set it here too",
                                 setting_key_of(neighbour, guards[i]),
                                 config_origin_of(neighbour, guards[i])->where);
        }
    }
    bool is_private = neighbour->client.host || neighbour->client.port == 0;
    if (is_private && config->client.port != 0 && !config_is_set(config, &config->client.host)) {
        return CONFIG_REJECT(
            config, &config->client.port, err,
            "Apache takes no plain connections on every address. Set clientPortAddress here too");
    }
    if (neighbour->secure_client.host && config->secure_client.port != 0 &&
        !config_is_set(config, &config->secure_client.host)) {
        return CONFIG_REJECT(config, &config->secure_client.port, err,
                             "Apache takes TLS only on %s. Set secureClientPortAddress here too",
                             neighbour->secure_client.host);
    }
    return 0;
}

int config_settle_neighbour(struct config *config, struct error *err)
{
    const struct config *neighbour = config->neighbour;
    if (neighbour->follow) {
        return CONFIG_REJECT(config, &config->follow, err,
                             "that file has a follow line too. Name Apache's own");
    }
    if (neighbour->standalone) {
        return CONFIG_REJECT(
            config, &config->follow, err,
            "a standalone Apache has no port for observers. Stop it, and run `paddock server %s`",
            config->follow);
    }
    /* Apache's leader would take more from us, and its followers could then not read their own log. */
    config->request_bytes_max = MIN(config->request_bytes_max, neighbour->request_bytes_max);
    return check_folders(config, err) || check_ports(config, err) || check_nothing_left_out(config, err)
               ? err->code
               : 0;
}

static bool is_same_listener(const struct config_listener *a, const struct config_listener *b)
{
    return a->port == b->port && strcmp(a->host ? a->host : "", b->host ? b->host : "") == 0;
}

bool config_is_same_neighbour(const struct config *a, const struct config *b)
{
    return a->myid == b->myid && is_same_listener(&a->client, &b->client) &&
           is_same_listener(&a->secure_client, &b->secure_client) &&
           is_same_listener(&a->election, &b->election) && is_same_folder(a->data_dir, b->data_dir) &&
           is_same_folder(a->data_log_dir, b->data_log_dir);
}
