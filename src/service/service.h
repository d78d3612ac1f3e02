/* Clients' connections, from the handshake on: their order of requests, identities, watches and sessions.
 *
 * It does no I/O, and takes its time and randomness from the cluster's host. The host feeds it bytes, and
 * takes a turn after each round of events. Call only from one thread, and never from a host function. */
#pragma once

#include "cluster/cluster.h"
#include "wire/manage.h"

struct service;
struct connection;
struct past_job;

enum auth_scheme { SCHEME_IP, SCHEME_DIGEST, SCHEME_SASL, SCHEME_X509, SCHEME_SUPER, SCHEMES };

const char *auth_scheme_name(enum auth_scheme scheme);
/* The part of an id that may be shown: all of it, except for a digest's hash. */
struct slice auth_user_name(struct slice scheme, struct slice id);

struct service_options {
    uint32_t session_timeout_ms_min, session_timeout_ms_max;
    uint32_t connections_max, connections_per_address_max; /* 0 for no limit */
    size_t request_bytes_max;
    size_t turn_work; /* see service/context.h; only tests change it */
    bool read_only_mode;
    uint8_t reconfig_voters_min;
    uint32_t reap_interval_ms, reaps_per_minute_max;
    unsigned required_schemes; /* bits by auth_scheme; if any are set, a connection needs one of them */
    bool refuses_digest;
    const char *digest_algorithm; /* as OpenSSL names it, or NULL for SHA-1; must outlive the service */
    bool ensemble_scheme;
    const char *ensemble_names; /* a comma list, or NULL for any; must outlive the service */
    const char *super_digest;   /* may be NULL; must outlive the service */
    struct slice backup_key;    /* lets any client back up and manage; may be null, and must outlive it too */
    bool shows_clients;         /* anyone may learn its clients' sessions and addresses, as by `cons` */
};

struct service_options service_default_options(void);

/* Appends the id of a digest login, which is "user:password". False if the options give it none. */
bool auth_put_digest_id(const struct service_options *options, struct slice credentials, struct buf *id);

/* What carries a connection's bytes. `handle` is what was given to connection_open. */
struct transport {
    /* Takes all the bytes, and returns how many it now holds unsent. If any, connection_drained follows. */
    size_t (*send)(void *handle, struct slice bytes);
    void (*set_reading)(void *handle, bool reading);
    /* The last that it hears of a connection. `orderly` asks it to send what it still holds. */
    void (*close)(void *handle, bool orderly);

    /* Runs one round of SASL, which may call connection_add_identity, and returns false if the round failed.
     * The reply is lent. Where this is NULL, every round fails. */
    bool (*step_sasl)(void *handle, struct slice token, struct slice *reply);
};

/* All functions, or none. */
struct service_auditor {
    void *arg;
    /* A connection's command was applied or refused. An accepted reconfig comes again when it has ended. */
    void (*command_applied)(void *arg, const struct connection *connection, const struct outcome *outcome);
    /* The end of a session, on whichever server, deleted this node. */
    void (*ephemeral_released)(void *arg, int64_t session_id, struct slice path);
    /* An order that is admitted is "invoked". Any ends in "success" or "failure", if its connection lasts. */
    void (*order_given)(void *arg, const struct connection *connection, const struct manage_request *order,
                        const char *result);
};

/* The rest of a four-letter word's reply, if that is too long for one turn. */
struct word_sequel {
    void *arg;
    /* Appends a part, which may be empty. False with the last. */
    bool (*next)(void *arg, struct buf *reply);
    /* Exactly once, also if the client has gone early. */
    void (*end)(void *arg);
};

/* All functions, or none if the server keeps no history. */
struct service_history {
    void *arg;
    /* Answers it on another thread, and frees it once it is abandoned; see past/job.h. */
    void (*submit)(void *arg, struct past_job *job);
    /* How far back the history goes, or 0. */
    int64_t (*reach_ms)(void *arg);
};

/* All of it may be left zero. */
struct service_host {
    void *arg;
    /* `input` starts with four letters in place of a handshake. False if it must wait for more. */
    bool (*answer_word)(void *arg, struct slice input, struct buf *reply, struct word_sequel *sequel);
    struct service_auditor audit;
    /* A client has saved the backup that it took. */
    void (*backup_saved)(void *arg);
    struct service_history history;
};

/* The cluster must outlive it. */
struct service *service_new(const struct service_options *options, const struct service_host *host,
                            struct cluster *cluster);
/* Closes every connection. */
void service_free(struct service *service);

/* The two halves of a turn. The first runs the cluster's, and ends with all that is to be said to peers and
 * the disk passed to the host, which can start those off first. The second writes to clients, and returns
 * the milliseconds until the next turn is due at the latest. */
void service_advance(struct service *service);
uint64_t service_flush(struct service *service);

enum service_mode { SERVICE_UNAVAILABLE, SERVICE_READ_ONLY, SERVICE_SERVING };

/* Serving means that a leader, backed by a quorum, has lately confirmed this server's ReadIndex. */
enum service_mode service_mode(const struct service *service);

/* NULL if a limit refuses it, which is logged. `address` is copied, and becomes its ip identity. */
struct connection *connection_open(struct service *service, const struct transport *transport, void *handle,
                                   const char *address, uint16_t port);
/* Tells monitoring that it came in on the TLS port. */
void connection_set_secure(struct connection *connection);
/* Before its handshake. Its client is monitoring, which outlasts a drain and may list every session. */
void connection_set_monitoring(struct connection *connection);
/* `bytes` are lent. */
void connection_receive(struct connection *connection, struct slice bytes);
void connection_drained(struct connection *connection);
/* The client has gone, or with `half` only finished sending. The transport's `close` follows. */
void connection_ended(struct connection *connection, bool half);
/* False if the connection has too many. */
bool connection_add_identity(struct connection *connection, enum auth_scheme scheme, struct slice id);
/* Gives it the rights of this `sasl` id, which does not become one of its identities. `id` must outlive it.
 */
void connection_share_sasl_id(struct connection *connection, struct slice id);
