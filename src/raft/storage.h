/* Raft's persistent state as the loop sees it: the log and the hard state, each ahead of the disk by the jobs
 * that are still out. It owns both, and every change to them goes through here. */
#pragma once

#include "raft/context.h"
#include "raft/raft_log.h"

enum phase {
    PHASE_EMPTY,   /* it has stored nothing yet, and takes no part in Raft */
    PHASE_JOINING, /* it may have forgotten votes and entries, so nothing may count on it yet */
    PHASE_MEMBER,
};

struct hard_state {
    enum phase phase;
    uint64_t term, voted_for;
    uint64_t ensemble_id;              /* 0 until the entry that sets it is known to be committed */
    uint64_t first_configuration_hash; /* tells ensembles apart until then */
};

/* The application stores the hard state in one record with whatever else it must remember. */
struct hard_state_encoder {
    void *arg;
    void (*encode)(void *arg, const struct hard_state *hard_state, struct buf *out);
};

/* How long work that nobody waits for may gather. */
enum { GATHER_MS = 4 };

/* Entries fetched from disk for one reader that has fallen behind the log's cache. Start with a zeroed one,
 * and keep it in place while `loading`. */
struct log_reader {
    struct store_entries fetched;
    bool loading;
};

/* Takes over `log`, which ends at `log_end` on disk. */
struct storage *storage_new(struct raft_context *context, struct raft_log log, struct log_position log_end,
                            struct hard_state hard_state, struct hard_state_encoder encoder);
void storage_free(struct storage *storage);

/* These two stay in place. */
const struct raft_log *storage_log(const struct storage *storage);
const struct hard_state *storage_hard_state(const struct storage *storage);
void storage_save(struct storage *storage, struct hard_state hard_state);
bool storage_is_saving(const struct storage *storage);
/* Peers may count on this one. */
enum phase storage_durable_phase(const struct storage *storage);

/* Replaces the log from the first entry's index on, and takes the entries. With `may_wait` they can share a
 * sync with later ones. */
void storage_append(struct storage *storage, struct store_entries entries, uint64_t commit_index,
                    bool may_wait);
/* Drops the whole log, and goes on after that snapshot. */
void storage_reset(struct storage *storage, const struct snapshot_metadata *snapshot);
/* A snapshot covers `snapshot_index`, and the entries up to `through` may go. */
void storage_compact(struct storage *storage, uint64_t snapshot_index, uint64_t through);
void storage_note_applied(struct storage *storage, uint64_t index);
/* Lent until the reader's next call. NULL while it is being fetched. */
const struct log_entry *storage_entry(struct storage *storage, struct log_reader *reader, uint64_t index);

bool storage_is_syncing(const struct storage *storage);
bool storage_is_stalled(const struct storage *storage);
/* For every job of the log queue. */
void storage_job_done(struct storage *storage, struct store_job *job);
/* Returns when it is next due. */
uint64_t storage_run(struct storage *storage);
