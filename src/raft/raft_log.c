#include "raft/raft_log.h"

#include <stdlib.h>

#define CACHE_APPLIED_BYTES_MAX (4 * MIB)
#define CACHE_BYTES_MAX (16 * MIB)

static struct log_entry **cache_slot(const struct raft_log *log, size_t position)
{
    return &log->cache[(log->cache_start + position) & (log->cache_capacity - 1)];
}

static size_t cached_bytes(const struct log_entry *entry)
{
    return sizeof *entry + entry->size;
}

static void uncache(struct raft_log *log, size_t position)
{
    struct log_entry *entry = *cache_slot(log, position);
    log->cache_bytes -= cached_bytes(entry);
    log->cache_count--;
    log_entry_release(entry);
}

void raft_log_free(struct raft_log *log)
{
    raft_log_reset(log, &(struct snapshot_metadata){0});
    free(log->cache);
    free(log->runs);
    free(log->configurations);
    *log = (struct raft_log){0};
}

static void note_term(struct raft_log *log, uint64_t index, uint64_t term)
{
    if (log->run_count == 0 || log->runs[log->run_count - 1].term != term) {
        log->runs = must_realloc(log->runs, (log->run_count + 1) * sizeof *log->runs);
        log->runs[log->run_count++] = (struct term_run){index, term};
    }
}

static void note_configuration(struct raft_log *log, const struct configuration_entry *configuration)
{
    log->configurations =
        must_realloc(log->configurations, (log->configuration_count + 1) * sizeof *log->configurations);
    log->configurations[log->configuration_count++] = *configuration;
}

void raft_log_reset(struct raft_log *log, const struct snapshot_metadata *snapshot)
{
    uint64_t index = snapshot->index;
    while (log->cache_count > 0) {
        uncache(log, log->cache_count - 1);
    }
    log->run_count = log->configuration_count = 0;
    log->first = index + 1;
    log->last = log->durable = log->snapshot_index = index;
    log->generation++;
    if (index > 0) {
        note_term(log, index, snapshot->term);
        note_configuration(log, &snapshot->in_force);
    }
}

static bool note_entry(struct raft_log *log, const struct store_record *record)
{
    ASSERT(record->index == log->last + 1);
    if (record->type == ENTRY_CONFIGURATION && record->index > log->snapshot_index) {
        struct configuration_entry configuration = {.index = record->index};
        if (!configuration_of_entry(record->payload, &configuration.configuration)) {
            return false;
        }
        note_configuration(log, &configuration);
    }
    note_term(log, record->index, record->term);
    log->last = record->index;
    return true;
}

bool raft_log_recover(struct raft_log *log, const struct store_record *record)
{
    if (record->index != log->last + 1) {
        log->first = record->index;
        log->last = record->index - 1;
        log->run_count = 0;
    }
    bool sound = record->term > 0 && record->term >= raft_log_term(log, log->last) &&
                 record->type >= ENTRY_COMMAND && note_entry(log, record);
    log->durable = log->last;
    return sound;
}

static void grow_cache(struct raft_log *log)
{
    size_t capacity = MAX(2 * log->cache_capacity, 64);
    struct log_entry **cache = must_alloc(capacity * sizeof(struct log_entry *));
    for (size_t i = 0; i < log->cache_count; i++) {
        cache[i] = *cache_slot(log, i);
    }
    free(log->cache);
    log->cache = cache;
    log->cache_capacity = capacity;
    log->cache_start = 0;
}

void raft_log_append(struct raft_log *log, struct log_entry *entry)
{
    struct store_record record = {entry->index, entry->term, entry->type, log_entry_payload(entry)};
    bool noted = note_entry(log, &record);
    ASSERT(noted);
    if (log->cache_count == log->cache_capacity) {
        grow_cache(log);
    }
    *cache_slot(log, log->cache_count++) = log_entry_hold(entry);
    log->cache_bytes += cached_bytes(entry);
}

void raft_log_truncate(struct raft_log *log, uint64_t from_index)
{
    ASSERT(from_index > log->snapshot_index && from_index <= log->last);
    while (log->cache_count > 0 && (*cache_slot(log, log->cache_count - 1))->index >= from_index) {
        uncache(log, log->cache_count - 1);
    }
    while (log->run_count > 0 && log->runs[log->run_count - 1].first_index >= from_index) {
        log->run_count--;
    }
    while (log->configuration_count > 0 && raft_log_in_force(log, UINT64_MAX)->index >= from_index) {
        log->configuration_count--;
    }
    log->last = from_index - 1;
    log->durable = MIN(log->durable, log->last);
    log->generation++;
}

void raft_log_compact(struct raft_log *log, uint64_t index, uint64_t through)
{
    ASSERT(through <= index && index <= log->durable);
    log->snapshot_index = index;
    log->first = MAX(log->first, through + 1);
    while (log->run_count > 1 && log->runs[1].first_index <= through) {
        memmove(log->runs, log->runs + 1, --log->run_count * sizeof *log->runs);
    }
    while (log->configuration_count > 1 && log->configurations[1].index <= index) {
        memmove(log->configurations, log->configurations + 1,
                --log->configuration_count * sizeof *log->configurations);
    }
}

void raft_log_evict(struct raft_log *log, uint64_t applied)
{
    while (log->cache_count > 0) {
        uint64_t index = (*cache_slot(log, 0))->index;
        size_t bytes_max = index <= applied ? CACHE_APPLIED_BYTES_MAX : CACHE_BYTES_MAX;
        if (index > log->durable || log->cache_bytes <= bytes_max) {
            return;
        }
        uncache(log, 0);
        log->cache_start++;
    }
}

uint64_t raft_log_term(const struct raft_log *log, uint64_t index)
{
    if (index > log->last || index + 1 < log->first) {
        return 0;
    }
    for (size_t i = log->run_count; i > 0; i--) {
        if (log->runs[i - 1].first_index <= index) {
            return log->runs[i - 1].term;
        }
    }
    return 0;
}

struct log_entry *raft_log_cached(const struct raft_log *log, uint64_t index)
{
    uint64_t oldest = log->last + 1 - log->cache_count;
    return index >= oldest && index <= log->last ? *cache_slot(log, index - oldest) : NULL;
}

const struct configuration_entry *raft_log_in_force(const struct raft_log *log, uint64_t index)
{
    static const struct configuration_entry none;
    for (size_t i = log->configuration_count; i > 0; i--) {
        if (log->configurations[i - 1].index <= index) {
            return &log->configurations[i - 1];
        }
    }
    return &none;
}

const struct configuration *raft_log_configuration(const struct raft_log *log)
{
    return &raft_log_in_force(log, UINT64_MAX)->configuration;
}

struct snapshot_metadata raft_log_metadata(const struct raft_log *log, uint64_t index)
{
    return (struct snapshot_metadata){index, raft_log_term(log, index), *raft_log_in_force(log, index)};
}

struct log_entry *raft_log_configuration_entry(const struct configuration *configuration, uint64_t term)
{
    struct buf payload = {0};
    configuration_encode(configuration, &payload);
    struct log_entry *entry = log_entry_new(0, term, ENTRY_CONFIGURATION, buf_slice(&payload), SLICE_NULL);
    buf_free(&payload);
    return entry;
}
