/* The files from which the past can be replayed: the store's own, and those that it has kept as history.
 *
 * They are found by listing, so a server may be running. It only ever renames one, and an open file outlasts
 * that. All of this blocks, and is for one thread. */
#pragma once

#include "store/segment.h"

/* Where a replay can start: a snapshot from which the log is unbroken, or with index 0 the log's start. */
struct past_base {
    uint64_t index, ensemble_id;
    uint64_t kept_bytes; /* 0 unless it is kept only as history */
    int64_t zxid, time_ms;
    bool has_time;   /* until the log tells it, the time is that of the survey */
    bool is_damaged; /* a replay from it has failed */
};

struct past_files {
    struct fs *fs;
    struct past_folder {
        char *dir;
        const char *prefix;
        uint64_t *live, *kept; /* the files' numbers */
        size_t live_count, kept_count;
    } log, snapshots;

    /* As of the last survey, and like those numbers, the newest first. */
    struct past_segment {
        struct segment header;
        uint64_t kept_bytes;
    } * segments;
    struct past_base *bases;
    size_t segment_count, base_count;
};

/* The folders are dataDir and dataLogDir. */
struct past_files past_files_of(struct fs *fs, const char *data_dir, const char *log_dir);
void past_files_free(struct past_files *files);

/* Finds the segments and the bases. After a failure, only survey again. */
int past_files_survey(struct past_files *files, int64_t now_ms, struct error *err);
/* The oldest that is not damaged, or NULL. */
const struct past_base *past_files_oldest(const struct past_files *files);
/* Of the history that leads up to the present. */
uint64_t past_files_kept_bytes(const struct past_files *files);
/* After a survey. Removes the history that is not needed to reach `floor_ms`, or is beyond `bytes_max`. It
 * gives up once `*stops`. Survey again if `*count`, of the files removed, is not 0. */
int past_files_trim(const struct past_files *files, int64_t floor_ms, uint64_t bytes_max,
                    const _Atomic bool *stops, size_t *count, struct error *err);

int past_files_read_snapshot(const struct past_files *files, uint64_t index, store_chunk_visitor visit,
                             void *arg, struct error *err);

/* A place in the log. Set `files`, and close it at the end. */
struct past_log {
    const struct past_files *files;
    const struct segment *segment;
    struct cursor cursor;
    uint64_t next, limit;
};

/* Lends that entry until the next call. It is quickest in order. ENODATA if the log ends before it. */
int past_log_read(struct past_log *log, uint64_t index, struct store_record *entry, struct error *err);
void past_log_close(struct past_log *log);
