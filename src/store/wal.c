#include "store/wal.h"

#include "base/log.h"
#include "store/history.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* Space is claimed ahead of the records, so that a sync seldom has a new file size to store. */
#define RESERVE_STEP_BYTES MIB
/* The first write to a reserved block changes the file's extents, and storing those doubles the time of a
 * small sync. So small batches write zeros ahead, and pay that once for many. Large batches do not, since
 * they would only write everything twice. */
#define ZERO_STEP_BYTES (256 * KIB)
#define SMALL_BATCH_BYTES_MAX (8 * KIB)
/* A sync takes on no further append once it has this much. */
#define BATCH_BYTES_MAX (32 * MIB)
#define READ_AHEAD_BYTES (64 * KIB)

static const struct format manifest_format = {"PDKLOGMF", 1, "log manifest"};

void wal_init(struct wal *wal, struct fs *fs, const char *dir, size_t segment_bytes)
{
    *wal = (struct wal){.fs = fs,
                        .dir = dir,
                        .segment_bytes = segment_bytes,
                        .next_number = 1,
                        .garbage_number = 1,
                        .next_index = 1};
    two_copy_init(&wal->manifest, fs, dir, MANIFEST_NAME, &manifest_format);
}

static void forget_oldest_segments(struct wal *wal, size_t count)
{
    if (count == 0) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        free(wal->segments[i].marks);
    }
    wal->segment_count -= count;
    memmove(wal->segments, wal->segments + count, wal->segment_count * sizeof *wal->segments);
    wal->manifest_stale = true;
    if (wal->segment_count == 0) {
        fs_close(wal->out.file);
        wal->out.file = NULL;
    }
}

void wal_free(struct wal *wal)
{
    forget_oldest_segments(wal, wal->segment_count);
    free(wal->segments);
    buf_free(&wal->out.pending);
    trash_clear(&wal->trash);
    two_copy_free(&wal->manifest);
}

int wal_exists(const struct wal *wal, bool *exists, struct error *err)
{
    uint64_t *numbers = NULL;
    size_t count = 0;
    int rc = fs_list_numbered(wal->fs, wal->dir, SEGMENT_PREFIX, &numbers, &count, err);
    free(numbers);
    *exists = count > 0;
    return rc != 0 || *exists ? rc : fs_find(wal->fs, wal->dir, MANIFEST_NAME, exists, err);
}

static uint64_t first_number(const struct wal *wal)
{
    return wal->next_number - wal->segment_count;
}

uint64_t wal_first_index(const struct wal *wal)
{
    return wal->segment_count > 0 ? wal->segments[0].first : wal->next_index;
}

uint64_t wal_segment_limit(const struct wal *wal, size_t position)
{
    uint64_t limit = UINT64_MAX;
    for (size_t i = position + 1; i < wal->segment_count; i++) {
        limit = MIN(limit, wal->segments[i].first);
    }
    return limit;
}

void wal_add_segment(struct wal *wal, const struct segment *segment)
{
    wal->segments = must_realloc(wal->segments, (wal->segment_count + 1) * sizeof *segment);
    wal->segments[wal->segment_count++] = *segment;
    wal->next_number++;
}

int wal_open_segment(const struct wal *wal, uint64_t number, enum fs_mode mode, struct fs_file **file,
                     struct error *err)
{
    char *path = fs_numbered_path(wal->dir, SEGMENT_PREFIX, number);
    int rc = fs_open(wal->fs, path, mode, file, err);
    if (rc == ENOENT) {
        rc = error_invalid(err, "%s is missing, though %s lists it", path, wal->manifest.path);
    }
    free(path);
    return rc;
}

int wal_unreadable_entry(const struct fs_file *file, uint64_t offset, uint64_t index, struct error *err)
{
    char *what = must_format("entry %" PRIu64 " was synced there and cannot be read back", index);
    int rc = format_damage(err, file->path, offset, what);
    free(what);
    return rc;
}

