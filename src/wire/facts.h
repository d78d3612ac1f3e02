/* What only one member knows, such as where a session is connected, and the question that asks for it.
 *
 * Members send these to each other, and a server passes the answers on to the shell. A reader skips kinds of
 * fact that it does not know, and bytes after the fields that it knows, so that versions can mix. */
#pragma once

#include "wire/lock_name.h"
#include "wire/usage.h"

enum {
    /* A client's question follows the fields of an `exists`: this number, and then for each node what its
     * path has after the request's path, as a sized string. Node n is subject n. */
    QUESTION_MAGIC = 0x50444b02,
    QUESTION_NODES_MAX = 100,
    /* A member names this many at most, and counts the rest. */
    FACTS_WAITERS_MAX = 200,
    FACTS_WATCHES_MAX = 2000,
    FACTS_USER_BYTES_MAX = 200,
};

/* A session, a lock's node, or both. */
struct subject {
    int64_t session_id; /* 0 for none */
    struct slice path;  /* null for none */
};

/* What else a question asks for. The protocol has these numbers. */
enum question_topic {
    TOPIC_NONE,
    TOPIC_CLIENTS, /* a FACT_CLIENT with each subject's connection */
    TOPIC_PATHS,
    /* Orders about one server. That one, or for the first the leader, carries it out and gives a verdict. */
    TOPIC_LEAD,
    TOPIC_DRAIN,
    TOPIC_UNDRAIN,
    TOPIC_REACH,
};

struct question {
    struct slice subjects; /* as subject_put wrote them */
    bool wants_watches;    /* of the subjects' sessions */
    enum question_topic topic;
    uint64_t server_id;
    uint32_t amount; /* as in a manage_request */
};

static inline bool question_is_order(const struct question *question)
{
    return question->topic >= TOPIC_LEAD && question->topic <= TOPIC_UNDRAIN;
}

void subject_put(struct buf *subjects, struct subject subject);
struct subject subject_read(struct reader *subjects);
void question_put(struct buf *out, const struct question *question);
/* False if it is malformed. The slices point into `bytes`. */
bool question_decode(struct slice bytes, struct question *question);

/* The protocol has these numbers. A key is a session's id, or a subject's index in the question. */
enum fact_kind {
    FACT_CONNECTION = 1, /* by session */
    FACT_EXPIRY,         /* by session; only the leader knows */
    FACT_WATCH,          /* by session */
    FACT_WATCH_COUNT,    /* by session */
    FACT_GRANT,          /* by subject */
    FACT_WAITER,         /* by subject: a session that watches a simple lock */
    FACT_WAITER_COUNT,   /* by subject */
    FACT_CLIENT,         /* by session; its text is as a session_row's users, and not for every client */
    FACT_PATH,           /* key 1 if it is of the paths below its text, and otherwise 0 */
    FACT_VERDICT,        /* by server: why an order was refused, as words that follow that server's name */
    FACT_REACH,          /* key 0: how far back its history goes, in ms since 1970 */
};

struct fact {
    enum fact_kind kind;
    uint64_t key;
    uint64_t server_id; /* who says so; findings_decode fills it in */
    struct slice text;  /* a connection's "host:port", or a watch's path */
    union {
        struct {
            uint64_t age_ms, silent_ms, watches, requests;
            uint32_t resume_count;
            int32_t timeout_ms, last_opcode;
        } connection;
        struct {
            struct usage total;
            struct rate recent;
            bool is_public; /* its server answers `cons` */
        } client;
        struct rate rate;
        struct grant grant;
        uint64_t expires_in_ms;
        uint64_t watch_kinds;
        uint64_t waiter_session_id;
        uint64_t count;
        int64_t reach_ms;
    };
};

void fact_put(struct buf *facts, const struct fact *fact);
bool facts_are_valid(struct slice facts);

/* One member's answer. */
struct member_facts {
    uint64_t server_id;
    bool whole; /* false if it gave none, or had to cut it short */
    struct slice facts;
};

void member_facts_put(struct buf *out, const struct member_facts *member);

/* All the members' answers, ready for look-ups. */
struct findings {
    struct fact *facts; /* by kind, then by key */
    size_t count;
    uint64_t *missing; /* the servers whose answers are not whole */
    size_t missing_count;
};

/* `bytes` is what member_facts_put wrote for each member, and must outlive the findings. False if it is
 * malformed. Free the findings either way. */
bool findings_decode(struct slice bytes, struct findings *findings);
void findings_free(struct findings *findings);

struct fact_range {
    const struct fact *first, *end;
};

struct fact_range findings_about(const struct findings *findings, enum fact_kind kind, uint64_t key);
/* Of all members' counts. */
uint64_t findings_sum(const struct findings *findings, enum fact_kind kind, uint64_t key);

/* What some member saw of a subject's grant, or failing that `otherwise`. */
struct grant findings_grant(const struct findings *findings, uint64_t subject, struct grant otherwise);

enum presence {
    PRESENCE_UNKNOWN, /* it may be on a member that gave no answer */
    PRESENCE_CONNECTED,
    PRESENCE_SILENT, /* it has a connection, and has missed a ping on it */
    PRESENCE_DISCONNECTED,
};

struct whereabouts {
    enum presence presence;
    const struct fact *connection, *expiry; /* either may be NULL */
};

/* For a session that the question asked about. */
struct whereabouts findings_whereabouts(const struct findings *findings, int64_t session_id);
const char *presence_name(enum presence presence);
