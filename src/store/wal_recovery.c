/* Reads the log at start-up, in one pass: the segments' headers already tell which entries were replaced. */
#include "store/wal.h"

#include "base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define READ_AHEAD_BYTES (256 * KIB)

struct recovery {
    struct wal *wal;
    bool read_only;
    uint64_t snapshot_index;
    store_record_visitor visit;
    void *arg;
    struct error *loss;
};

static int load_header(struct wal *wal, struct error *err)
{
    struct segment segment = {.number = wal->next_number};
    struct fs_file *file = NULL;
    int rc = wal_open_segment(wal, segment.number, FS_READ, &file, err);
    rc = rc != 0 ? rc : segment_read_header(&segment, file, err);
    uint64_t first = wal_first_index(wal);
    if (rc == 0 && (wal->segment_count == 0 ? segment.first != first : segment.first < first)) {
        rc = format_damage(err, file->path, 0, "it belongs to another log");
    }
    if (rc == 0) {
        wal_add_segment(wal, &segment);
    }
    fs_close(file);
    return rc;
}

/* The record at the cursor cannot be read. If the snapshot holds all that is lost, moves past the damage. */
static int skip_covered_damage(const struct recovery *recovery, struct segment *segment, uint64_t limit,
                               struct cursor *cursor, struct error *err)
{
    struct wal *wal = recovery->wal;
    struct segment_mark next = {wal->next_index, cursor->offset};
    int rc = segment_find_later_record(segment, cursor->file, MIN(limit, recovery->snapshot_index + 1), &next,
                                       err);
    next.index = next.index == wal->next_index && limit <= recovery->snapshot_index + 1 ? limit : next.index;
    if (rc == 0 && next.index > wal->next_index) {
        log_warn("%s is damaged at offset %" PRIu64 ", but the snapshot holds those entries",
                 cursor->file->path, cursor->offset);
        wal->next_index = next.index;
        cursor->offset = next.offset;
        cursor->window.len = cursor->consumed = 0;
        segment_pin(segment, next);
    }
    return rc;
}

/* Goes on until `limit` or a record that cannot be read. */
static int visit_records(const struct recovery *recovery, struct segment *segment, uint64_t limit,
                         struct cursor *cursor, struct error *err)
{
    struct wal *wal = recovery->wal;
    while (wal->next_index < limit) {
        uint64_t index = wal->next_index;
        uint64_t offset = cursor->offset;
        struct record record;
        int rc = segment_next_record(segment, cursor, index, &record, err);
        if (rc == 0 && !record.entry.payload.data && index <= recovery->snapshot_index) {
            rc = skip_covered_damage(recovery, segment, limit, cursor, err);
            if (wal->next_index > index) {
                continue;
            }
        }
        if (rc != 0 || !record.entry.payload.data) {
            return rc;
        }
        segment_mark(segment, index, offset);
        wal->committed = MAX(wal->committed, record.committed);
        rc = recovery->visit(recovery->arg, &record.entry, err);
        if (rc != 0) {
            error_wrap(err, "%s at offset %" PRIu64, cursor->file->path, offset);
            return rc;
        }
        wal->next_index++;
    }
    return 0;
}

static int settle_tail(const struct recovery *recovery, const struct segment *segment, struct cursor *cursor,
                       struct error *err)
{
    struct wal *wal = recovery->wal;
    struct fs_file *file = cursor->file;
    wal->synced = wal->written = wal->reserved = wal->zeroed = cursor->offset;
    wal->end =
        (struct log_position){segment->number, wal->synced, wal->next_index, segment->salt, wal->committed};
    enum segment_tail tail = SEGMENT_TAIL_BLANK;
    int rc = segment_classify_tail(segment, cursor, wal->next_index, &tail, err);
    if (rc != 0) {
        return rc;
    }
    if (tail == SEGMENT_TAIL_DAMAGED) {
        return wal_unreadable_entry(file, wal->synced, wal->next_index, err);
    }
    if (segment->number == wal->marked.segment && wal->synced < wal->marked.offset) {
        char *what =
            must_format("the log ends there, before entry %" PRIu64 ", but was synced up to entry %" PRIu64,
                        wal->next_index, wal->marked.next_index - 1);
        (void)format_damage(recovery->loss, file->path, wal->synced, what);
        free(what);
    }
    if (recovery->loss->code != 0 || tail == SEGMENT_TAIL_BLANK) {
        return 0;
    }
    log_warn("%s: the last write is incomplete; %s at offset %" PRIu64 ", before entry %" PRIu64, file->path,
             recovery->read_only ? "stopping" : "cutting it off", wal->synced, wal->next_index);
    if (recovery->read_only) {
        return 0;
    }
    /* Whole records may follow the torn one. Left there, one could line up behind a new record. */
    rc = wal->fs->truncate(file, wal->synced);
    return rc != 0 ? error_set(err, rc, "truncate %s", file->path) : fs_sync(file, err);
}

