/* The one table of settings: each key's field, the kind of its value, and its range. */
#include "config/record.h"

#include "base/log.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

enum kind {
    NUMBER,          /* uint32_t */
    NUMBER_OR_UNSET, /* the same, where -1 asks for the default */
    PORT,            /* uint16_t */
    BOOLEAN,
    YES_NO, /* bool */
    HOST,   /* this and the rest: const char * */
    PATH,
    TEXT,
    SECRET,
    SECRET_WORD, /* holds no blank, so a comment may follow */
};

struct setting {
    const char *key;
    size_t offset;
    enum kind kind;
    uint32_t least, most;
    const char *choices; /* a comma list for TEXT, or NULL */
    bool about_access;   /* so that a slip in its key stops the start */
    bool may_be_empty;   /* which asks for the default, as it does for any text */
    bool grants;         /* any value but the default lets more in */
};

#define AT(field) .offset = offsetof(struct config, field)
#define RANGE(low, high) .least = (low), .most = (high)
#define FROM(low) RANGE(low, INT32_MAX)
#define ACCESS .about_access = true
#define GRANT ACCESS, .grants = true
#define OPTIONAL .may_be_empty = true
#define HOUR_MS 3600000

/* clang-format off */
#define STORE_SETTINGS(prefix, store) \
    {prefix ".location",     AT(store.location),      PATH, ACCESS}, \
    {prefix ".type",         AT(store.type),          TEXT}, \
    {prefix ".password",     AT(store.password),      SECRET, ACCESS}, \
    {prefix ".passwordPath", AT(store.password_path), PATH, ACCESS}

#define TLS_SETTINGS(prefix, tls) \
    STORE_SETTINGS(prefix ".keyStore", tls.key_store), \
    STORE_SETTINGS(prefix ".trustStore", tls.trust_store), \
    {prefix ".enabledProtocols", AT(tls.protocols),     TEXT, ACCESS}, \
    {prefix ".ciphersuites",     AT(tls.cipher_suites), TEXT, ACCESS}

#define CERTIFICATE_CHECKS(prefix, tls) \
    {prefix ".clientAuth",           AT(tls.client_auth), TEXT, .choices = "need,want,none", GRANT}, \
    {prefix ".hostnameVerification", AT(tls.verify_host), BOOLEAN, GRANT}, \
    {prefix ".crl",                  AT(tls.crl),         BOOLEAN, ACCESS, OPTIONAL}, \
    {prefix ".ocsp",                 AT(tls.ocsp),        BOOLEAN, ACCESS, OPTIONAL}

