/* The log is the run of segments with consecutive numbers that ends in the newest. The store skips a number
 * when it drops its log for a snapshot from the leader, so a run never spans such a gap. */
#include "past/files.h"

#include "fsm/snapshot.h"
#include "store/history.h"
#include "store/snapshots.h"
#include "store/wal.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define READ_AHEAD_BYTES (64 * KIB)

struct past_files past_files_of(struct fs *fs, const char *data_dir, const char *log_dir)
{
    return (struct past_files){fs, .log = {must_format("%s/paddock", log_dir), .prefix = SEGMENT_PREFIX},
                               .snapshots = {must_format("%s/paddock", data_dir), .prefix = SNAPSHOT_PREFIX}};
}

static void forget_numbers(struct past_folder *folder)
{
    free(folder->live);
    free(folder->kept);
    *folder = (struct past_folder){folder->dir, .prefix = folder->prefix};
}

void past_files_free(struct past_files *files)
{
    forget_numbers(&files->log);
    forget_numbers(&files->snapshots);
    free(files->log.dir);
    free(files->snapshots.dir);
    free(files->segments);
    free(files->bases);
}

/* In this order, so that a file which is renamed meanwhile is not missed. So too in open_file. */
static int list_numbers(struct fs *fs, struct past_folder *folder, struct error *err)
{
    forget_numbers(folder);
    char *longer = must_format(HISTORY_PREFIX "%s", folder->prefix);
    int rc = fs_list_numbered(fs, folder->dir, folder->prefix, &folder->live, &folder->live_count, err);
    rc = rc != 0 ? rc : fs_list_numbered(fs, folder->dir, longer, &folder->kept, &folder->kept_count, err);
    free(longer);
    return rc;
}

static int open_file(struct fs *fs, const struct past_folder *folder, uint64_t number, struct fs_file **file,
                     uint64_t *kept_bytes, struct error *err)
{
    char *path = fs_numbered_path(folder->dir, folder->prefix, number);
    int rc = fs_open(fs, path, FS_READ, file, err);
    struct fs_status status = {0};
    if (rc == ENOENT) {
        free(path);
        path = history_path(folder->dir, folder->prefix, number);
        if ((rc = fs_open(fs, path, FS_READ, file, err)) == 0) {
            (void)fs->status(*file, &status);
        }
    }
    *kept_bytes = status.size;
    free(path);
    return rc;
}

/* Any other failure may pass, and must not make history look useless. These stay, and must not stop the
 * trimming. */
static bool is_lost(int code)
{
    return code == ENOENT || code == EINVAL || code == ENOTSUP || code == EIO;
}

static int read_snapshot(const struct past_files *files, struct past_base *base, store_chunk_visitor visit,
                         void *arg, struct error *err)
{
    struct fs_file *file;
    int rc = open_file(files->fs, &files->snapshots, base->index, &file, &base->kept_bytes, err);
    rc = rc != 0 ? rc : snapshot_file_read_from(file, visit, arg, NULL, err);
    fs_close(file);
    return rc;
}

int past_files_read_snapshot(const struct past_files *files, uint64_t index, store_chunk_visitor visit,
                             void *arg, struct error *err)
{
    return read_snapshot(files, &(struct past_base){.index = index}, visit, arg, err);
}

/* The log. */

/* The place of the segment with that entry, or else the count. Later ones overrule it from `*limit` on. */
static size_t find_segment(const struct past_files *files, uint64_t index, uint64_t *limit)
{
    size_t at = 0;
    for (*limit = UINT64_MAX; at < files->segment_count && files->segments[at].header.first > index; at++) {
        *limit = MIN(*limit, files->segments[at].header.first);
    }
    return at;
}

/* UINT64_MAX if there is no log. */
static uint64_t first_index(const struct past_files *files)
{
    uint64_t first;
    (void)find_segment(files, 0, &first);
    return first;
}

void past_log_close(struct past_log *log)
{
    fs_close(log->cursor.file);
    buf_free(&log->cursor.window);
    *log = (struct past_log){.files = log->files};
}

static int open_segment(struct past_log *log, uint64_t index, struct error *err)
{
    const struct past_files *files = log->files;
    past_log_close(log);
    size_t at = find_segment(files, index, &log->limit);
    if (at == files->segment_count) {
        return error_set(err, ENODATA, "read entry %" PRIu64 " in %s", index, files->log.dir);
    }
    log->segment = &files->segments[at].header;
    log->next = log->segment->first;
    log->cursor = (struct cursor){.offset = SEGMENT_HEADER_BYTES, .read_ahead = READ_AHEAD_BYTES};
    return open_file(files->fs, &files->log, log->segment->number, &log->cursor.file, &(uint64_t){0}, err);
}

