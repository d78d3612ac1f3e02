#include "datadir/settings.h"

enum { STANDALONE_ID = 1, LEFT_OVER_MS_MAX = INT32_MAX };

static unsigned rules_of(const struct config *config)
{
    return (config->auth.skip_acl ? STATE_SKIP_ACL : 0U) |
           (config->enforce_quota ? STATE_ENFORCE_QUOTA : 0U) |
           (config->extended_types ? STATE_EXTENDED_TYPES : 0U) |
           (config->auth.sasl_scheme ? STATE_SASL_SCHEME : 0U) |
           (config->auth.x509_scheme ? STATE_X509_SCHEME : 0U) |
           (config->reconfig_enabled ? STATE_RECONFIG : 0U);
}

struct cluster_options settings_for_cluster(const struct config *config)
{
    struct cluster_options options = cluster_default_options();
    options.standalone = config->standalone;
    options.server_id = config->standalone ? STANDALONE_ID : config->myid;
    options.members = config->standalone ? (struct members){1, {{.id = STANDALONE_ID}}} : config->members;
    options.edited_members = config->edited_members;
    options.lines_version = config->dynamic_version;
    options.rules = rules_of(config);
    options.election_timeout_ms = config->election_timeout_ms;
    options.catch_up_timeout_ms =
        (uint32_t)MIN((uint64_t)config->init_limit_ticks * config->tick_ms, UINT32_MAX);
    /* A leader lasts syncLimit ticks without its followers, and they as long without it. */
    const struct config *apache = config->neighbour ? config->neighbour : config;
    uint64_t left_over_ms = (2 * (uint64_t)apache->sync_limit_ticks + 2) * apache->tick_ms;
    options.left_over_ms = apache->standalone ? 0 : (uint32_t)MIN(left_over_ms, LEFT_OVER_MS_MAX);
    options.snapshot_writes = config->snapshot.after_writes;
    options.snapshot_bytes_max = (uint64_t)config->snapshot.after_kib * KIB;
    options.snapshots_kept = MAX(options.snapshots_kept, config->snapshot.retain_count);
    return options;
}
