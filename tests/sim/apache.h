/* A model of an Apache ensemble, for the runs in which Paddock follows one. Each of Paddock's voters has a
 * neighbour with its id.
 *
 *     apache.c          Zab: the voters' logs, elections, commits and the leader's session timers
 *     apache_writes.c   what transaction the leader makes of a request
 *     apache_link.c     the leader's side of an observer's link
 *     neighbour.c       the host of src/follow, and the operator */
#pragma once

#include "base/queue.h"
#include "follow/follow.h"
#include "server.h"

/* A leader without a majority answers for this long at most. */
#define APACHE_LEFT_OVER_US (5 * SECOND)

/* A history is its last record. They last as long as the run. */
struct record {
    struct list_link link;
    struct record *previous;
    int64_t zxid;
    struct buf payload;
    uint64_t summary; /* of the tree and the sessions after it */
};

struct voter {
    bool exists, runs, is_in_step; /* with the leader */
    struct record *logged;
    int64_t current_epoch, accepted_epoch;
    int64_t snapshot_zxid; /* that a leader sent it, so that its log lacks what came before */
    uint64_t logs_at_us;
    bool is_fenced, ports_are_taken, is_armed;
};

struct observer_link {
    uint64_t number; /* rises with each connection */
    enum { LINK_NONE, LINK_GREETS, LINK_ACKS_EPOCH, LINK_ACKS, LINK_WAITS, LINK_UP } phase;
    bool is_muted;
    struct queue to_paddock;
    uint64_t arrival_us[2];
    struct queue syncs; /* the zxids that they wait for */
};

struct tracked_session {
    int64_t id;
    uint64_t deadline_us;
    uint64_t owner; /* a link's number; 0 for none */
    bool is_closing;
};

struct apache {
    struct world *world;
    struct voter voters[SERVERS_MAX];
    struct observer_link links[SERVERS_MAX];
    uint64_t links_made;
    struct list records;
    struct record *committed;

    struct voter *leader; /* or NULL; the rest is its */
    uint64_t leadership;  /* rises with each */
    int64_t epoch;
    bool is_established;
    uint64_t steps_down_us;
    struct state *state; /* with all that it has proposed */
    struct record *proposed;
    struct buf sessions;

    uint64_t lodger_trusts_until_us; /* a client of Apache's own, which holds a session throughout */
    enum { STAYS, CUTS_OVER, CANCELS } operator_plan;
    bool has_cut_over;
};

void apache_begin(struct world *world);
void apache_end(struct apache *apache);
void apache_stop(struct apache *apache, struct voter *voter);
/* Does nothing if it is fenced, or its ports are taken. */
void apache_start(struct apache *apache, struct voter *voter);
/* The caller owns it. */
struct state *apache_state_of(const struct record *history);
/* The records after that zxid, oldest first, as pointers in `records`. */
void apache_list_after(const struct record *history, int64_t zxid, struct buf *records);
#define RECORDS_EACH(record, records)                                                                        \
    for (struct record **record = (struct record **)(void *)(records).data;                                  \
         (records).len > 0 && (uint8_t *)record < (records).data + (records).len; record++)
uint64_t apache_summary(const struct state *state);

/* On the leader. `owner` is the link that it came on. */
void apache_request(struct apache *apache, uint64_t owner, struct state_caller caller, int32_t xid,
                    int32_t opcode, struct slice body);
bool apache_touch(struct apache *apache, int64_t session_id, int32_t timeout_ms, uint64_t new_owner);

/* For the witness: Paddock has committed an entry while it followed, or that which ends the following. */
void apache_check_entry(struct apache *apache, const struct machine *machine);
void apache_note_session_end(struct apache *apache, int64_t session_id);

/* Applies the request to `state`, and gives the transaction's type. Its body is appended. */
int32_t apache_write(struct state *state, const struct transaction *header, const struct state_caller *caller,
                     struct slice body, struct buf *out);

struct follow_host apache_link_host(struct server *server);
void apache_link_members(const struct apache *apache, struct members *members);
/* If `tells`, Paddock hears of it. */
void apache_link_close(struct apache *apache, struct server *server, bool tells);
void apache_links_establish(struct apache *apache);
void apache_links_inform(struct apache *apache, const struct record *record);
void apache_links_ping(struct apache *apache);

void neighbour_begin(struct server *server);
void neighbour_tend(struct server *server);
void neighbour_end(struct server *server);
void neighbours_plan(struct world *world);
/* In the recovery. Returns what is still to come. */
const char *neighbours_finish(struct world *world);