static int save_manifest(struct wal *wal, struct error *err)
{
    if (!wal->manifest_stale) {
        return 0;
    }
    struct buf value = {0};
    buf_put_u64(&value, first_number(wal));
    buf_put_u64(&value, wal->next_number);
    buf_put_u64(&value, wal_first_index(wal));
    buf_put_u64(&value, wal->committed);
    int rc = two_copy_save(&wal->manifest, buf_slice(&value), err);
    buf_free(&value);
    wal->manifest_stale = rc != 0;
    return rc;
}

int wal_load_manifest(struct wal *wal, bool read_only, uint64_t *end_number, struct error *err)
{
    int rc = two_copy_load(&wal->manifest, read_only, err);
    if (rc == ENOENT) {
        rc = error_invalid(err, "%s is missing, though there are log segments beside it", wal->manifest.path);
    }
    struct reader reader = reader_of(buf_slice(&wal->manifest.loaded));
    wal->garbage_number = wal->next_number = reader_u64(&reader);
    *end_number = reader_u64(&reader);
    wal->next_index = reader_u64(&reader);
    wal->committed = reader_u64(&reader);
    if (rc == 0 && (!reader_done(&reader) || *end_number < wal->next_number)) {
        rc = format_damage(err, wal->manifest.path, FORMAT_BYTES, "its fields are impossible");
    }
    return rc;
}

static int create_segment(struct wal *wal, struct segment *segment, struct fs_file **file, struct error *err)
{
    int rc = wal->fs->random(wal->fs, &segment->salt);
    if (rc != 0) {
        return error_set(err, rc, "get random bytes for a log segment");
    }
    char *path = fs_numbered_path(wal->dir, SEGMENT_PREFIX, segment->number);
    struct buf header = {0};
    segment_put_header(segment, &header);
    rc = fs_create(wal->fs, path, file, err);
    rc = rc != 0 ? rc : fs_write(*file, 0, buf_slice(&header), err);
    rc = rc != 0 ? rc : fs_sync(*file, err);
    rc = rc != 0 ? rc : fs_sync_dir(wal->fs, wal->dir, err);
    buf_free(&header);
    free(path);
    return rc;
}

static int start_segment(struct wal *wal, uint64_t first, struct error *err)
{
    /* The manifest is older than any segment, so segments without one are a sign of damage. */
    wal->manifest_stale |= wal->manifest.file == NULL;
    struct segment segment = {.number = wal->next_number, .first = first};
    struct fs_file *file = NULL;
    int rc = save_manifest(wal, err);
    rc = rc != 0 ? rc : create_segment(wal, &segment, &file, err);
    if (rc != 0) {
        fs_close(file);
        return rc;
    }
    wal_add_segment(wal, &segment);
    wal->manifest_stale = true;
    wal->next_index = first;
    fs_close(wal->out.file);
    wal->out.file = file;
    wal->synced = wal->written = wal->reserved = wal->zeroed = SEGMENT_HEADER_BYTES;
    return 0;
}

static int reserve(struct wal *wal, uint64_t end, struct error *err)
{
    if (end <= wal->reserved) {
        return 0;
    }
    uint64_t wanted = MAX(end, MIN(end + RESERVE_STEP_BYTES, wal->segment_bytes));
    int rc = wal->fs->reserve(wal->out.file, wal->reserved, wanted - wal->reserved);
    if (rc != 0) {
        return error_set(err, rc, "reserve space for %s", wal->out.file->path);
    }
    wal->reserved = wanted;
    return 0;
}

static int zero_ahead(struct wal *wal, uint64_t end, struct error *err)
{
    static const uint8_t zeros[32 * KIB];
    if (end <= wal->zeroed || end - wal->written > SMALL_BATCH_BYTES_MAX) {
        return 0;
    }
    uint64_t until = MIN(end + ZERO_STEP_BYTES, wal->reserved);
    int rc = 0;
    for (uint64_t at = end; rc == 0 && at < until; at += sizeof zeros) {
        rc = fs_write(wal->out.file, at, slice_of(zeros, MIN(sizeof zeros, until - at)), err);
    }
    wal->zeroed = rc == 0 ? until : wal->zeroed;
    return rc;
}

