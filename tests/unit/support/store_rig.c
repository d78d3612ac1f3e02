#include "support/store_rig.h"

#include "base/log.h"
#include "base/random.h"

#include <errno.h>
#include <stdlib.h>

static void collect_line(void *arg, enum log_level level, const char *line)
{
    (void)level;
    buf_printf(arg, "%s\n", line);
}

struct rig *rig_new_at(const char *dir, size_t segment_bytes)
{
    struct rig *rig = must_zalloc(sizeof *rig);
    rig->fs = fs_posix();
    rig->options = (struct store_options){.data_dir = dir, .log_dir = dir, .segment_bytes = segment_bytes};
    log_redirect(collect_line, &rig->logged);
    return rig;
}

struct rig *rig_new(uint64_t seed, size_t segment_bytes)
{
    struct rig *rig = rig_new_at("/data", segment_bytes);
    rig->options.log_dir = "/wal";
    rig->disk = memory_fs_new(seed);
    rig->fs = memory_fs_interface(rig->disk);
    return rig;
}

static struct store_job *pop_job(struct list *jobs)
{
    return CONTAINER_OF(list_pop(jobs), struct store_job, link);
}

void rig_stop(struct rig *rig)
{
    while (!list_empty(&rig->queue)) {
        store_job_free(pop_job(&rig->queue));
    }
    store_close(rig->store);
    rig->store = NULL;
}

void rig_free(struct rig *rig)
{
    rig_stop(rig);
    if (rig->disk) {
        memory_fs_free(rig->disk);
    }
    log_redirect(NULL, NULL);
    buf_free(&rig->logged);
    free(rig);
}

struct buf rig_pattern(uint64_t index, uint64_t term, size_t size)
{
    struct buf bytes = {0};
    uint64_t random = index << 32 | term;
    while (bytes.len < size) {
        buf_put_u64(&bytes, random_next(&random));
    }
    bytes.len = size;
    return bytes;
}

bool rig_is_pattern(struct slice bytes, uint64_t index, uint64_t term)
{
    struct buf expected = rig_pattern(index, term, bytes.len);
    bool equal = slice_equal(bytes, buf_slice(&expected));
    buf_free(&expected);
    return equal;
}

struct replay {
    struct rig *rig;
    uint64_t next, count;
};

static int note_record(void *arg, const struct store_record *record, struct error *err)
{
    (void)err;
    struct replay *replay = arg;
    ASSERT(record->index < RIG_ENTRIES_MAX && (replay->count == 0 || record->index == replay->next));
    ASSERT(record->type == (uint8_t)record->index &&
           rig_is_pattern(record->payload, record->index, record->term));
    replay->rig->terms[record->index] = record->term;
    replay->next = record->index + 1;
    replay->count++;
    return 0;
}

int rig_start(struct rig *rig)
{
    rig_stop(rig);
    rig->logged.len = 0;
    rig->store = store_open(rig->fs, &rig->options, &rig->contents, &rig->err);
    struct replay replay = {.rig = rig};
    if (!rig->store || store_recover_log(rig->store, 0, note_record, &replay, &rig->range, &rig->err) != 0) {
        rig_stop(rig);
        return rig->err.code;
    }
    ASSERT(replay.count == rig->range.next - rig->range.first);
    ASSERT(replay.count == 0 || replay.next == rig->range.next);
    return 0;
}

int rig_restart(struct rig *rig, enum memory_fs_crash kind)
{
    memory_fs_halt_after(rig->disk, 0); /* A process that dies does not tidy up. */
    rig_stop(rig);
    memory_fs_crash(rig->disk, kind);
    return rig_start(rig);
}

