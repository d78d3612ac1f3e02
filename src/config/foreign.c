/* Keys that set no field of their own. Most tune Apache ZooKeeper's insides and mean nothing here. But one
 * that an operator relies on for security or for the quorum must never be passed over in silence. */
#include "config/record.h"

#include "base/log.h"

#include <ctype.h>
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
    "serializeLastProcessedZxid.enabled", "datadir.autocreate", "db.autocreate",
    /* Its election and replication */
    "cnxTimeout", "quorumCnxnTimeoutMs", "quorum.cnxn.threads.size", "electionPortBindRetry", "fastleader.*",
    "leader.*", "learner.*", "follower.*", "observer.*", "observerMaster*", "connectToLearnerMasterLimit",
    "leaderConnectDelayDuringRetryMs", "forward_learner_requests_to_commit_processor_disabled", "syncEnabled",
    "multiAddress.*", "quorum.auth.*.saslLoginContext", "quorum.auth.kerberos.servicePrincipal",
    /* Java, Jetty and logging */
    "jvm.pause.*", "jmx.*", "log.*", "root.logger", "console.threshold", "tracelog.*", "audit.impl.class",
    "jaasLoginRenew", "fips-mode", "admin.httpVersion", "admin.rateLimiterIntervalInMS", "admin.snapshot.enabled",
    "admin.restore.enabled", "metricsProvider.exportJvmInfo", "metricsProvider.numWorkerThreads",
    "metricsProvider.maxQueueSize", "metricsProvider.workerShutdownTimeoutMs", "metricsProvider.httpVersion",
    "ssl*.protocol", "ssl*.sslProvider", "ssl*.handshakeDetectionTimeoutMillis", "ssl*.allowReverseDnsLookup",
    /* The Java client, which shares JVMFLAGS with the server */
    "clientCnxnSocket", "client.secure", "sasl.client*", "request.timeout", "disableAutoWatchReset",
    "server.principal", "server.realm",
};

/* A value other than the harmless one gets a warning, or stops the start. The first match counts. */
static const struct rule {
    const char *key;
    const char *harmless; /* NULL if no value is */
    enum { WARN, REFUSE } otherwise;
    const char *why;
} rules[] = {
    {"forceSync",                "yes",   WARN, "Paddock syncs every write before it acknowledges it"},
    {"leaderServes",             "yes",   WARN, "Paddock's leader always serves clients"},
    {"sslQuorumReloadCertFiles", "false", WARN, "send SIGHUP to reload certificates"},
    {"client.certReload",        "false", WARN, "send SIGHUP to reload certificates"},
    {"znode.container.maxNeverUsedIntervalMs", "0", WARN, "a container that never had a child is kept"},
    {"requireClientAuthScheme",  NULL,    WARN, "ZooKeeper ignores it too; sessionRequireClientSASLAuth=true works"},

    {"electionAlg",                "3",     REFUSE, "other election algorithms"},
    {"group.*",                    NULL,    REFUSE, "hierarchical quorums"},
    {"weight.*",                   NULL,    REFUSE, "weighted quorums"},
    {"oraclePath",                 NULL,    REFUSE, "oracle quorums"},
    {"quorum.auth.enableSasl",     "false", REFUSE, "SASL between servers; sslQuorum authenticates them"},
    {"quorum.auth.*RequireSasl",   "false", REFUSE, "SASL between servers; sslQuorum authenticates them"},
    {"kerberos.*",                 "false", REFUSE, "Kerberos"},
    {"requireKerberosConfig",      "false", REFUSE, "Kerberos"},
    {"security.auth_to_local",     NULL,    REFUSE, "Kerberos"},
    {"kinit",                      NULL,    REFUSE, "Kerberos"},
    {"allowSaslFailedClients",     "false", REFUSE, "serving a client whose SASL login failed"},
    {"letAnySaslUserDoX",          NULL,    REFUSE, "rights for every SASL user"},
    {"ensembleAuthName",           NULL,    REFUSE, "the ensemble auth scheme"},
    {"superUser.*",                NULL,    REFUSE, "more than one SASL super user"},
    {"emulate353TTLNodes",         "false", REFUSE, "the TTL nodes of ZooKeeper 3.5.3"},
    {"portUnification",            "false", REFUSE, "TLS and plain text on one port"},
    {"*.portUnification",          "false", REFUSE, "TLS and plain text on one port"},
    {"admin.forceHttps",           "false", REFUSE, "TLS on the admin port"},
    {"admin.needClientAuth",       "false", REFUSE, "TLS on the admin port"},
    {"metricsProvider.httpsPort",  NULL,    REFUSE, "TLS on the metrics port"},
    {"metricsProvider.ssl.*",      NULL,    REFUSE, "TLS on the metrics port"},
    {"ssl*.crl",                   "false", REFUSE, "certificate revocation lists"},
    {"ssl*.ocsp",                  "false", REFUSE, "OCSP"},
    {"ssl.authProvider",           "x509",  REFUSE, "other auth schemes for certificates than x509"},
    {"ssl*.context.supplier.class",               NULL,    REFUSE, "Java classes that supply TLS"},
    {"ssl.clientHostnameVerification",            "false", REFUSE, "checking a client's host name"},
    {"DigestAuthenticationProvider.enabled",      "true",  REFUSE, "switching the digest scheme off"},
    {"DigestAuthenticationProvider.digestAlg",    "SHA1",  REFUSE, "other digests than SHA1"},
    {"SASLAuthenticationProvider.superPassword",  NULL,    REFUSE, "this password; name a JAAS user as superUser"},
    {"IPAuthenticationProvider.usexforwardedfor", "false", REFUSE, "X-Forwarded-For"},
};
/* clang-format on */

