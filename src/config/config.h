/* zoo.cfg, its dynamicConfigFile, myid, and the -D flags that would reach ZooKeeper, as one checked
 * struct. It never changes once loaded and owns all its text. Text that is not set is NULL. */
#pragma once

#include "wire/weights.h"

/* How `paddock server` and the commands around it exit, as Apache ZooKeeper does. */
enum { EXIT_BAD_CONFIG = 2, EXIT_BAD_FOLDER = 3 };

#define CONFIG_REQUEST_BYTES_MAX (256 * MIB)

struct config_listener {
    const char *host; /* NULL for every interface, as net_listen takes it */
    uint16_t port;    /* 0 if there is to be none */
};

struct config_key_store {
    const char *location, *type, *password, *password_path;
};

/* The ssl.*, ssl.quorum.* or metricsProvider.ssl.* keys. Turn them into a context with config/tls.h. */
struct config_tls {
    struct config_key_store key_store, trust_store;
    const char *protocols, *cipher_suites, *client_auth;
    bool verify_host;        /* the side that connects checks the other's name */
    bool verify_client_host; /* so must the side that accepts */
    bool crl, ocsp;
    bool reloads; /* when its files change */
};

enum tls_use { TLS_FOR_CLIENTS, TLS_FOR_PEERS, TLS_FOR_ADMIN, TLS_FOR_METRICS, TLS_USES };

struct config {
    const char *path; /* NULL when running with no file */
    const char *data_dir, *data_log_dir;
    bool autocreate;    /* of those two, where no server has been yet */
    bool autocreate_db; /* or else only the file `initialize` lets an empty server bootstrap */
    struct config_listener client, secure_client;
    const char *follow;       /* the zoo.cfg of the Apache server beside this one */
    struct config *neighbour; /* what that says; NULL without it */

    uint32_t tick_ms, init_limit_ticks, sync_limit_ticks, election_timeout_ms;
    uint32_t commit_poll_us;              /* 0 never polls */
    uint32_t tree_memory_mib, io_threads; /* unless they are set, the machine decides */
    uint32_t session_timeout_ms_min, session_timeout_ms_max;
    uint32_t connections_max, connections_per_address_max; /* 0 for no limit */
    uint32_t request_bytes_max;                            /* jute.maxbuffer */
    bool extended_types, enforce_quota, read_only_mode;

    bool standalone; /* then there are no members, and `myid` is 0 */
    uint64_t myid;
    struct members members; /* this server among them, and at least one voter */
    /* Empty unless the lines leave this server out or make it standalone while its data is still a member's.
     * These are then the lines, and `members` come from config/former_lines.h. */
    struct members edited_members;
    struct weights weights; /* as written; in `members`, a server of weight 0 is an observer */
    const char *dynamic_file;
    uint64_t dynamic_version;                /* from the end of that name, or 0 */
    struct config_listener quorum, election; /* from this server's line and quorumListenOnAllIPs */
    struct config_listener further_quorum[MEMBER_ADDRESSES_MAX - 1],
        further_election[MEMBER_ADDRESSES_MAX - 1];
    bool standalone_enabled, reconfig_enabled, quorum_listen_on_all_ips;

    struct {
        uint32_t check_interval_ms, per_minute_max;
    } container;

    struct {
        uint32_t after_writes, after_kib, retain_count; /* each 0 unless set */
    } snapshot;
    struct {
        uint32_t retain_s, size_mib;
    } history;
    uint32_t sync_warning_ms;

