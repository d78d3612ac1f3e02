#include "cluster/journal.h"

#include "cluster/entry.h"

#include <stdlib.h>

#define CACHE_APPLIED_BYTES_MAX (4 * MIB)
#define CACHE_BYTES_MAX (16 * MIB)

static struct log_entry **cache_slot(const struct journal *journal, size_t position)
{
    return &journal->cache[(journal->cache_start + position) & (journal->cache_capacity - 1)];
}

static size_t cached_bytes(const struct log_entry *entry)
{
    return sizeof *entry + entry->size;
}

static void uncache(struct journal *journal, size_t position)
{
    struct log_entry *entry = *cache_slot(journal, position);
    journal->cache_bytes -= cached_bytes(entry);
    journal->cache_count--;
    log_entry_release(entry);
}

void journal_free(struct journal *journal)
{
    journal_reset(journal, 0, 0, NULL);
    free(journal->cache);
    free(journal->runs);
    free(journal->rosters);
    *journal = (struct journal){0};
}

static void note_term(struct journal *journal, uint64_t index, uint64_t term)
{
    if (journal->run_count == 0 || journal->runs[journal->run_count - 1].term != term) {
        journal->runs = must_realloc(journal->runs, (journal->run_count + 1) * sizeof *journal->runs);
        journal->runs[journal->run_count++] = (struct term_run){index, term};
    }
}

static void note_roster(struct journal *journal, const struct roster_entry *roster)
{
    journal->rosters = must_realloc(journal->rosters, (journal->roster_count + 1) * sizeof *journal->rosters);
    journal->rosters[journal->roster_count++] = *roster;
}

void journal_reset(struct journal *journal, uint64_t index, uint64_t term, const struct roster_entry *roster)
{
    while (journal->cache_count > 0) {
        uncache(journal, journal->cache_count - 1);
    }
    journal->run_count = journal->roster_count = 0;
    journal->first = index + 1;
    journal->last = journal->durable = journal->snapshot_index = index;
    journal->generation++;
    if (index > 0) {
        note_term(journal, index, term);
        note_roster(journal, roster);
    }
}

bool journal_note(struct journal *journal, const struct store_record *record)
{
    ASSERT(record->index == journal->last + 1);
    if (record->type == ENTRY_ROSTER && record->index > journal->snapshot_index) {
        struct roster_entry roster = {.index = record->index};
        struct reader in = reader_of(record->payload);
        roster_decode(&in, &roster.roster);
        if (!reader_done(&in)) {
            return false;
        }
        note_roster(journal, &roster);
    }
    note_term(journal, record->index, record->term);
    journal->last = record->index;
    return true;
}

static void grow_cache(struct journal *journal)
{
    size_t capacity = MAX(2 * journal->cache_capacity, 64);
    struct log_entry **cache = must_alloc(capacity * sizeof(struct log_entry *));
    for (size_t i = 0; i < journal->cache_count; i++) {
        cache[i] = *cache_slot(journal, i);
    }
    free(journal->cache);
    journal->cache = cache;
    journal->cache_capacity = capacity;
    journal->cache_start = 0;
}

void journal_append(struct journal *journal, struct log_entry *entry)
{
    struct store_record record = {entry->index, entry->term, entry->type,
                                  slice_of(entry->payload, entry->size)};
    bool noted = journal_note(journal, &record);
    ASSERT(noted);
    if (journal->cache_count == journal->cache_capacity) {
        grow_cache(journal);
    }
    *cache_slot(journal, journal->cache_count++) = log_entry_hold(entry);
    journal->cache_bytes += cached_bytes(entry);
}

void journal_truncate(struct journal *journal, uint64_t from_index)
{
    ASSERT(from_index > journal->snapshot_index && from_index <= journal->last);
    while (journal->cache_count > 0 &&
           (*cache_slot(journal, journal->cache_count - 1))->index >= from_index) {
        uncache(journal, journal->cache_count - 1);
    }
    while (journal->run_count > 0 && journal->runs[journal->run_count - 1].first_index >= from_index) {
        journal->run_count--;
    }
    while (journal->roster_count > 0 && journal_roster(journal)->index >= from_index) {
        journal->roster_count--;
    }
    journal->last = from_index - 1;
    journal->durable = MIN(journal->durable, journal->last);
    journal->generation++;
}

void journal_compact(struct journal *journal, uint64_t index, uint64_t through)
{
    ASSERT(through <= index && index <= journal->durable);
    journal->snapshot_index = index;
    journal->first = MAX(journal->first, through + 1);
    while (journal->run_count > 1 && journal->runs[1].first_index <= through) {
        memmove(journal->runs, journal->runs + 1, --journal->run_count * sizeof *journal->runs);
    }
    while (journal->roster_count > 1 && journal->rosters[1].index <= index) {
        memmove(journal->rosters, journal->rosters + 1, --journal->roster_count * sizeof *journal->rosters);
    }
}

void journal_evict(struct journal *journal, uint64_t applied)
{
    while (journal->cache_count > 0) {
        uint64_t index = (*cache_slot(journal, 0))->index;
        size_t bytes_max = index <= applied ? CACHE_APPLIED_BYTES_MAX : CACHE_BYTES_MAX;
        if (index > journal->durable || journal->cache_bytes <= bytes_max) {
            return;
        }
        uncache(journal, 0);
        journal->cache_start++;
    }
}

uint64_t journal_term(const struct journal *journal, uint64_t index)
{
    if (index > journal->last || index + 1 < journal->first) {
        return 0;
    }
    for (size_t i = journal->run_count; i > 0; i--) {
        if (journal->runs[i - 1].first_index <= index) {
            return journal->runs[i - 1].term;
        }
    }
    return 0;
}

struct log_entry *journal_cached(const struct journal *journal, uint64_t index)
{
    uint64_t oldest = journal->last + 1 - journal->cache_count;
    return index >= oldest && index <= journal->last ? *cache_slot(journal, index - oldest) : NULL;
}

const struct roster_entry *journal_roster_at(const struct journal *journal, uint64_t index)
{
    static const struct roster_entry none;
    for (size_t i = journal->roster_count; i > 0; i--) {
        if (journal->rosters[i - 1].index <= index) {
            return &journal->rosters[i - 1];
        }
    }
    return &none;
}

const struct roster_entry *journal_roster(const struct journal *journal)
{
    return journal_roster_at(journal, UINT64_MAX);
}
