/* One file of the log: a header, then records with consecutive indexes, then zeros.
 * Bytes that were synced are never written again. docs/storage.md gives the layout. */
#pragma once

#include "store/buffered.h"
#include "store/store.h"

#define SEGMENT_PREFIX "log-"
#define SEGMENT_HEADER_BYTES 44
#define RECORD_HEADER_BYTES 53

struct segment_mark {
    uint64_t index, offset;
};

struct segment {
    uint64_t number;
    uint64_t first; /* the index of its first record */
    uint64_t salt;  /* seeds the checksums, so that no payload or leftover can pass for a record */
    struct segment_mark *marks; /* where some of the records are, in order */
    size_t mark_count;
};

struct record {
    struct store_record entry;
    uint64_t committed;
    uint64_t synced;           /* the segment was durable up to this offset before the record was written */
    uint64_t payload_checksum; /* only when reading */
};

void segment_put_header(const struct segment *segment, struct buf *out);
/* Fills in a segment of which only the number is known. */
int segment_read_header(struct segment *segment, struct fs_file *file, struct error *err);

int segment_put_record(const struct segment *segment, struct appender *out, const struct record *record,
                       struct error *err);
/* Lends the record at the cursor and moves on. If no whole record with that index is there,
 * gives a null payload and stays. */
int segment_next_record(const struct segment *segment, struct cursor *cursor, uint64_t index,
                        struct record *record, struct error *err);

enum segment_tail {
    SEGMENT_TAIL_BLANK,
    SEGMENT_TAIL_TORN,    /* what a crash during a sync, or several that overlap, can leave */
    SEGMENT_TAIL_DAMAGED, /* holds a record that was written after the bad one had been synced */
};

/* Classifies the rest of the file, from where the record with `index` could not be read. */
int segment_classify_tail(const struct segment *segment, struct cursor *cursor, uint64_t index,
                          enum segment_tail *tail, struct error *err);

/* Moves `place`, of a record that cannot be read, to the next sound header with an index up to `through`. It
 * stays if there is none. */
int segment_find_later_record(const struct segment *segment, struct fs_file *file, uint64_t through,
                              struct segment_mark *place, struct error *err);

/* Remembers that place for certain. */
void segment_pin(struct segment *segment, struct segment_mark place);
/* Call for each durable record in order. Only a few are remembered. */
void segment_mark(struct segment *segment, uint64_t index, uint64_t offset);
/* A record at or shortly before `index`. */
struct segment_mark segment_seek(const struct segment *segment, uint64_t index);