static const struct setting settings[] = {
    {"dataDir",                 AT(data_dir),                    PATH},
    {"dataLogDir",              AT(data_log_dir),                PATH},
    {"follow",                  AT(follow),                      PATH},
    {"clientPort",              AT(client.port),                 PORT},
    {"clientPortAddress",       AT(client.host),                 HOST, ACCESS},
    {"secureClientPort",        AT(secure_client.port),          PORT, ACCESS},
    {"secureClientPortAddress", AT(secure_client.host),          HOST, ACCESS},
    {"tickTime",                AT(tick_ms),                     NUMBER, RANGE(1, HOUR_MS)},
    {"initLimit",               AT(init_limit_ticks),            NUMBER, FROM(1)},
    {"syncLimit",               AT(sync_limit_ticks),            NUMBER, FROM(1)},
    {"electionTimeoutMs",       AT(election_timeout_ms),         NUMBER, RANGE(300, HOUR_MS)},
    {"commitPollUs",            AT(commit_poll_us),              NUMBER, RANGE(0, 100000)},
    {"minSessionTimeout",       AT(session_timeout_ms_min),      NUMBER_OR_UNSET, FROM(1)},
    {"maxSessionTimeout",       AT(session_timeout_ms_max),      NUMBER_OR_UNSET, FROM(1)},
    {"treeMemoryLimitInMb",     AT(tree_memory_mib),             NUMBER, FROM(0)},
    {"ioThreads",               AT(io_threads),                  NUMBER, RANGE(0, 64)},
    {"maxCnxns",                AT(connections_max),             NUMBER_OR_UNSET, FROM(0)},
    {"maxClientCnxns",          AT(connections_per_address_max), NUMBER_OR_UNSET, FROM(0)},
    {"jute.maxbuffer",          AT(request_bytes_max),           NUMBER, FROM(1024)},
    {"extendedTypesEnabled",    AT(extended_types),              BOOLEAN},
    {"enforceQuota",            AT(enforce_quota),               BOOLEAN},
    {"readonlymode.enabled",    AT(read_only_mode),              BOOLEAN},

    {"znode.container.checkIntervalMs", AT(container.check_interval_ms), NUMBER, FROM(1)},
    {"znode.container.maxPerMinute",    AT(container.per_minute_max),    NUMBER, FROM(1)},

    {"datadir.autocreate",        AT(autocreate),            BOOLEAN},
    {"db.autocreate",             AT(autocreate_db),         BOOLEAN},
    {"snapCount",                 AT(snapshot.after_writes), NUMBER, FROM(1)},
    {"snapSizeLimitInKb",         AT(snapshot.after_kib),    NUMBER_OR_UNSET, RANGE(0, UINT32_MAX)},
    {"autopurge.snapRetainCount", AT(snapshot.retain_count), NUMBER, FROM(0)},
    {"historyRetainSeconds",      AT(history.retain_s),      NUMBER, FROM(0)},
    {"historySizeLimitInMb",      AT(history.size_mib),      NUMBER, FROM(0)},
    {"fsync.warningthresholdms",  AT(sync_warning_ms),       NUMBER, FROM(0)},

    {"standaloneEnabled",    AT(standalone_enabled),       BOOLEAN},
    {"reconfigEnabled",      AT(reconfig_enabled),         BOOLEAN, GRANT},
    {"dynamicConfigFile",    AT(dynamic_file),             PATH},
    {"quorumListenOnAllIPs", AT(quorum_listen_on_all_ips), BOOLEAN, GRANT},

    {"4lw.commands.whitelist",   AT(allowed_words),         TEXT},
    {"admin.enableServer",       AT(admin.enabled),         BOOLEAN, ACCESS},
    {"admin.serverAddress",      AT(admin.listener.host),   HOST},
    {"admin.serverPort",         AT(admin.listener.port),   PORT},
    {"admin.commandURL",         AT(admin.command_url),     TEXT},
    {"admin.consoleKey",         AT(admin.console_key),     SECRET_WORD, ACCESS},
    {"admin.idleTimeout",        AT(admin.idle_timeout_ms), NUMBER, FROM(0)},
    {"metricsProvider.httpHost", AT(metrics.host),          HOST},
    {"metricsProvider.httpPort", AT(metrics.port),          PORT},

    {"admin.snapshot.enabled",        AT(admin.snapshots),            BOOLEAN},
    {"admin.rateLimiterIntervalInMS", AT(admin.snapshot_interval_ms), NUMBER, FROM(0)},
    {"metricsShowNamespaces",         AT(metrics_show_namespaces),    BOOLEAN},

    {"logLevel",      AT(log.level),      TEXT, .choices = "debug,info,warn,error,off"},
    {"logFormat",     AT(log.format),     TEXT, .choices = "text,json"},
    {"logFile",       AT(log.file),       PATH},
    {"audit.logFile", AT(log.audit_file), PATH, ACCESS},

    {"skipACL",                                  AT(auth.skip_acl),         YES_NO, GRANT},
    {"DigestAuthenticationProvider.superDigest", AT(auth.super_digest),     SECRET_WORD, GRANT},
    {"superUser",                                AT(auth.sasl_super_user),  TEXT, GRANT},
    {"DigestAuthenticationProvider.enabled",     AT(auth.digest_scheme),    BOOLEAN, ACCESS, OPTIONAL},
    {"DigestAuthenticationProvider.digestAlg",   AT(auth.digest_algorithm), TEXT, ACCESS},
    {"ensembleAuthName",                         AT(auth.ensemble_names),   TEXT, ACCESS},
    {"X509AuthenticationProvider.superUser",     AT(auth.x509_super_user),  TEXT, GRANT},
    {"java.security.auth.login.config",          AT(auth.jaas_file),        PATH, ACCESS},
    {"sasl.serverconfig",                        AT(auth.jaas_section),     TEXT, GRANT},
    {"sessionRequireClientSASLAuth",             AT(auth.require_sasl),     BOOLEAN, ACCESS},
    {"enforce.auth.enabled",                     AT(auth.enforce),          BOOLEAN, ACCESS},
    {"enforce.auth.schemes",                     AT(auth.enforced_schemes), TEXT, ACCESS},
    {"requireClientAuthScheme",                  AT(auth.wished_scheme),    TEXT, ACCESS},
    {"audit.enable",                             AT(auth.audit),            BOOLEAN, ACCESS},

    {"allowSaslFailedClients",                   AT(auth.allow_failed_sasl),   BOOLEAN, GRANT},
    {"letAnySaslUserDoX",                        AT(auth.any_sasl_user),       TEXT, GRANT},
    {"SASLAuthenticationProvider.superPassword", AT(auth.sasl_super_password), SECRET, GRANT},

    {"java.security.krb5.conf",           AT(kerberos.config_file),        PATH},
    {"security.auth_to_local",            AT(kerberos.auth_to_local),      TEXT, GRANT},
    {"kerberos.removeHostFromPrincipal",  AT(kerberos.remove_host),        BOOLEAN, GRANT},
    {"kerberos.removeRealmFromPrincipal", AT(kerberos.remove_realm),       BOOLEAN, GRANT},
    {"kerberos.canonicalizeHostNames",    AT(kerberos.canonicalize_hosts), BOOLEAN, GRANT},

    {"quorum.auth.enableSasl",                AT(quorum_sasl.enabled),           BOOLEAN, ACCESS},
    {"quorum.auth.learnerRequireSasl",        AT(quorum_sasl.learner_required),  BOOLEAN, ACCESS},
    {"quorum.auth.serverRequireSasl",         AT(quorum_sasl.server_required),   BOOLEAN, ACCESS},
    {"quorum.auth.learner.saslLoginContext",  AT(quorum_sasl.learner_section),   TEXT, GRANT},
    {"quorum.auth.server.saslLoginContext",   AT(quorum_sasl.server_section),    TEXT, GRANT},
    {"quorum.auth.kerberos.servicePrincipal", AT(quorum_sasl.service_principal), TEXT, ACCESS},

    TLS_SETTINGS("ssl", tls),
    CERTIFICATE_CHECKS("ssl", tls),
    {"ssl.clientHostnameVerification", AT(tls.verify_client_host), BOOLEAN, ACCESS, OPTIONAL},
    {"client.portUnification",         AT(client_unified),         BOOLEAN, GRANT, OPTIONAL},
    {"client.certReload",              AT(tls.reloads),            BOOLEAN, OPTIONAL},

    {"sslQuorum", AT(quorum_uses_tls), BOOLEAN, ACCESS},
    TLS_SETTINGS("ssl.quorum", quorum_tls),
    CERTIFICATE_CHECKS("ssl.quorum", quorum_tls),
    {"ssl.quorum.clientHostnameVerification", AT(quorum_tls.verify_client_host), BOOLEAN, GRANT},
    {"portUnification",                       AT(quorum_unified),                BOOLEAN, GRANT, OPTIONAL},
    {"sslQuorumReloadCertFiles",              AT(quorum_tls.reloads),            BOOLEAN, OPTIONAL},

    {"admin.forceHttps",      AT(admin.force_https),       BOOLEAN, ACCESS, OPTIONAL},
    {"admin.portUnification", AT(admin.unified),           BOOLEAN, ACCESS, OPTIONAL},
    {"admin.needClientAuth",  AT(admin.needs_certificate), BOOLEAN, ACCESS, OPTIONAL},

    {"metricsProvider.httpsPort",            AT(secure_metrics.port),       PORT, ACCESS, OPTIONAL},
    TLS_SETTINGS("metricsProvider.ssl", metrics_tls),
    {"metricsProvider.ssl.need.client.auth", AT(metrics_needs_certificate), BOOLEAN, GRANT, OPTIONAL},
    {"metricsProvider.ssl.want.client.auth", AT(metrics_wants_certificate), BOOLEAN, ACCESS, OPTIONAL},
};
/* clang-format on */