/* The next record could not be read. It may have been written since, with others after it. */
static int read_again(struct past_log *log, struct record *record, struct error *err)
{
    struct cursor *cursor = &log->cursor;
    uint64_t offset = cursor->offset;
    enum segment_tail tail = SEGMENT_TAIL_DAMAGED;
    int rc =
        log->limit == UINT64_MAX ? segment_classify_tail(log->segment, cursor, log->next, &tail, err) : 0;
    cursor->offset = offset;
    cursor->window.len = cursor->consumed = 0;
    if (rc == 0 && tail != SEGMENT_TAIL_DAMAGED) {
        return error_set(err, ENODATA, "read entry %" PRIu64 " in %s", log->next, cursor->file->path);
    }
    rc = rc != 0 ? rc : segment_next_record(log->segment, cursor, log->next, record, err);
    return rc != 0 || record->entry.payload.data ? rc
                                                 : wal_unreadable_entry(cursor->file, offset, log->next, err);
}

/* Damage before the entry that is wanted is no loss. False if no sound record follows up to there. */
static bool skip_damage(struct past_log *log, uint64_t index)
{
    struct segment_mark place = {log->next, log->cursor.offset};
    (void)segment_find_later_record(log->segment, log->cursor.file, index, &place, &(struct error){0});
    bool has_moved = place.index > log->next;
    log->next = place.index;
    log->cursor.offset = place.offset;
    log->cursor.window.len = log->cursor.consumed = 0;
    return has_moved;
}

int past_log_read(struct past_log *log, uint64_t index, struct store_record *entry, struct error *err)
{
    int rc = log->cursor.file && log->next <= index && index < log->limit ? 0 : open_segment(log, index, err);
    struct record record = {0};
    while (rc == 0 && log->next <= index) {
        rc = segment_next_record(log->segment, &log->cursor, log->next, &record, err);
        rc = rc != 0 || record.entry.payload.data ? rc : read_again(log, &record, err);
        log->next += rc == 0;
        rc = rc == EINVAL && log->next < index && skip_damage(log, index) ? 0 : rc;
    }
    *entry = record.entry;
    return rc;
}

/* The survey. */

static int survey_segments(struct past_files *files, struct error *err)
{
    const struct past_folder *log = &files->log;
    size_t most = log->live_count + log->kept_count;
    uint64_t newest = log->live_count > 0 ? log->live[0] : 0;
    files->segments = must_realloc(files->segments, (most + 1) * sizeof *files->segments);
    files->segment_count = 0;
    int rc = 0;
    for (uint64_t number = newest; rc == 0 && number > 0 && files->segment_count < most; number--) {
        struct past_segment found = {.header.number = number};
        struct fs_file *file;
        rc = open_file(files->fs, log, number, &file, &found.kept_bytes, err);
        rc = rc != 0 ? rc : segment_read_header(&found.header, file, err);
        fs_close(file);
        files->segments[files->segment_count] = found;
        files->segment_count += rc == 0;
        rc = number == newest && is_lost(rc) ? 0 : rc; /* It is being made. */
    }
    return is_lost(rc) ? 0 : rc;
}

struct peek {
    struct snapshot_loader loader;
    struct past_base *base;
};

static int peek_at_chunk(void *arg, struct slice chunk, struct error *err)
{
    struct peek *peek = arg;
    if (peek->loader.machine == NULL) {
        return snapshot_loader_feed(&peek->loader, chunk, err);
    }
    peek->base->ensemble_id = peek->loader.machine->ensemble_id;
    return state_snapshot_peek(chunk, &peek->base->zxid, &(uint64_t){0})
               ? error_set(err, ECANCELED, "read on")
               : error_invalid(err, "its header is malformed");
}

static int compare_with_base(const void *index, const void *base)
{
    uint64_t a = *(const uint64_t *)index, b = ((const struct past_base *)base)->index;
    return (a < b) - (a > b);
}

/* Among the newest `count`. */
static const struct past_base *find_base(const struct past_files *files, size_t count, uint64_t index)
{
    return count > 0 ? bsearch(&index, files->bases, count, sizeof *files->bases, compare_with_base) : NULL;
}

/* What the last survey found still holds, unless the file has been renamed since. */
static int describe_base(const struct past_files *files, uint64_t index, bool is_kept, struct past_base *base,
                         struct error *err)
{
    const struct past_base *known = find_base(files, files->base_count, index);
    *base = known ? *known : (struct past_base){.index = index};
    if (index == 0 || (known && is_kept == (known->kept_bytes > 0))) {
        return 0;
    }
    struct peek peek = {.base = base};
    int rc = read_snapshot(files, base, peek_at_chunk, &peek, err);
    snapshot_loader_free(&peek.loader);
    return rc == ECANCELED ? 0 : rc != 0 ? rc : EINVAL;
}