/* Appends that share a sync. */
struct batch {
    struct list_link *front, *end;
    size_t job_count;
    uint64_t first, next; /* indexes; equal if the jobs have no entries */
    uint64_t bytes;
};

static struct batch gather(const struct wal *wal, const struct list *queue)
{
    const struct store_entries *front = &STORE_JOB_OF(queue->first)->append.entries;
    uint64_t first = front->count > 0 ? front->all[0]->index : wal->next_index;
    ASSERT(first >= wal_first_index(wal) && first <= wal->next_index);
    struct batch batch = {.front = queue->first, .end = queue->first, .first = first, .next = first};
    for (; batch.end && batch.bytes < BATCH_BYTES_MAX; batch.end = batch.end->next) {
        const struct store_job *job = STORE_JOB_OF(batch.end);
        const struct store_entries *entries = &job->append.entries;
        if (job->kind != STORE_APPEND || (entries->count > 0 && entries->all[0]->index != batch.next)) {
            break;
        }
        for (size_t i = 0; i < entries->count; i++) {
            ASSERT(entries->all[i]->index == batch.next);
            batch.next++;
            batch.bytes += RECORD_HEADER_BYTES + (uint64_t)entries->all[i]->size;
        }
        batch.job_count++;
    }
    return batch;
}

/* A retry after a shortage begins with the same jobs, so it covers whatever the failed write left. */
static int write_batch(struct wal *wal, const struct batch *batch, struct error *err)
{
    const struct segment *segment = &wal->segments[wal->segment_count - 1];
    struct record record = {.committed = wal->committed, .synced = wal->synced};
    wal->out.written = wal->written;
    int rc = reserve(wal, wal->written + batch->bytes, err);
    rc = rc != 0 ? rc : zero_ahead(wal, wal->written + batch->bytes, err);
    for (const struct list_link *link = batch->front; link != batch->end; link = link->next) {
        const struct store_append *job = &STORE_JOB_OF(link)->append;
        record.committed = MAX(record.committed, job->commit_index);
        for (size_t i = 0; i < job->entries.count && rc == 0; i++) {
            const struct log_entry *entry = job->entries.all[i];
            record.entry =
                (struct store_record){entry->index, entry->term, entry->type, log_entry_payload(entry)};
            rc = segment_put_record(segment, &wal->out, &record, err);
        }
    }
    return rc != 0 ? rc : appender_flush(&wal->out, err);
}

/* Returns where the batch ends. */
static struct log_position note_written(struct wal *wal, const struct batch *batch)
{
    struct log_position end = wal->end;
    for (struct list_link *link = batch->front; link != batch->end; link = link->next) {
        struct store_append *job = &STORE_JOB_OF(link)->append;
        wal->committed = MAX(wal->committed, job->commit_index);
        for (size_t i = 0; i < job->entries.count; i++) {
            struct segment *segment = &wal->segments[wal->segment_count - 1];
            segment_mark(segment, job->entries.all[i]->index, wal->written);
            wal->written += RECORD_HEADER_BYTES + (uint64_t)job->entries.all[i]->size;
            end = (struct log_position){segment->number, wal->written, job->entries.all[i]->index + 1,
                                        segment->salt, wal->committed};
        }
        job->synced = end;
    }
    wal->next_index = batch->next;
    wal->unswept_bytes = wal_has_garbage(wal) ? wal->unswept_bytes + batch->bytes : 0;
    return end;
}

void wal_note_synced(struct wal *wal, struct log_position end)
{
    wal->end = end;
    wal->synced = end.offset;
}

/* A log that has filled one segment will fill the next, and a file of one extent syncs faster. */
static int reserve_all_if_there_is_room(struct wal *wal, struct error *err)
{
    int rc = reserve(wal, wal->segment_bytes, err);
    return fs_is_shortage(rc) ? 0 : rc;
}

