/* ZooKeeper's keys that set no field of their own. Most tune its insides and mean nothing here. But one that
 * an operator relies on for security or for the quorum must never be passed over in silence. */
#include "config/record.h"

#include "base/log.h"

#include <fnmatch.h>
#include <strings.h>

#define AUTH_PACKAGE "org.apache.zookeeper.server.auth."
#define METRICS_PACKAGE "org.apache.zookeeper.metrics."

enum { METRICS_PORT_DEFAULT = 7000 };

/* Keys here are patterns, in which "*" stands for any text. */
/* clang-format off */
static const char *const meaningless[] = {
    /* The server's threads, queues, caches and throttles */
    "globalOutstandingLimit", "commitProcessor.*", "nio.*", "netty.*", "serverCnxnFactory", "connection_throttle_*",
    "request_throttle*", "request_stale_*", "throttled_op_wait_time", "largeRequest*", "flushDelay", "maxBatchSize",
    "maxWriteQueuePollTime", "maxResponseCacheSize", "maxGetChildrenResponseCacheSize", "bitHashCacheSize",
    "watchManagerName", "watcherClean*", "maxInProcessingDeadWatchers", "intBufferStartingSizeBytes", "pathStats.*",
    "messageTracker.*", "enableEagerACLCheck", "closeSessionTxn.enabled", "clientPortListenBacklog",
    "clientTcpKeepAlive", "tcpKeepAlive", "localSessionsEnabled", "localSessionsUpgradingEnabled",
    "jute.maxbuffer.extrasize",
    /* Its files */
    "autopurge.purgeInterval", "preAllocSize", "snapshot.compression.method", "snapshot.trust.empty",
    "snapshotSizeFactor", "txnLogSizeLimitInKb", "commitLogCount", "digest.enabled", "forceSnapshotSync",
    "serializeLastProcessedZxid.enabled", "emulate353TTLNodes",
    /* Its election and replication */
    "cnxTimeout", "quorumCnxnTimeoutMs", "quorum.cnxn.threads.size", "electionPortBindRetry", "fastleader.*",
    "leader.*", "learner.*", "follower.*", "observer.*", "observerMaster*", "connectToLearnerMasterLimit",
    "leaderConnectDelayDuringRetryMs", "forward_learner_requests_to_commit_processor_disabled", "syncEnabled",
    "multiAddress.*",
    /* Java, Jetty and logging */
    "jvm.pause.*", "jmx.*", "log.*", "root.logger", "console.threshold", "tracelog.*", "audit.impl.class",
    "jaasLoginRenew", "fips-mode", "admin.httpVersion",
    "admin.restore.enabled", "metricsProvider.exportJvmInfo", "metricsProvider.numWorkerThreads",
    "metricsProvider.maxQueueSize", "metricsProvider.workerShutdownTimeoutMs", "metricsProvider.httpVersion",
    "IPAuthenticationProvider.usexforwardedfor",
    "ssl*.protocol", "ssl*.sslProvider", "ssl*.handshakeDetectionTimeoutMillis", "ssl*.allowReverseDnsLookup",
    /* Its Kerberos login, which runs ahead of need */
    "kerberos.minReLoginTimeMs", "requireKerberosConfig",
    /* The Java client, which shares JVMFLAGS with the server */
    "clientCnxnSocket", "client.secure", "sasl.client*", "request.timeout", "disableAutoWatchReset",
    "server.principal", "server.realm",
    /* Kafka's client, which shares KAFKA_OPTS with it */
    "set.acl", "ssl.client.enable", "ssl.endpoint.identification.algorithm",
};

/* A value other than the harmless one gets a warning, or stops the start. The first match counts. */
static const struct rule {
    const char *key;
    const char *harmless; /* NULL if no value is */
    enum { WARN, REFUSE, GUARD } otherwise; /* GUARD refuses too, for a key about access */
    const char *why;
} rules[] = {
    {"forceSync",                "yes",   WARN, "Paddock syncs every write before it acknowledges it"},
    {"kinit",                    NULL,    WARN, "Paddock gets tickets with a keytab, and renews no ticket cache"},
    {"leaderServes",             "yes",   WARN, "Paddock's leader always serves clients"},
    {"oraclePath",               "",      WARN, "Paddock needs a majority, so of two voters both must be up"},
    {"com.sun.net.ssl.checkRevocation", "false", WARN, "as in ZooKeeper 3.9; set ssl.crl and ssl.quorum.crl"},
    {"znode.container.maxNeverUsedIntervalMs", "0", WARN, "a container that never had a child is kept"},

    {"electionAlg",                "3",     REFUSE, "other election algorithms"},
    {"ssl.authProvider",           "x509",  GUARD,  "other auth schemes for certificates than x509"},
    {"ssl*.context.supplier.class",               NULL,    GUARD,  "Java classes that supply TLS"},
};
/* clang-format on */

static bool matches(const char *pattern, const char *key)
{
    return fnmatch(pattern, key, FNM_CASEFOLD) == 0;
}

static bool matches_any(const char *const *patterns, size_t count, const char *key)
{
    while (count > 0 && !matches(patterns[count - 1], key)) {
        count--;
    }
    return count > 0;
}

