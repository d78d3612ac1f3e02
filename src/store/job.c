#include "store/store.h"

#include <stdlib.h>

struct log_entry *log_entry_new(uint64_t index, uint64_t term, uint8_t type, struct slice head,
                                struct slice tail)
{
    size_t size = head.len + tail.len;
    ASSERT(size <= LOG_ENTRY_BYTES_MAX);
    struct log_entry *entry = must_alloc(sizeof *entry + size);
    *entry = (struct log_entry){
        .index = index, .term = term, .references = 1, .size = (uint32_t)size, .type = type};
    if (head.len > 0) {
        memcpy(entry->payload, head.data, head.len);
    }
    if (tail.len > 0) {
        memcpy(entry->payload + head.len, tail.data, tail.len);
    }
    return entry;
}

struct log_entry *log_entry_hold(struct log_entry *entry)
{
    entry->references++;
    return entry;
}

void log_entry_release(struct log_entry *entry)
{
    if (entry && --entry->references == 0) {
        free(entry);
    }
}

struct store_job *store_job_new(enum store_job_kind kind)
{
    struct store_job *job = must_zalloc(sizeof *job);
    job->kind = kind;
    return job;
}

void store_job_free(struct store_job *job)
{
    if (!job) {
        return;
    }
    for (size_t i = 0; i < job->entry_count; i++) {
        log_entry_release(job->entries[i]);
    }
    free(job->entries);
    buf_free(&job->bytes);
    free(job->error);
    free(job);
}

enum store_lane store_job_lane(const struct store_job *job)
{
    return job->kind < STORE_WRITE_CHUNK ? STORE_LANE_LOG : STORE_LANE_BULK;
}
