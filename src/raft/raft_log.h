/* The log as the loop sees it: every entry's term, the configurations, and the newest entries themselves.
 * Older entries are on disk only. Anyone may read the first five fields. */
#pragma once

#include "raft/configuration.h"
#include "store/store.h"

/* A log_entry's `type`. These are libraft's numbers. */
enum entry_type { ENTRY_COMMAND = 1, ENTRY_NO_OP, ENTRY_CONFIGURATION };

struct configuration_entry {
    uint64_t index;
    struct configuration configuration;
};

/* What Raft must know of the entries that a snapshot replaces. Zeroed, it stands for an empty log. */
struct snapshot_metadata {
    uint64_t index, term;
    struct configuration_entry in_force;
};

struct raft_log {
    uint64_t first, last; /* on disk or on their way there; `last` is `first` - 1 if there are none */
    uint64_t durable;
    uint64_t snapshot_index;
    uint64_t generation; /* rises whenever entries are dropped */

    struct term_run {
        uint64_t first_index, term;
    } * runs;
    size_t run_count;
    struct configuration_entry *configurations; /* the one in force at the snapshot, and all later ones */
    size_t configuration_count;

    /* The cache: a ring of the entries up to `last`. */
    struct log_entry **cache;
    size_t cache_capacity, cache_start, cache_count, cache_bytes;
};

void raft_log_free(struct raft_log *log);
/* Drops everything, and goes on after a snapshot. */
void raft_log_reset(struct raft_log *log, const struct snapshot_metadata *snapshot);

/* Records the next entry that was read from disk. If it does not follow the last, the log begins with it.
 * False if it is malformed. */
bool raft_log_recover(struct raft_log *log, const struct store_record *record);
/* Records and caches the next entry, holding a reference of its own. */
void raft_log_append(struct raft_log *log, struct log_entry *entry);
void raft_log_truncate(struct raft_log *log, uint64_t from_index);
/* A snapshot now covers `index`, and the entries up to `through` are to go. */
void raft_log_compact(struct raft_log *log, uint64_t index, uint64_t through);
/* Shrinks the cache to its bound, keeping what is not durable yet and, if it can, not applied. */
void raft_log_evict(struct raft_log *log, uint64_t applied);

/* 0 if it is not known. */
uint64_t raft_log_term(const struct raft_log *log, uint64_t index);
/* NULL if it is not in the cache. */
struct log_entry *raft_log_cached(const struct raft_log *log, uint64_t index);
/* The newest configuration is in force at once, committed or not. It is empty until there is one. */
const struct configuration *raft_log_configuration(const struct raft_log *log);
const struct configuration_entry *raft_log_in_force(const struct raft_log *log, uint64_t index);
struct snapshot_metadata raft_log_metadata(const struct raft_log *log, uint64_t index);

/* The caller owns it, and its index is 0. */
struct log_entry *raft_log_configuration_entry(const struct configuration *configuration, uint64_t term);