/* A release that keeps no history may have replaced the ensemble, and left the old one's files. */
static int survey_bases(struct past_files *files, struct error *err)
{
    const struct past_folder *folder = &files->snapshots;
    size_t listed = folder->live_count + folder->kept_count, count = 0;
    uint64_t first = first_index(files);
    struct past_base *bases = must_alloc((listed + 1) * sizeof *bases);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i <= listed; i++) {
        bool is_live = i < folder->live_count;
        uint64_t index = is_live ? folder->live[i] : i < listed ? folder->kept[i - folder->live_count] : 0;
        if (index + 1 >= first && (count > 0 ? index < bases[count - 1].index : is_live || index == 0)) {
            rc = describe_base(files, index, !is_live, &bases[count], err);
            count += rc == 0 && (index == 0 || bases[count].ensemble_id == bases[0].ensemble_id);
            rc = is_lost(rc) ? 0 : rc;
        }
    }
    free(files->bases);
    files->bases = bases;
    files->base_count = count;
    return rc;
}

/* That of its last entry, or else of the next that has one. */
static void find_time(struct past_log *log, struct past_base *base, int64_t now_ms)
{
    struct store_record record = {.type = ENTRY_NO_OP};
    struct entry entry;
    struct error err;
    int rc = 0;
    uint64_t first = first_index(log->files);
    for (uint64_t index = MAX(base->index, first); rc == 0 && record.type != ENTRY_COMMAND; index++) {
        rc = past_log_read(log, index, &record, &err);
    }
    rc = rc != 0 ? rc : entry_decode(record.payload, &entry, &err);
    base->time_ms = rc == 0 ? entry.time_ms : now_ms;
    base->has_time = rc == 0 || rc == EINVAL;
}

int past_files_survey(struct past_files *files, int64_t now_ms, struct error *err)
{
    int rc = list_numbers(files->fs, &files->snapshots, err);
    rc = rc != 0 ? rc : list_numbers(files->fs, &files->log, err);
    rc = rc != 0 ? rc : survey_segments(files, err);
    rc = rc != 0 ? rc : survey_bases(files, err);
    struct past_log log = {.files = files};
    for (size_t i = files->base_count; rc == 0 && i-- > 0;) {
        if (!files->bases[i].has_time) {
            find_time(&log, &files->bases[i], now_ms);
        }
    }
    past_log_close(&log);
    return rc;
}

const struct past_base *past_files_oldest(const struct past_files *files)
{
    size_t count = files->base_count;
    while (count > 0 && files->bases[count - 1].is_damaged) {
        count--;
    }
    return count > 0 ? &files->bases[count - 1] : NULL;
}

/* Trimming. */

/* So many of the newest of each. */
struct extent {
    size_t bases, segments;
    uint64_t bytes;
};

static struct extent extent_within(const struct past_files *files, int64_t floor_ms, uint64_t bytes_max)
{
    struct extent extent = {0};
    for (const struct past_base *base = files->bases; extent.bases < files->base_count; base++) {
        struct extent wider = {extent.bases + 1, extent.segments, extent.bytes + base->kept_bytes};
        size_t last = find_segment(files, base->index + 1, &(uint64_t){0});
        while (wider.segments <= last) {
            wider.bytes += files->segments[wider.segments++].kept_bytes;
        }
        if (wider.bytes > bytes_max || (extent.bases > 0 && base[-1].time_ms < floor_ms)) {
            break;
        }
        extent = wider;
    }
    return extent;
}

uint64_t past_files_kept_bytes(const struct past_files *files)
{
    return extent_within(files, INT64_MIN, UINT64_MAX).bytes;
}

static int remove_kept(struct fs *fs, const struct past_folder *folder, uint64_t number,
                       const _Atomic bool *stops, struct error *err)
{
    struct trash trash = {0};
    char *path = history_path(folder->dir, folder->prefix, number);
    int rc = *stops ? 0 : trash_add(&trash, fs, path, err);
    rc = rc != 0 || trash_empty(&trash) ? rc : fs_sync_dir(fs, folder->dir, err);
    while (rc == 0 && !trash_empty(&trash) && !*stops) {
        trash_step(&trash);
    }
    trash_clear(&trash);
    free(path);
    return rc;
}

int past_files_trim(const struct past_files *files, int64_t floor_ms, uint64_t bytes_max,
                    const _Atomic bool *stops, size_t *count, struct error *err)
{
    struct extent extent = extent_within(files, floor_ms, bytes_max);
    uint64_t newest = extent.segments > 0 ? files->segments[0].header.number : 0;
    int rc = 0;
    *count = 0;
    for (size_t i = files->snapshots.kept_count; rc == 0 && i-- > 0;) {
        if (find_base(files, extent.bases, files->snapshots.kept[i]) == NULL) {
            rc = remove_kept(files->fs, &files->snapshots, files->snapshots.kept[i], stops, err);
            ++*count;
        }
    }
    for (size_t i = files->log.kept_count; rc == 0 && i-- > 0;) {
        if (files->log.kept[i] > newest || files->log.kept[i] <= newest - extent.segments) {
            rc = remove_kept(files->fs, &files->log, files->log.kept[i], stops, err);
            ++*count;
        }
    }
    return rc;
}