    struct {
        bool skip_acl;
        bool sasl_scheme, x509_scheme; /* whether ACLs may name them */
        bool ensemble_scheme;          /* whether clients may say which ensemble they mean to reach */
        const char *ensemble_names;    /* a comma list */
        bool digest_scheme,
            digest_provider; /* The second is an authProvider line, which switches the first on. */
        const char *digest_algorithm;
        const char *super_digest; /* secret */
        const char *sasl_super_user, *x509_super_user;
        const char *sasl_super_password; /* secret */
        const char *jaas_file, *jaas_section;
        const char *any_sasl_user; /* an id in ACLs that every SASL user matches */
        bool allow_failed_sasl;
        /* NULL, or a list for config_list_has: a connection needs an identity of one of these schemes.
         * It sums up enforce.auth.* and sessionRequireClientSASLAuth. */
        const char *required_schemes;
        bool enforce, require_sasl; /* as written */
        const char *enforced_schemes;
        const char *wished_scheme; /* requireClientAuthScheme, which requires nothing */
        bool audit;
    } auth;
    struct {
        const char *config_file, *auth_to_local;
        bool remove_host, remove_realm, canonicalize_hosts;
    } kerberos;
    struct {
        bool enabled, learner_required, server_required;
        const char *learner_section, *server_section, *service_principal;
    } quorum_sasl;
    struct config_tls tls, quorum_tls, metrics_tls;
    bool quorum_uses_tls;
    bool client_unified, quorum_unified; /* those ports take both TLS and plain text */

    const char *allowed_words; /* see config_allows_word */
    struct {
        bool enabled;
        struct config_listener
            listener;            /* config_is_set on its port tells whether 8080 is just the default */
        const char *command_url; /* starts with a slash and does not end with one */
        const char *console_key; /* secret */
        uint32_t idle_timeout_ms;
        bool force_https, unified, needs_certificate;
        bool snapshots; /* only where config_is_set does the root's ACL give the right to one */
        uint32_t snapshot_interval_ms;
    } admin;
    struct config_listener metrics, secure_metrics;            /* If they have one port, that takes both. */
    bool metrics_needs_certificate, metrics_wants_certificate; /* as written; metrics_tls sums them up */
    bool metrics_show_namespaces; /* even those that a client without a login could not list */

    struct {
        const char *level, *format; /* each is one of its setting's choices */
        const char *file, *audit_file;
    } log;

    struct config_record *record; /* private: the lines that all this came from */
};

struct scripts;

/* With a NULL `path`: a server on 127.0.0.1:2181 with its data in ./data. It first runs the environment
 * scripts that belong to the file. Warnings go to the log. NULL on failure, which names the file, the line
 * and the cause. Itself it changes nothing on disk. */
struct config *config_load(const char *path, struct error *err);
/* The same, for a caller that has run the scripts. */
struct config *config_load_after(const struct scripts *scripts, const char *path, struct error *err);
/* As config_load, for the file that `follow` names. */
struct config *config_load_neighbour(const char *path, struct error *err);
/* Whether two readings of that file give Apache the same id, ports and folders. */
bool config_is_same_neighbour(const struct config *a, const struct config *b);
void config_free(struct config *config);
/* Just the dataDir, for the caller to free, even if other lines or flags are wrong. NULL on failure. */
char *config_load_data_dir(const struct scripts *scripts, const char *path, struct error *err);

/* Below, `field` points to a setting in `config`, such as &config->data_dir or &config->client.port. */

/* Puts where the setting was written before the error's text, as in "zoo.cfg:4: clientPort: ...", and returns
 * the error's code. The ports of `quorum` and `election` lead to this server's line, as `members` does. */
int config_blame(const struct config *config, const void *field, struct error *err);
/* False while the default is in force. */
bool config_is_set(const struct config *config, const void *field);

/* The settings in force as key=value lines, with secrets hidden; then a comment line for each key that was
 * accepted but has no meaning in Paddock. */
void config_format(const struct config *config, struct buf *out);
/* One such line, escaped so that it reads back the same. */
void config_format_line(const char *key, const char *text, struct buf *out);

bool config_uses_tls(const struct config *config, enum tls_use use);
/* As in ZooKeeper, the admin port has the ssl.quorum.* stores. */
const struct config_tls *config_tls_keys(const struct config *config, enum tls_use use);

/* Every -D flag, as "name=value" with a NUL after each. They may hold secrets. */
struct slice config_java_properties(const struct config *config);
/* Whether superUser or a superUser.NAME names this SASL identity. */
bool config_is_sasl_super_user(const struct config *config, const char *id);

bool config_list_has(const char *comma_list, struct slice item);
/* Whether to answer a four-letter word: `srvr` always, `isro` with read-only mode, else the whitelist. */
bool config_allows_word(const struct config *config, struct slice word);