/* The rest are for the fields that a member line sets. */
_Static_assert(ARRAY_COUNT(settings) + 8 <= CONFIG_ORIGINS_MAX, "every setting needs room for its origin");

const struct setting *setting_find(const char *key)
{
    for (size_t i = 0; i < ARRAY_COUNT(settings); i++) {
        if (strcasecmp(settings[i].key, key) == 0) {
            return &settings[i];
        }
    }
    return NULL;
}

size_t setting_count(void)
{
    return ARRAY_COUNT(settings);
}

struct known_key setting_key_at(size_t index)
{
    return (struct known_key){settings[index].key, settings[index].about_access};
}

const char *setting_key_of(const struct config *config, const void *field)
{
    for (size_t i = 0; i < ARRAY_COUNT(settings); i++) {
        if ((const char *)config + settings[i].offset == field) {
            return settings[i].key;
        }
    }
    return "server.N";
}

/* Hexadecimal too, which is how many write jute.maxbuffer. */
static int parse_number(const char *text, uint32_t least, uint32_t most, uint32_t *number, struct error *err)
{
    char *end;
    unsigned long long parsed = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)text[text[0] == '+']) || *end != '\0' || parsed < least || parsed > most) {
        return error_invalid(err, "\"%.100s\" is not a whole number from %" PRIu32 " to %" PRIu32, text,
                             least, most);
    }
    *number = (uint32_t)parsed;
    return 0;
}

