/* A client that speaks the wire protocol itself, so that every frame can be checked. client.c keeps its
 * session as ZooKeeper's own library does; the other files ask for things and check each answer against the
 * witness. */
#pragma once

#include "base/queue.h"
#include "socket.h"
#include "wire/members.h"
#include "wire/records.h"
#include "witness.h"

#define PARENT_PATH SUBTREE_PATH "/a"
#define TOGGLE_PATH PARENT_PATH "/x"
#define SUPER_DIGEST "super:BDYfsKZtexvW+zRgsJ2N0pMNlLY="
#define BACKUP_KEY "the key"

enum { PENDING_MAX = 128, WATCHES_MAX = 16, PARTS_MAX = 4 };
/* Only the last one's ACL changes. */
enum { REGISTERS = 4, GUARDED_REGISTER = REGISTERS - 1 };

struct client;

struct reply {
    struct wire_reply_header header;
    struct reader body;
};

/* Of a multi. */
struct part {
    int32_t opcode;
    const struct timeline *node;
    uint64_t write;
    int64_t expected; /* the version or czxid that it checks */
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
    unsigned users; /* the connection's, when it was sent */
    struct grants grants;
    bool is_too_new; /* for the version that was active then */
    size_t part_count;
    struct part parts[PARTS_MAX];
};

enum watch_list {
    ON_DATA,
    ON_EXISTENCE /* unused, and holds the place of its list in setWatches */,
    ON_CHILDREN,
    ON_EVERY_CHANGE,
    ON_SUBTREE
};

struct client_watch {
    const struct timeline *timeline;
    enum watch_list list;
    size_t next; /* the position of the first change that it has not been told */
};

struct progress {
    uint64_t writes, syncs;
};

struct client {
    struct world *world;
    struct endpoint end;
    enum { CLIENT_IDLE, CLIENT_CONNECTING, CLIENT_CONNECTED } state;
    uint64_t next_server;
    uint64_t heard_us, spoke_us, alarm_us;
    struct queue input;
    struct buf output;

    int64_t session_id, last_zxid;
    int64_t zxid_at_dial; /* the newest that any server had applied */
    unsigned users;       /* bits: whom this connection has authenticated as */
    int32_t timeout_ms, last_xid;
    uint8_t password[WIRE_PASSWORD_BYTES];
    bool accepts_read_only, read_only, closing;
    size_t pending_start, pending_count;
    struct call pending[PENDING_MAX];

    /* workload.c */
    bool prepared, watches_parent, watches_subtree;
    bool visits;              /* see struct late_seed */
    bool only_reads;          /* so that no stuck write holds up its reads on a server that is cut off */
    uint64_t last_sure_write; /* on this connection */
    size_t watch_count;
    struct client_watch watches[WATCHES_MAX];
    struct progress progress;
    struct download *download; /* the backup that it is taking, or NULL */
};

struct client *client_begin(struct world *world, size_t id);
void client_end(struct client *client);
void client_note_session_end(struct client *client, int64_t session_id);
/* For either kind of client. */
void client_note_expiry(struct world *world, size_t id);

/* Whether it has a session that may write, and room for more requests. */
bool client_can_ask(const struct client *client);
/* Whether a stock client would now tell its application that it is connected. */
bool client_trusts_session(const struct client *client);
/* Requests gather until client_flush. */
void client_ask(struct client *client, const struct wire_request *request, struct call call);
void client_flush(struct client *client);
/* Takes its session to the next server at once. */
void client_redial(struct client *client);

void workload_begin(struct client *client);
void workload_connected(struct client *client);
void workload_burst(struct client *client);
void workload_write(struct client *client);
void workload_reconfigure(struct client *client, const struct members *target);
bool workload_is_settled(const struct client *client);
const struct timeline *workload_register(struct client *client, size_t position);
/* Returns its id, and appends the data that it is to set. */
uint64_t workload_new_write(struct world *world, struct write write, struct buf *data);
/* These two are for the reply to a write. The first checks that a read-only session's is refused. */
bool workload_is_refused_as_read_only(const struct client *client, const struct reply *reply);
void workload_check_timely(const struct client *client, const struct call *call, const struct reply *reply);

void multi_ask(struct client *client);
void subtree_ask_something(struct client *client);
void counter_ask(struct client *client);
void counter_note_change(struct world *world, const struct state_change *change);

void access_ask_something(struct client *client);
void access_authenticate(struct client *client, enum user user);
struct grants access_grants_of(struct slice acl);
bool access_allows(struct client *client, const struct call *call, const struct timeline *node, int64_t zxid,
                   unsigned any_of_permissions);
/* The same for the call's own node, and checks that the reply agrees. */
bool access_check(struct client *client, const struct call *call, const struct reply *reply, int64_t zxid,
                  unsigned any_of_permissions);

void backups_begin(struct client *client);
void backups_abandon(struct client *client);

/* Every change after that zxid is due to be told. */
void watching_add(struct client *client, const struct timeline *timeline, enum watch_list list, int64_t zxid);
void watching_restore(struct client *client);
void watching_hear_event(struct client *client, struct reply *event);
/* A watch with a change up to that zxid that it was not told of, or NULL. */
const struct client_watch *watching_overdue(const struct client *client, int64_t zxid);