/* Even a key that nobody knows stops the start if it is of these families. */
static const char *const guarded[] = {"ssl*", "quorum.auth.*", "enforce.auth.*", "*AuthenticationProvider.*"};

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

/* Levenshtein's distance, blind to letter case. */
static size_t distance(const char *a, const char *b)
{
    size_t row[PROPERTY_SHOWN_KEY_BYTES_MAX + 1];
    size_t a_length = strnlen(a, PROPERTY_SHOWN_KEY_BYTES_MAX);
    for (size_t i = 0; i <= a_length; i++) {
        row[i] = i;
    }
    for (; *b; b++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= a_length; i++) {
            size_t replaced = diagonal + (tolower((unsigned char)a[i - 1]) != tolower((unsigned char)*b));
            diagonal = row[i];
            row[i] = MIN(replaced, MIN(row[i], row[i - 1]) + 1);
        }
    }
    return row[a_length];
}

struct nearest {
    const char *key;
    size_t distance;
};

static void consider(const char *key, const char *candidate, struct nearest *best)
{
    size_t found = strchr(candidate, '*') ? SIZE_MAX : distance(key, candidate);
    if (found < best->distance) {
        *best = (struct nearest){candidate, found};
    }
}

static const char *nearest_key(const char *key)
{
    struct nearest best = {.distance = SIZE_MAX};
    consider(key, "server.N", &best);
    for (size_t i = 0; setting_key_at(i); i++) {
        consider(key, setting_key_at(i), &best);
    }
    for (size_t i = 0; i < ARRAY_COUNT(rules); i++) {
        consider(key, rules[i].key, &best);
    }
    for (size_t i = 0; i < ARRAY_COUNT(meaningless); i++) {
        consider(key, meaningless[i], &best);
    }
    return best.key;
}

static int apply_unknown(const struct property *property, struct error *err)
{
    struct slice shown = property_shown_key(property);
    char key[PROPERTY_SHOWN_KEY_BYTES_MAX + 1] = "";
    memcpy(key, shown.data, shown.len);
    const char *cut = property->key[shown.len] ? "..." : "";
    const char *nearest = nearest_key(strncasecmp(key, "zookeeper.", 10) == 0 ? key + 10 : key);
    if (matches_any(guarded, ARRAY_COUNT(guarded), key)) {
        return error_invalid(err, "%s: unknown security setting \"%s%s\"; the nearest known key is %s",
                             property->where, key, cut, nearest);
    }
    log_warn("%s: unknown key \"%s%s\" is ignored; the nearest known key is %s", property->where, key, cut,
             nearest);
    return 0;
}

static void note_meaningless(const struct property *property, struct config *config)
{
    buf_printf(&config->record->meaningless, "# %.*s is accepted, and has no meaning in Paddock\n",
               SLICE_ARGS(property_shown_key(property)));
}

static int apply_rule(const struct rule *rule, const struct property *property, struct config *config,
                      struct error *err)
{
    if (rule->harmless && strcasecmp(property->value, rule->harmless) == 0) {
        note_meaningless(property, config);
    } else if (rule->otherwise == WARN) {
        log_warn("%s: %s is ignored: %s", property->where, property->key, rule->why);
    } else if (property->value[0] != '\0') {
        return property_reject(property, err, "Paddock does not implement %s", rule->why);
    }
    return 0;
}

static int apply_auth_provider(const struct property *property, struct config *config, struct error *err)
{
    static const char always_on[] =
        AUTH_PACKAGE "DigestAuthenticationProvider," AUTH_PACKAGE "IPAuthenticationProvider";
    struct slice class = slice_of_text(property->value);
    if (slice_is(class, AUTH_PACKAGE "SASLAuthenticationProvider")) {
        config->auth.sasl_scheme = true;
    } else if (slice_is(class, AUTH_PACKAGE "X509AuthenticationProvider")) {
        config->auth.x509_scheme = true;
    } else if (class.len > 0 && !config_list_has(always_on, class)) {
        return property_reject(property, err, "Paddock does not implement the auth provider %.200s",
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

int foreign_key_apply(struct property *property, struct config *config, struct error *err)
{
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
    for (size_t i = 0; i < ARRAY_COUNT(rules); i++) {
        if (matches(rules[i].key, property->key)) {
            return apply_rule(&rules[i], property, config, err);
        }
    }
    return apply_unknown(property, err);
}