static int parse_port(const char *text, uint16_t *port, struct error *err)
{
    uint32_t number = 0;
    int rc = parse_number(text, 1, UINT16_MAX, &number, err);
    *port = (uint16_t)number;
    return rc;
}

static int parse_boolean(const char *text, bool *value, struct error *err)
{
    *value = strcasecmp(text, "true") == 0;
    if (!*value && strcasecmp(text, "false") != 0) {
        return error_invalid(err, "\"%.100s\" is neither true nor false", text);
    }
    return 0;
}

/* ZooKeeper takes skipACL=true for "no", which is hardly what its author meant. */
static int parse_yes_no(const char *text, bool *value, struct error *err)
{
    *value = strcmp(text, "yes") == 0;
    if (!*value && text[0] != '\0' && strcasecmp(text, "no") != 0 && strcasecmp(text, "false") != 0) {
        return error_invalid(err, "ZooKeeper takes \"%.100s\" for no; write exactly yes or no", text);
    }
    return 0;
}

static int parse_host(char *text, const char **host, struct error *err)
{
    char parsed[MEMBER_HOST_BYTES];
    if (member_parse_host(slice_of_text(text), parsed, err)) {
        return err->code;
    }
    memcpy(text, parsed, strlen(parsed) + 1);
    *host = member_host_is_wildcard(text) ? NULL : text;
    return 0;
}

/* ZooKeeper makes a comment part of the path, so either reading could open the wrong folder. */
static int check_path(const struct property *property, struct error *err)
{
    if (property->hash) {
        return error_invalid(err,
                             "a \"#\" follows the path; give a comment a line of its own, or write \\# if "
                             "it is part of the name");
    }
    if (strpbrk(property->value, "\"$") || strchr("'~", property->value[0])) {
        log_warn("%s: %s: quotes, \"~\" and \"$\" have no meaning here and stay part of the path",
                 property->where, property->key);
    }
    for (const char *at = property->value; *at; at++) {
        if (iscntrl((unsigned char)*at)) {
            return error_invalid(err, "the value holds a control character; write a plain backslash as \\\\");
        }
    }
    return 0;
}

