/* A simulated client. client.c keeps its session as ZooKeeper's own library does; workload.c asks for things
 * and checks each answer against the witness; lock.c takes turns at one lock. */
#pragma once

#include "base/queue.h"
#include "wire/members.h"
#include "wire/records.h"
#include "world.h"

#define LOCK_PATH "/lock"

enum { PENDING_MAX = 128, WATCHES_MAX = 16 };

struct client;

struct reply {
    struct wire_reply_header header;
    struct reader body;
};

struct call {
    int32_t xid;
    void (*answered)(struct client *client, const struct call *call, struct reply *reply); /* may be NULL */
    uint64_t sent_us;
    int64_t zxid_then; /* the newest that any server had applied when it was sent */
    const struct timeline *node;
    bool watch;
    uint64_t write;
    int32_t version;
};

enum watch_list {
    ON_DATA,
    ON_EXISTENCE /* unused, and holds the place of its list in setWatches */,
    ON_CHILDREN,
    ON_EVERY_CHANGE
};

struct client_watch {
    const struct timeline *timeline;
    enum watch_list list;
    int64_t since_zxid; /* any later change is due to be told */
};

struct progress {
    uint64_t writes, syncs, locks;
};

struct client {
    struct world *world;
    size_t id;
    enum { CLIENT_IDLE, CLIENT_CONNECTING, CLIENT_CONNECTED } state;
    struct socket *socket;
    uint64_t next_server, offline_until_us;
    uint64_t heard_us, spoke_us, alarm_us;
    struct queue input;
    struct buf output;

    int64_t session_id, last_zxid;
    int32_t timeout_ms, last_xid;
    uint8_t password[WIRE_PASSWORD_BYTES];
    bool accepts_read_only, read_only, closing;
    size_t pending_start, pending_count;
    struct call pending[PENDING_MAX];

    /* workload.c */
    bool prepared, watches_all_changes;
    bool only_reads;          /* so that no stuck write holds up its reads on a server that is cut off */
    uint64_t last_sure_write; /* on this connection */
    size_t watch_count;
    struct client_watch watches[WATCHES_MAX];
    struct progress progress;

    /* lock.c */
    enum { LOCK_FREE, LOCK_WANTED, LOCK_HELD, LOCK_LEAVING } lock;
    bool lock_busy;                    /* one of its requests is on its way */
    const struct timeline *lock_ahead; /* the node that it last waited for */
    uint64_t release_us;
};

struct client *client_new(struct world *world, size_t id);
void client_free(struct client *client);
/* Abandons its session without a word, as a killed process does, and begins another. */
void client_restart(struct client *client);
void client_close_session(struct client *client);

void client_receive(struct client *client, struct slice bytes);
void client_lose_connection(struct client *client, const char *why);
void client_note_session_end(struct client *client, int64_t session_id);

/* Whether it has a session that may write, and room for more requests. */
bool client_can_ask(const struct client *client);
/* Whether a stock client would now tell its application that it is connected. */
bool client_trusts_session(const struct client *client);
/* Requests gather until client_flush. */
void client_ask(struct client *client, const struct wire_request *request, struct call call);
void client_flush(struct client *client);

void workload_begin(struct client *client);
void workload_connected(struct client *client);
void workload_burst(struct client *client);
void workload_write(struct client *client);
void workload_reconfigure(struct client *client, const struct members *target);
bool workload_is_settled(const struct client *client);

/* watching.c */
void watching_add(struct client *client, struct client_watch watch);
bool watching_awaits(struct client *client, const struct timeline *timeline);
void watching_restore(struct client *client);
void watching_hear_event(struct client *client, struct reply *event);
/* A watch with a change up to that zxid that it was not told of, or NULL. */
const struct client_watch *watching_overdue(const struct client *client, int64_t zxid);

/* Wants the lock if it is without, and lets go if it has held it long enough. */
void lock_choose(struct client *client);
/* Takes the next step, if one is called for. */
void lock_go_on(struct client *client);
void lock_check_alone(const struct client *client);
