/* The state machine that the log drives: the state, and beside it what the ensemble has agreed about itself.
 * Every server applies the same entries to the same effect. */
#pragma once

#include "apache/replay.h"
#include "fsm/followed.h"
#include "fsm/reconfig_request.h"
#include "raft/raft_log.h"
#include "state/trash.h"

/* Where one server's forwarding stands. */
struct origin {
    uint64_t server_id, nonce, incarnation;
    uint64_t sequence; /* of its last applied batch */
};

struct applied_digest {
    uint64_t index, digest;
    int64_t zxid;
};

enum { DIGESTS_KEPT = 1024 };

/* Anyone may read it. Only this folder changes it. */
struct machine {
    struct state *state;
    uint64_t applied;
    enum version version; /* the active one */
    uint64_t ensemble_id; /* 0 until it is bootstrapped */
    struct seed_rank seeded_from;
    struct state_loader *seed_loader; /* while a seed, or a copy of Apache's tree, comes through the log */
    struct followed followed;
    struct pending_reconfig *reconfig;
    size_t origin_count;
    struct origin origins[CONFIGURATION_MAX];
    struct buf reply;
    bool paused; /* part-way through entry `applied`, which is a batch */
    /* Or part-way through the entry after `applied`, in this session's end or its deleteSubtree; else 0. */
    int64_t unfinished_write_session_id;
    size_t paused_bytes_left;                    /* of either */
    struct replay_place followed_end;            /* if that session is one that Apache has ended */
    struct applied_digest digests[DIGESTS_KEPT]; /* a ring, by index */
};

/* What became of a command that this server proposed. All is lent. */
struct outcome {
    const struct client_command *command;
    enum wire_error error;
    struct slice reply;
    const struct state_session *session; /* opened or resumed; NULL if it was refused */
    bool deferred;                       /* an accepted reconfig: `reconfig_ended` follows */
    int64_t changed_session_id;          /* of one that it opened, resumed or ended; otherwise 0 */
    const char *refusal;                 /* why a reconfig was refused; otherwise NULL */
};

/* None of these may apply an entry. */
struct machine_listener {
    void *arg;
    void (*node_changed)(void *arg, const struct state_change *change);
    void (*over_quota)(void *arg, const struct quota_excess *excess);
    void (*counter_running_out)(void *arg, struct slice parent, int32_t counter);
    void (*turn_came)(void *arg, struct slice ticket);
    /* A session was opened, resumed, evicted, or with a NULL `session` ended. It comes after any outcome. */
    void (*session_changed)(void *arg, int64_t id, const struct state_session *session);
    /* Once for each of our clients' commands, in the order in which they were proposed. True pauses the batch
     * after this command, so that the caller can read the state as the command left it. */
    bool (*command_applied)(void *arg, const struct outcome *outcome);
    void (*reconfig_ended)(void *arg, enum wire_error error);
};

/* Where a write comes from. All is lent until its entry is applied. */
struct write_source {
    int64_t time_ms;
    struct state_caller caller; /* with no identities unless it is a client's own request */
    /* The request's. An expiry is a WIRE_CLOSE_SESSION, reaping a WIRE_DELETE_CONTAINER, and any new members
     * a WIRE_RECONFIG. Otherwise 0. */
    int32_t opcode;
    struct slice body;
    int64_t apaches_zxid; /* 0 unless it is Apache's transaction */
};

/* In place of a listener, for reading the past. */
struct machine_tracer {
    void *arg;
    void (*write_comes)(void *arg, const struct write_source *source);
    void (*node_changed)(void *arg, const struct state_change *change);
    void (*session_changed)(void *arg, int64_t id, const struct state_session *session);
};

struct apply_context {
    const struct machine_listener *listener; /* NULL while the log is replayed */
    uint64_t server_id, incarnation;         /* ours */
    struct slice next_batch;                 /* the commands of our oldest batch that is not applied */
    size_t ephemerals_max; /* that sessions' ends and deleteSubtrees may delete in one call; 0 for any */
    /* May be NULL. The command that this server sent to Apache and that became this transaction, or NULL. */
    const struct client_command *(*claim)(void *arg, const struct transaction *transaction);
    void *claim_arg;
    struct state_trash *trash;           /* may be NULL; gets the trees that are replaced or given up */
    const struct machine_tracer *tracer; /* may be NULL */
    /* Results */
    bool skipped_ours; /* a batch of ours came before its turn */
    uint32_t skipped_attempt;
    bool ensemble_changed; /* it was bootstrapped, or a reconfig began or ended */
    bool bootstrap_ended;  /* the entry was an ENTRY_BOOTSTRAP, whether or not it took effect */
};

struct machine *machine_new(void);
void machine_free(struct machine *machine);

/* Applies the next entry. It fails on one that this Paddock does not know in every part, since skipping a
 * part would leave this server's state unlike the others'. The machine can then only be freed.
 * If the listener has paused it, call it again with the same entry, and until then only read the state.
 * Likewise if it has left a session's end or a deleteSubtree unfinished, though then turns may pass; see
 * state_end_session_in_part. */
int machine_apply(struct machine *machine, const struct log_entry *entry, struct apply_context *context,
                  struct error *err);
const struct origin *machine_origin(const struct machine *machine, uint64_t server_id);
/* Whether the ensemble was bootstrapped without data, and a seed could still replace its tree at no loss. */
static inline bool machine_is_unused(const struct machine *machine)
{
    return machine->ensemble_id != 0 && !machine->seeded_from.present && machine->reconfig == NULL &&
           state_is_unused(machine->state);
}

/* Records the state's digest under `applied`. machine_apply does so by itself. */
void machine_note_digest(struct machine *machine);
/* The state's digest as of `applied`. */
struct applied_digest machine_digest(const struct machine *machine);
/* The state's digest after that entry, if it is among the last few that were applied. */
bool machine_digest_at(const struct machine *machine, uint64_t index, uint64_t *digest);