static int check_choice(const struct setting *setting, char *text, struct error *err)
{
    for (char *at = text; *at; at++) {
        *at = (char)tolower((unsigned char)*at);
    }
    if (!config_list_has(setting->choices, slice_of_text(text))) {
        return error_invalid(err, "\"%.100s\" is not one of %s", text, setting->choices);
    }
    return 0;
}

static int parse_value(const struct setting *setting, struct property *property, void *field,
                       struct error *err)
{
    switch (setting->kind) {
    case NUMBER:
    case NUMBER_OR_UNSET:
        return parse_number(property->value, setting->least, setting->most, field, err);
    case PORT:
        return parse_port(property->value, field, err);
    case BOOLEAN:
        return parse_boolean(property->value, field, err);
    case YES_NO:
        return parse_yes_no(property->value, field, err);
    case HOST:
        return parse_host(property->value, field, err);
    case PATH:
        *(const char **)field = property->value;
        return check_path(property, err);
    default:
        *(const char **)field = property->value;
        return setting->choices ? check_choice(setting, property->value, err) : 0;
    }
}

static bool hash_starts_comment(const struct setting *setting, const struct property *property)
{
    if (setting->kind == TEXT || setting->kind == SECRET_WORD) {
        return property->hash == property->value || isblank((unsigned char)property->hash[-1]);
    }
    return setting->kind != PATH && setting->kind != SECRET;
}

/* For any kind but a number. Text that is not set is empty. */
static const char *value_as_text(const struct setting *setting, const void *field)
{
    if (setting->kind == BOOLEAN) {
        return *(const bool *)field ? "true" : "false";
    }
    if (setting->kind == YES_NO) {
        return *(const bool *)field ? "yes" : "no";
    }
    const char *text = *(const char *const *)field;
    return text ? text : setting->kind == HOST ? "0.0.0.0" : "";
}

/* We read more spellings than ZooKeeper does. That must not let in anyone whom ZooKeeper, with the same
 * line, keeps out. */
static int check_grant(const struct setting *setting, const struct property *property, bool had_comment,
                       struct error *err)
{
    if (strcmp(property->key, setting->key) != 0) {
        return error_invalid(err, "ZooKeeper passes over this spelling; if you mean it, write %s",
                             setting->key);
    }
    if (property->loosely_read) {
        return error_invalid(err,
                             "it has an invisible character, such as a no-break space, a byte-order mark or "
                             "a CR, so that ZooKeeper reads it otherwise; if you mean it, take that out");
    }
    /* In a boolean or a choice, ZooKeeper refuses a comment or reads false, as we do. */
    if (had_comment && setting->kind != BOOLEAN && !setting->choices) {
        return error_invalid(err,
                             "ZooKeeper takes the comment for part of the value; give it a line of its own");
    }
    return 0;
}

int setting_apply(const struct setting *setting, struct property *property,
                  const struct config_inputs *inputs, struct config *config, struct error *err)
{
    void *field = (char *)config + setting->offset;
    bool had_comment = property->hash && hash_starts_comment(setting, property);
    if (had_comment) {
        property_cut_comment(property);
    }
    /* Templates leave "key=" behind where they have nothing to fill in. */
    bool empty_text = (setting->kind >= HOST || setting->may_be_empty) && property->value[0] == '\0';
    if (empty_text || (setting->kind == NUMBER_OR_UNSET && strcmp(property->value, "-1") == 0)) {
        return 0;
    }
    config_note_origin(config, field, property);
    const char *usual = setting->grants ? value_as_text(setting, field) : NULL;
    if (parse_value(setting, property, field, err) ||
        (usual && strcmp(usual, value_as_text(setting, field)) != 0 &&
         check_grant(setting, property, had_comment, err))) {
        return property_blame(property, err);
    }
    if (setting->kind == PATH) {
        char *path = config_resolve_path(inputs, property->value);
        free(property->value);
        *(const char **)field = property->value = path;
    }
    return 0;
}

