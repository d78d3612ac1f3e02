#include "store/job.h"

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

void store_entries_add(struct store_entries *entries, struct log_entry *entry)
{
    /* It doubles at each power of two, so it needs no capacity. */
    if ((entries->count & (entries->count - 1)) == 0) {
        entries->all = must_realloc(entries->all, MAX(2 * entries->count, 1) * sizeof(struct log_entry *));
    }
    entries->all[entries->count++] = entry;
}

void store_entries_free(struct store_entries *entries)
{
    for (size_t i = 0; i < entries->count; i++) {
        log_entry_release(entries->all[i]);
    }
    free(entries->all);
    *entries = (struct store_entries){0};
}

struct store_job *store_job_new(struct store_job job)
{
    return memcpy(must_alloc(sizeof job), &job, sizeof job);
}

void store_job_free(struct store_job *job)
{
    if (job->kind == STORE_SAVE_META) {
        buf_free(&job->save_meta);
    } else if (job->kind == STORE_APPEND || job->kind == STORE_READ_ENTRIES) {
        store_entries_free(job->kind == STORE_APPEND ? &job->append.entries : &job->read_entries.entries);
    } else if (job->kind == STORE_WRITE_CHUNK || job->kind == STORE_READ_CHUNK) {
        buf_free(job->kind == STORE_WRITE_CHUNK ? &job->write_chunk.bytes : &job->read_chunk.bytes);
    }
    free(job->error);
    free(job);
}

enum store_queue store_job_queue(const struct store_job *job)
{
    return job->kind < STORE_WRITE_CHUNK ? STORE_QUEUE_LOG : STORE_QUEUE_BULK;
}