struct store_job *rig_queue(struct rig *rig, enum store_job_kind kind, uint64_t index)
{
    struct store_job *job = store_job_new((struct store_job){.kind = kind});
    ASSERT(job != NULL);
    uint64_t *const index_of[STORE_RETIRE_SEED + 1] = {[STORE_APPEND] = &job->append.commit_index,
                                                       [STORE_READ_ENTRIES] = &job->read_entries.first_index,
                                                       [STORE_COMPACT] = &job->compact_through,
                                                       [STORE_RESET_LOG] = &job->reset_next_index,
                                                       [STORE_FINISH_SNAPSHOT] = &job->finish_snapshot.index,
                                                       [STORE_READ_CHUNK] = &job->read_chunk.index,
                                                       [STORE_PRUNE] = &job->prune_before,
                                                       [STORE_REMOVE_SNAPSHOT] = &job->remove_snapshot};
    if (index_of[kind]) {
        *index_of[kind] = index;
    }
    list_append(&rig->queue, &job->link);
    return job;
}

struct store_job *rig_queue_entries(struct rig *rig, uint64_t first, size_t count, uint64_t term, size_t size)
{
    struct store_job *job = rig_queue(rig, STORE_APPEND, 0);
    for (uint64_t index = first; index < first + count; index++) {
        struct buf bytes = rig_pattern(index, term, size);
        struct slice all = buf_slice(&bytes);
        store_entries_add(&job->append.entries,
                          log_entry_new(index, term, (uint8_t)index, slice_of(all.data, size / 3),
                                        slice_from(all, size / 3)));
        buf_free(&bytes);
    }
    return job;
}

struct store_job *rig_queue_meta(struct rig *rig, const char *text)
{
    struct store_job *job = rig_queue(rig, STORE_SAVE_META, 0);
    buf_put_slice(&job->save_meta, slice_of_text(text));
    return job;
}

struct store_job *rig_queue_chunk(struct rig *rig, enum store_temporary file, uint64_t number, size_t size)
{
    struct store_job *job = rig_queue(rig, STORE_WRITE_CHUNK, 0);
    job->write_chunk.file = file;
    job->write_chunk.first = number == 0;
    job->write_chunk.bytes = rig_pattern(number, 0, size);
    return job;
}

static enum store_progress drain(struct rig *rig, struct list *done)
{
    enum store_queue which = store_job_queue(CONTAINER_OF(rig->queue.first, struct store_job, link));
    enum store_progress progress = STORE_MORE;
    while (progress == STORE_MORE) {
        progress = store_run(rig->store, which, &rig->queue, done);
    }
    ASSERT((progress == STORE_IDLE) == list_empty(&rig->queue));
    return progress;
}

int rig_run(struct rig *rig)
{
    struct list done = {0};
    enum store_progress progress = drain(rig, &done);
    int rc = 0;
    while (!list_empty(&done)) {
        struct store_job *job = pop_job(&done);
        if (job->error && rc == 0) {
            rig->err = *job->error;
            rc = rig->err.code;
        }
        store_job_free(job);
    }
    return rc == 0 && progress == STORE_FULL ? ENOSPC : rc;
}

struct store_job *rig_take(struct rig *rig)
{
    struct list done = {0};
    enum store_progress progress = drain(rig, &done);
    ASSERT(progress == STORE_IDLE && done.first == done.last);
    return pop_job(&done);
}

int rig_append(struct rig *rig, uint64_t first, size_t count, uint64_t term, size_t size)
{
    rig_queue_entries(rig, first, count, term, size);
    return rig_run(rig);
}

int rig_do(struct rig *rig, enum store_job_kind kind, uint64_t index)
{
    rig_queue(rig, kind, index);
    return rig_run(rig);
}

int rig_write_snapshot(struct rig *rig, uint64_t index, size_t chunk_count, size_t chunk_size)
{
    for (size_t i = 0; i < chunk_count; i++) {
        rig_queue_chunk(rig, STORE_SNAPSHOT_OWN, i, chunk_size);
    }
    return rig_do(rig, STORE_FINISH_SNAPSHOT, index);
}

int rig_count_chunk(void *arg, struct slice chunk, struct error *err)
{
    (void)err;
    size_t *count = arg;
    ASSERT(rig_is_pattern(chunk, *count, 0));
    ++*count;
    return 0;
}

int rig_read_snapshot(struct rig *rig, uint64_t index, size_t *chunk_count)
{
    uint64_t size = 0;
    *chunk_count = 0;
    return store_read_snapshot(rig->store, index, rig_count_chunk, chunk_count, &size, &rig->err);
}
