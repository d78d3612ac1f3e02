/* A state with one session, driven by requests as a client would send them. */
#pragma once

#include "state/inspect.h"

struct state_rig {
    struct state *state;
    struct state_context context;
    struct state_caller caller;
    struct buf identities;
    struct buf reply;  /* of the last request */
    struct buf events; /* of the last write, as in "+/a ~/a -/a " for created, changed and deleted */
    unsigned soft_quota_warnings;
};

#define TEXT(text) slice_of_text(text)

struct state_rig *state_rig_new(void);
/* Aborts if the state breaks an invariant. */
void state_rig_free(struct state_rig *rig);
/* Makes a new session the caller. */
void state_rig_open_session(struct state_rig *rig);
void state_rig_add_identity(struct state_rig *rig, const char *scheme, const char *id);

/* Any bytes as a write. A deleteSubtree goes in small parts. */
enum wire_error state_rig_write(struct state_rig *rig, int32_t opcode, struct slice body, struct buf *reply);
/* Sends a read or a write. A request with no ACL gets the open one. */
enum wire_error state_rig_call(struct state_rig *rig, struct wire_request request);
/* `opcode` is multi or multiRead. The parts end at one with opcode 0. */
enum wire_error state_rig_multi(struct state_rig *rig, int32_t opcode, const struct wire_request *parts);
enum wire_error state_rig_create(struct state_rig *rig, const char *path, const char *data, int32_t mode);
/* Aborts if there is no such node. */
struct state_node state_rig_node(const struct state_rig *rig, const char *path);

/* One random request or session event among a few dozen paths, which often fails. The same seed gives the
 * same one to equal states. */
void state_rig_random_step(struct state_rig *rig, uint64_t seed);

/* Every node and session as text, in an order independent of the state's history. The caller frees. */
char *describe_state(const struct state *state, bool with_passwords);
/* A whole snapshot as one chunk, and the state in such a chunk. */
struct buf state_save(struct state *state);
struct state *state_load(struct slice snapshot, struct error *err);
/* Aborts unless a snapshot of the state loads. */
void state_assert_reloads(struct state *state);