static bool needs_new_segment(const struct wal *wal, const struct batch *batch)
{
    return wal->segment_count == 0 || batch->first < wal->next_index || wal->written >= wal->segment_bytes;
}

static int store_batch(struct wal *wal, const struct batch *batch, struct error *err)
{
    bool filled = wal->segment_count > 0 && wal->written >= wal->segment_bytes;
    int rc = needs_new_segment(wal, batch) ? start_segment(wal, batch->first, err) : 0;
    rc = rc != 0 ? rc : save_manifest(wal, err);
    rc = rc != 0 || !filled ? rc : reserve_all_if_there_is_room(wal, err);
    rc = rc != 0 ? rc : write_batch(wal, batch, err);
    return rc != 0 ? rc : fs_sync(wal->out.file, err);
}

int wal_append(struct wal *wal, const struct list *queue, size_t *job_count, struct error *err)
{
    ASSERT(wal->synced == wal->written);
    struct batch batch = gather(wal, queue);
    *job_count = batch.job_count;
    int rc = batch.bytes > 0 ? store_batch(wal, &batch, err) : 0;
    if (rc == 0) {
        wal->end = note_written(wal, &batch);
        wal->synced = wal->written;
    }
    return rc;
}

struct fs_file *wal_write_unsynced(struct wal *wal, const struct list *queue, size_t *job_count)
{
    struct batch batch = gather(wal, queue);
    if (batch.bytes == 0 || needs_new_segment(wal, &batch) || wal->manifest_stale) {
        return NULL;
    }
    /* Linux reports a failed write-back once to each open file. On a shared one, a later sync could take the
     * error that belongs to this. So it has its own, opened before the write. */
    struct fs_file *file = NULL;
    struct error err;
    if (wal_open_segment(wal, wal->next_number - 1, FS_UPDATE, &file, &err) != 0 ||
        write_batch(wal, &batch, &err) != 0) {
        fs_close(file);
        return NULL;
    }
    *job_count = batch.job_count;
    (void)note_written(wal, &batch);
    return file;
}

static int read_entries(const struct segment *segment, uint64_t limit, struct fs_file *file,
                        struct store_read_entries *job, struct error *err)
{
    struct segment_mark mark = segment_seek(segment, job->first_index);
    struct cursor cursor = {.file = file, .offset = mark.offset, .read_ahead = READ_AHEAD_BYTES};
    uint64_t bytes = 0;
    int rc = 0;
    for (uint64_t index = mark.index; rc == 0 && index < limit && (bytes == 0 || bytes < job->bytes);
         index++) {
        struct record record;
        rc = segment_next_record(segment, &cursor, index, &record, err);
        const struct store_record *entry = &record.entry;
        if (rc == 0 && !entry->payload.data) {
            rc = wal_unreadable_entry(file, cursor.offset, index, err);
        }
        if (rc == 0 && index >= job->first_index) {
            store_entries_add(&job->entries,
                              log_entry_new(index, entry->term, entry->type, entry->payload, SLICE_NULL));
            bytes += RECORD_HEADER_BYTES + entry->payload.len;
        }
    }
    buf_free(&cursor.window);
    return rc;
}

int wal_read(struct wal *wal, struct store_read_entries *job, struct error *err)
{
    ASSERT(job->entries.count == 0);
    if (job->first_index < wal_first_index(wal) || job->first_index >= wal->next_index) {
        return error_set(err, ENOENT, "read entry %" PRIu64 " from the log in %s", job->first_index,
                         wal->dir);
    }
    size_t position = wal->segment_count - 1;
    while (wal->segments[position].first > job->first_index) {
        position--;
    }
    const struct segment *segment = &wal->segments[position];
    uint64_t limit = wal_segment_limit(wal, position);
    struct fs_file *file = NULL;
    int rc = wal_open_segment(wal, segment->number, FS_READ, &file, err);
    rc = rc != 0 ? rc : read_entries(segment, MIN(limit, wal->next_index), file, job, err);
    fs_close(file);
    return rc;
}