static int replay_segment(const struct recovery *recovery, size_t position, struct error *err)
{
    struct wal *wal = recovery->wal;
    struct segment *segment = &wal->segments[position];
    bool last = position + 1 == wal->segment_count;
    bool writable = last && !recovery->read_only;
    uint64_t limit = wal_segment_limit(wal, position);
    struct cursor cursor = {.offset = SEGMENT_HEADER_BYTES, .read_ahead = READ_AHEAD_BYTES};
    int rc = wal_open_segment(wal, segment->number, writable ? FS_UPDATE : FS_READ, &cursor.file, err);
    /* A killed process may have left records in the page cache alone. Earlier segments were synced. */
    rc = rc != 0 || !writable ? rc : fs_sync(cursor.file, err);
    rc = rc != 0 ? rc : visit_records(recovery, segment, limit, &cursor, err);
    if (rc == 0 && last) {
        rc = settle_tail(recovery, segment, &cursor, err);
    } else if (rc == 0 && wal->next_index < limit) {
        rc = wal_unreadable_entry(cursor.file, cursor.offset, wal->next_index, err);
    }
    buf_free(&cursor.window);
    if (writable) {
        wal->out.file = cursor.file;
    } else {
        fs_close(cursor.file);
    }
    return rc;
}

/* Segment numbers begin again with each new log, so those alone cannot tell an old log from the marked one.
 */
static void check_is_marked_log(const struct recovery *recovery, uint64_t end_number, bool exists)
{
    const struct wal *wal = recovery->wal;
    const struct log_position *marked = &wal->marked;
    bool other = end_number <= marked->segment ||
                 MAX(wal->next_index - 1, recovery->snapshot_index) < marked->commit_index;
    for (size_t i = 0; i < wal->segment_count; i++) {
        other |= wal->segments[i].number == marked->segment && wal->segments[i].salt != marked->salt;
    }
    if (other && recovery->loss->code == 0) {
        (void)error_invalid(recovery->loss, "the log in %s is %s, but was synced up to entry %" PRIu64,
                            wal->dir, exists ? "an older copy" : "gone", marked->next_index - 1);
    }
}

int wal_recover(struct wal *wal, bool read_only, uint64_t snapshot_index, store_record_visitor visit,
                void *arg, struct error *loss, struct error *err)
{
    bool exists = false;
    uint64_t end_number = wal->next_number;
    int rc = wal_exists(wal, &exists, err);
    rc = rc != 0 || !exists ? rc : wal_load_manifest(wal, read_only, &end_number, err);
    /* The segments before one that cannot be opened are still read, for whoever wants to save what is left.
     */
    struct error bad_header = {0};
    while (rc == 0 && bad_header.code == 0 && wal->next_number < end_number) {
        (void)load_header(wal, &bad_header);
    }
    struct recovery recovery = {wal, read_only || bad_header.code != 0, snapshot_index, visit, arg, loss};
    for (size_t i = 0; i < wal->segment_count && rc == 0; i++) {
        rc = replay_segment(&recovery, i, err);
    }
    if (bad_header.code != 0 && (rc == 0 || bad_header.code == ENOTSUP)) {
        *err = bad_header;
        return err->code;
    }
    check_is_marked_log(&recovery, end_number, exists);
    return rc != 0 || read_only || !exists || loss->code != 0 ? rc : wal_remove_strays(wal, err);
}