void config_format_line(const char *key, const char *text, struct buf *out)
{
    buf_printf(out, "%s=", key);
    for (; *text; text++) {
        if (iscntrl((unsigned char)*text)) {
            buf_printf(out, "\\u%04x", (unsigned)*text);
        } else {
            buf_printf(out, strchr("\\#", *text) ? "\\%c" : "%c", *text);
        }
    }
    buf_printf(out, "\n");
}

/* Leaves out what belongs to a listener or a link that this server does not have, and what the machine
 * decides. */
static bool is_in_force(const struct config *config, const char *key)
{
    bool quorum_stores =
        config->quorum_uses_tls || config->quorum_unified || config_uses_tls(config, TLS_FOR_ADMIN);
    const struct {
        const char *prefix;
        bool in_force;
    } groups[] = {
        {"ssl.quorum.", quorum_stores},
        {"sslQuorumReload", quorum_stores},
        {"treeMemoryLimitInMb", config_is_set(config, &config->tree_memory_mib)},
        {"ioThreads", config_is_set(config, &config->io_threads)},
        {"ssl.", config_uses_tls(config, TLS_FOR_CLIENTS)},
        {"client.certReload", config_uses_tls(config, TLS_FOR_CLIENTS)},
        {"secureClientPort", config->secure_client.port != 0},
        {"clientPort", config->client.port != 0},
        {"metricsProvider.httpsPort", config->secure_metrics.port != 0},
        {"metricsProvider.ssl.", config->secure_metrics.port != 0},
        {"metricsProvider.httpPort", config->metrics.port != 0},
        {"metricsProvider.", config->metrics.port != 0 || config->secure_metrics.port != 0},
        {"admin.enableServer", true},
        {"admin.snapshot.", config_is_set(config, &config->admin.snapshots)},
        {"admin.", config->admin.enabled},
        {"kerberos.", config->auth.jaas_file != NULL},
        {"security.auth_to_local", config->auth.jaas_file != NULL},
        {"allowSaslFailedClients", config->auth.jaas_file != NULL},
        {"quorum.auth.enableSasl", !config->standalone},
        {"quorum.auth.", config->quorum_sasl.enabled},
        {"sasl.", config->auth.jaas_file != NULL},
        {"snapCount", config->snapshot.after_writes != 0},
        {"snapSize", config->snapshot.after_kib != 0},
        {"autopurge.", config->snapshot.retain_count != 0},
    };
    for (size_t i = 0; i < ARRAY_COUNT(groups); i++) {
        if (slice_starts_with(slice_of_text(key), slice_of_text(groups[i].prefix))) {
            return groups[i].in_force;
        }
    }
    return true;
}

static void format_setting(const struct setting *setting, const void *field, struct buf *out)
{
    if (setting->kind == PORT) {
        buf_printf(out, "%s=%u\n", setting->key, *(const uint16_t *)field);
    } else if (setting->kind == NUMBER || setting->kind == NUMBER_OR_UNSET) {
        buf_printf(out, "%s=%" PRIu32 "\n", setting->key, *(const uint32_t *)field);
    } else if (*value_as_text(setting, field) != '\0') {
        bool is_secret = setting->kind == SECRET || setting->kind == SECRET_WORD;
        config_format_line(setting->key, is_secret ? "(hidden)" : value_as_text(setting, field), out);
    }
}

void config_format(const struct config *config, struct buf *out)
{
    for (const struct setting *setting = settings; setting < settings + ARRAY_COUNT(settings); setting++) {
        if (is_in_force(config, setting->key)) {
            format_setting(setting, (const char *)config + setting->offset, out);
        }
    }
    members_format(&config->members, out);
    if (config->edited_members.count > 0) {
        buf_printf(out,
                   "# those are this server's former lines, which hold until the members have changed\n");
    }
    buf_printf(out, "%.*s", SLICE_ARGS(buf_slice(&config->record->meaningless)));
}

int config_blame(const struct config *config, const void *field, struct error *err)
{
    if (field == &config->data_log_dir && !config_is_set(config, field)) {
        field = &config->data_dir;
    }
    const struct property *origin = config_origin_of(config, field);
    return origin ? property_blame(origin, err)
                  : error_wrap(err, "the default %s", setting_key_of(config, field));
}