int wal_compact(struct wal *wal, uint64_t index, struct error *err)
{
    /* The oldest segment to keep is the last that starts no later than the first entry to keep. */
    size_t kept = wal->segment_count > 0 ? wal->segment_count - 1 : 0;
    while (kept > 0 && wal->segments[kept].first - 1 > index) {
        kept--;
    }
    forget_oldest_segments(wal, kept);
    return save_manifest(wal, err);
}

int wal_reset(struct wal *wal, uint64_t next_index, struct error *err)
{
    /* The old segments may end in entries that were never committed. A missing number parts them from the
     * new.
     */
    wal->next_number += wal->keeps_history && wal->segment_count > 0;
    forget_oldest_segments(wal, wal->segment_count);
    wal->next_index = next_index;
    wal->committed = MIN(wal->committed, next_index - 1);
    wal->manifest_stale = true;
    return save_manifest(wal, err);
}

static bool becomes_history(const struct wal *wal, uint64_t number)
{
    return wal->keeps_history && history_keep(wal->fs, wal->dir, SEGMENT_PREFIX, number);
}

int wal_remove_strays(struct wal *wal, struct error *err)
{
    uint64_t *numbers = NULL;
    size_t count = 0;
    int rc = fs_list_numbered(wal->fs, wal->dir, SEGMENT_PREFIX, &numbers, &count, err);
    for (size_t i = 0; i < count && rc == 0; i++) {
        if (numbers[i] < first_number(wal) ? !becomes_history(wal, numbers[i])
                                           : numbers[i] >= wal->next_number) {
            char *path = fs_numbered_path(wal->dir, SEGMENT_PREFIX, numbers[i]);
            rc = fs_remove(wal->fs, path, err);
            free(path);
        }
    }
    free(numbers);
    return rc;
}

int wal_erase(struct wal *wal, struct error *err)
{
    bool exists = false;
    int rc = wal_exists(wal, &exists, err);
    if (rc != 0 || !exists) {
        return rc;
    }
    /* In this order a crash leaves the whole log, an empty one, or none. */
    rc = wal_reset(wal, 1, err);
    rc = rc != 0 ? rc : wal_remove_strays(wal, err);
    rc = rc != 0 ? rc : fs_sync_dir(wal->fs, wal->dir, err);
    rc = rc != 0 ? rc : two_copy_remove(&wal->manifest, err);
    wal->garbage_number = wal->next_number = 1;
    wal->end = (struct log_position){0};
    return rc != 0 ? rc : fs_sync_dir(wal->fs, wal->dir, err);
}

bool wal_has_garbage(const struct wal *wal)
{
    return !trash_empty(&wal->trash) || (!wal->manifest_stale && wal->garbage_number < first_number(wal));
}

/* Half of what a sweep frees, so that sweeping outruns appending. */
static uint64_t sweep_interval_bytes(const struct wal *wal)
{
    return MIN(TRASH_STEP_BYTES, wal->segment_bytes) / 2;
}

bool wal_sweep_is_due(const struct wal *wal)
{
    return wal_has_garbage(wal) && wal->unswept_bytes >= sweep_interval_bytes(wal);
}

void wal_sweep(struct wal *wal)
{
    ASSERT(wal_has_garbage(wal));
    wal->unswept_bytes -= MIN(wal->unswept_bytes, sweep_interval_bytes(wal));
    if (trash_empty(&wal->trash) && becomes_history(wal, wal->garbage_number)) {
        wal->garbage_number++;
    } else if (trash_empty(&wal->trash)) {
        char *path = fs_numbered_path(wal->dir, SEGMENT_PREFIX, wal->garbage_number++);
        struct error err;
        if (trash_add(&wal->trash, wal->fs, path, &err) != 0) {
            log_warn("%s", err.text); /* It only wastes space, and the next start tries again. */
        }
        free(path);
    }
    trash_step(&wal->trash);
}