bool foreign_key_is_meaningless(const char *key)
{
    return matches_any(meaningless, ARRAY_COUNT(meaningless), key);
}

static const struct rule *rule_for(const char *key)
{
    for (size_t i = 0; i < ARRAY_COUNT(rules); i++) {
        if (matches(rules[i].key, key)) {
            return &rules[i];
        }
    }
    return NULL;
}

static bool is_harmless(const struct rule *rule, const char *value)
{
    return rule->harmless && strcasecmp(value, rule->harmless) == 0;
}

bool foreign_key_is_known(const char *key)
{
    return matches("authProvider.*", key) || matches("superUser.*", key) ||
           matches("metricsProvider.className", key) || foreign_key_is_meaningless(key) || rule_for(key);
}

bool foreign_key_is_harmless(const char *key, const char *value)
{
    static const char *const off_by_default[] = {"allowSaslFailedClients", "kerberos.*", "quorum.auth.*Sasl"};
    if (strcasecmp(value, "false") == 0 && matches_any(off_by_default, ARRAY_COUNT(off_by_default), key)) {
        return true;
    }
    const struct rule *rule = rule_for(key);
    return foreign_key_is_meaningless(key) || (rule && is_harmless(rule, value));
}

struct known_key foreign_key_at(size_t index)
{
    if (index < ARRAY_COUNT(rules)) {
        return (struct known_key){rules[index].key, rules[index].otherwise == GUARD};
    }
    index -= ARRAY_COUNT(rules);
    return (struct known_key){index < ARRAY_COUNT(meaningless) ? meaningless[index] : NULL, false};
}

static void note_meaningless(const struct property *property, struct config *config)
{
    if (config_list_has("root.logger,console.threshold,log.threshold", slice_of_text(property->key))) {
        return; /* These are log_level_inherit's. */
    }
    buf_printf(&config->record->meaningless, "# %.*s is accepted, and has no meaning in Paddock\n",
               SLICE_ARGS(property_shown_key(property->key)));
}

static int apply_rule(const struct rule *rule, const struct property *property, struct config *config,
                      struct error *err)
{
    if (is_harmless(rule, property->value)) {
        note_meaningless(property, config);
    } else if (rule->otherwise == WARN) {
        log_warn("%s: %s is ignored: %s", property->where, property->key, rule->why);
    } else if (property->value[0] != '\0') {
        return PROPERTY_REJECT(property, err, "Paddock does not implement %s", rule->why);
    }
    return 0;
}

static int apply_auth_provider(const struct property *property, struct config *config, struct error *err)
{
    struct slice class = slice_of_text(property->value);
    if (slice_is(class, AUTH_PACKAGE "SASLAuthenticationProvider")) {
        config->auth.sasl_scheme = true;
    } else if (slice_is(class, AUTH_PACKAGE "X509AuthenticationProvider")) {
        config->auth.x509_scheme = true;
    } else if (slice_is(class, AUTH_PACKAGE "EnsembleAuthenticationProvider")) {
        config->auth.ensemble_scheme = true;
    } else if (slice_is(class, AUTH_PACKAGE "DigestAuthenticationProvider")) {
        config->auth.digest_provider = true;
    } else if (class.len > 0 && !slice_is(class, AUTH_PACKAGE "IPAuthenticationProvider")) {
        return PROPERTY_REJECT(property, err, "Paddock does not implement the auth provider %.200s",
                               property->value);
    }
    return 0;
}

static void apply_metrics_provider(const struct property *property, struct config *config)
{
    if (strcmp(property->value, METRICS_PACKAGE "prometheus.PrometheusMetricsProvider") == 0) {
        config->metrics.port = config->metrics.port ? config->metrics.port : METRICS_PORT_DEFAULT;
    } else if (!matches("org.apache.zookeeper.*", property->value)) {
        log_warn("%s: %s is ignored: Paddock loads no Java classes", property->where, property->key);
    }
}

/* Our forgiving reading must not make a super user of anyone whom ZooKeeper would not. */
static int apply_super_user(const struct property *property, struct config *config, struct error *err)
{
    if (strncmp(property->key, "superUser.", strlen("superUser.")) != 0 || property->loosely_read ||
        property->hash) {
        return PROPERTY_REJECT(
            property, err,
            "ZooKeeper reads this otherwise; write superUser.NAME=user, with no comment or "
            "invisible character");
    }
    if (property->overwritten) {
        return PROPERTY_REJECT(property, err, "a script overwrites that variable, and so drops this flag");
    }
    if (property->value[0] != '\0') {
        buf_put(&config->record->sasl_super_users, property->value, strlen(property->value) + 1);
        config_format_line(property->key, property->value, &config->record->meaningless);
    }
    return 0;
}

int foreign_key_apply(struct property *property, struct config *config, struct error *err)
{
    if (matches("superUser.*", property->key)) {
        return apply_super_user(property, config, err);
    }
    property_cut_comment(property);
    if (matches("authProvider.*", property->key)) {
        return apply_auth_provider(property, config, err);
    }
    if (matches("metricsProvider.className", property->key)) {
        apply_metrics_provider(property, config);
        return 0;
    }
    if (foreign_key_is_meaningless(property->key)) {
        note_meaningless(property, config);
        return 0;
    }
    return apply_rule(rule_for(property->key), property, config, err);
}
