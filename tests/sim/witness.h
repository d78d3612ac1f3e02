/* The one true history, against which servers and clients are checked.
 *
 * The linker routes every server's machine_apply through here. The first to apply an index decides what that
 * entry is, and the witness applies it to a machine of its own before any client can hear of it. From then on
 * every server must apply the same entry there, to the same effect. */
#pragma once

#include "fsm/machine.h"
#include "world.h"

/* The data of a node starts with the id of the write that put it there; 0 is none. */
struct write {
    uint64_t previous; /* the one before on its connection, among those that cannot be refused */
    int64_t session_id;
    int64_t zxid;         /* 0 until it is applied */
    enum version version; /* that must be active by then */
    int64_t overtaken_at; /* the zxid at which a later holder first read without it, if one has */
    bool is_refused;      /* it must never be applied */
};

enum user { USER_ANYONE, USER_ANN, USER_BOB, USER_SUPER };

/* The permissions that an ACL gives each user. */
struct grants {
    uint8_t of[USER_SUPER];
};

/* The one subtree that has a timeline. */
#define SUBTREE_PATH "/r"

struct change {
    int64_t zxid;
    enum wire_event type;
    uint64_t write;
    int32_t version; /* of the data, or of the ACL */
    int64_t czxid;
    struct grants grants;
    const struct timeline *node; /* in a subtree, which node it was */
};

/* The changes to one aspect of a node. */
struct timeline;
enum aspect { OF_DATA, OF_CHILDREN, OF_ACL, OF_SUBTREE };

struct witness *witness_new(struct world *world);
void witness_free(struct witness *witness);
const struct machine *witness_machine(const struct world *world);
/* What clients must see. Until a cut-over that is what Apache has committed, and Paddock's log lags. */
const struct state *witness_state(const struct world *world);
void witness_apply_apaches(struct world *world, struct slice payload);

/* The last that was committed. */
const struct configuration *witness_configuration(const struct world *world);

void witness_leader(struct world *world, uint64_t server_id, uint64_t term);
/* All servers are down, and a new log is to begin. Its seed must hold all changes up to `zxid_kept`. */
void witness_rebootstrap(struct world *world, int64_t zxid_kept);
/* All servers are down, and the history after that entry is to be forgotten. */
void witness_rewind(struct world *world, uint64_t index);
/* Whether a client has ever changed a node. */
bool witness_has_seen_a_change(const struct world *world);
/* False after a new bootstrap, until the witness has a state again. */
bool witness_lacks_session(const struct world *world, int64_t session_id);
bool witness_digest(const struct world *world, uint64_t index, uint64_t *digest);

uint64_t witness_new_write(struct world *world, struct write write);
/* Its client has been told that it was not applied, and never will be. */
void witness_refuse(struct world *world, uint64_t id);
/* A later holder of the lock has read without seeing it. */
void witness_forbid(struct world *world, uint64_t id, int64_t read_zxid);
const struct write *witness_write(const struct world *world, uint64_t id);

/* It lasts as long as the run. */
const struct timeline *witness_timeline(struct world *world, struct slice path, enum aspect aspect);
struct slice timeline_path(const struct timeline *timeline);
/* These give NULL if there is no such change. It is lent until the next entry. */
const struct change *timeline_change(const struct timeline *timeline, size_t position);
/* The last up to that zxid. */
const struct change *timeline_at(const struct timeline *timeline, int64_t zxid);
/* The same, unless it is a deletion. */
const struct change *timeline_node_at(const struct timeline *timeline, int64_t zxid);
size_t timeline_count_through(const struct timeline *timeline, int64_t zxid);
