/* The log as the loop sees it: every entry's term, the rosters, and the newest entries themselves.
 * Older entries are on disk only. */
#pragma once

#include "cluster/roster.h"
#include "store/store.h"

struct term_run {
    uint64_t first_index, term;
};

struct roster_entry {
    uint64_t index;
    struct roster roster;
};

struct journal {
    uint64_t first, last; /* on disk or on their way there; `last` is `first` - 1 if there are none */
    uint64_t durable;
    uint64_t snapshot_index;
    /* Rises whenever entries are dropped, so that a write queued before cannot vouch for their successors. */
    uint64_t generation;

    struct term_run *runs;
    size_t run_count;
    struct roster_entry *rosters; /* the one in force at the snapshot, and all later ones */
    size_t roster_count;

    /* The cache: a ring of the entries up to `last`. */
    struct log_entry **cache;
    size_t cache_capacity, cache_start, cache_count, cache_bytes;
};

void journal_free(struct journal *journal);
/* Drops everything, and goes on after a snapshot. */
void journal_reset(struct journal *journal, uint64_t index, uint64_t term, const struct roster_entry *roster);

/* Records the next entry without caching it. False if it is a malformed roster. */
bool journal_note(struct journal *journal, const struct store_record *record);
/* Records and caches the next entry, holding a reference of its own. */
void journal_append(struct journal *journal, struct log_entry *entry);
void journal_truncate(struct journal *journal, uint64_t from_index);
/* A snapshot now covers `index`, and the entries up to `through` are to go. */
void journal_compact(struct journal *journal, uint64_t index, uint64_t through);
/* Shrinks the cache to its bound, keeping what is not durable yet and, if it can, not applied. */
void journal_evict(struct journal *journal, uint64_t applied);

/* 0 if it is not known. */
uint64_t journal_term(const struct journal *journal, uint64_t index);
/* NULL if it is not in the cache. */
struct log_entry *journal_cached(const struct journal *journal, uint64_t index);
/* The newest roster is in force at once, committed or not. It is empty until there is one. */
const struct roster_entry *journal_roster(const struct journal *journal);
const struct roster_entry *journal_roster_at(const struct journal *journal, uint64_t index);
