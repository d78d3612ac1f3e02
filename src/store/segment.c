#include "store/segment.h"

#include "store/format.h"

#include <xxhash.h>

#define CHECKSUM_BYTES sizeof(uint64_t)
#define MARK_SPACING_BYTES (64 * KIB)

static const struct format segment_format = {"PDKLOGSG", 1, "log segment"};

void segment_put_header(const struct segment *segment, struct buf *out)
{
    ASSERT(out->len == 0);
    format_put(out, &segment_format);
    buf_put_u64(out, segment->number);
    buf_put_u64(out, segment->first);
    buf_put_u64(out, segment->salt);
    buf_put_u64(out, XXH3_64bits(out->data, out->len));
}

int segment_read_header(struct segment *segment, struct fs_file *file, struct error *err)
{
    uint8_t bytes[SEGMENT_HEADER_BYTES] = {0};
    size_t count = 0;
    int rc = fs_read(file, 0, bytes, sizeof bytes, &count, err);
    struct reader reader = reader_of(slice_of(bytes, count));
    rc = rc != 0 ? rc : format_check(&reader, &segment_format, file->path, err);
    if (rc != 0) {
        return rc;
    }
    uint64_t number = reader_u64(&reader);
    segment->first = reader_u64(&reader);
    segment->salt = reader_u64(&reader);
    if (reader_u64(&reader) != XXH3_64bits(bytes, sizeof bytes - CHECKSUM_BYTES) || reader.failed) {
        return format_damage(err, file->path, 0, "the header's checksum is wrong");
    }
    return number == segment->number ? 0
                                     : format_damage(err, file->path, 0, "it is another segment, renamed");
}

static uint64_t header_checksum(const struct segment *segment, const uint8_t *header, uint64_t offset)
{
    return XXH3_64bits_withSeed(header, RECORD_HEADER_BYTES - CHECKSUM_BYTES, segment->salt ^ offset);
}

int segment_put_record(const struct segment *segment, struct appender *out, const struct record *record,
                       struct error *err)
{
    const struct store_record *entry = &record->entry;
    uint64_t offset = appender_offset(out);
    struct buf *pending = &out->pending;
    size_t start = pending->len;
    buf_put_u64(pending, entry->index);
    buf_put_u64(pending, entry->term);
    buf_put_u64(pending, record->committed);
    buf_put_u64(pending, record->synced);
    buf_put_u8(pending, entry->type);
    buf_put_u32(pending, (uint32_t)entry->payload.len);
    buf_put_u64(pending, XXH3_64bits(entry->payload.data, entry->payload.len));
    buf_put_u64(pending, header_checksum(segment, pending->data + start, offset));
    return appender_put(out, entry->payload, err);
}

/* Whether `bytes` start with a header that belongs at `offset`. Gives the payload's length but no data. */
static bool decode_header(const struct segment *segment, struct slice bytes, uint64_t offset,
                          struct record *record)
{
    struct reader reader = reader_of(bytes);
    record->entry.index = reader_u64(&reader);
    record->entry.term = reader_u64(&reader);
    record->committed = reader_u64(&reader);
    record->synced = reader_u64(&reader);
    record->entry.type = reader_u8(&reader);
    record->entry.payload = slice_of(NULL, reader_u32(&reader));
    record->payload_checksum = reader_u64(&reader);
    uint64_t checksum = reader_u64(&reader);
    return !reader.failed && record->entry.payload.len <= LOG_ENTRY_BYTES_MAX &&
           checksum == header_checksum(segment, bytes.data, offset);
}

int segment_next_record(const struct segment *segment, struct cursor *cursor, uint64_t index,
                        struct record *record, struct error *err)
{
    struct slice bytes;
    *record = (struct record){0};
    int rc = cursor_peek(cursor, RECORD_HEADER_BYTES, &bytes, err);
    if (rc != 0 || !decode_header(segment, bytes, cursor->offset, record) || record->entry.index != index) {
        return rc;
    }
    struct slice *payload = &record->entry.payload;
    size_t total = RECORD_HEADER_BYTES + payload->len;
    rc = cursor_peek(cursor, total, &bytes, err);
    if (rc == 0 && bytes.len >= total &&
        record->payload_checksum == XXH3_64bits(bytes.data + RECORD_HEADER_BYTES, payload->len)) {
        payload->data = bytes.data + RECORD_HEADER_BYTES;
        cursor_skip(cursor, total);
    }
    return rc;
}

/* Tries every offset, since the damage may have hit the lengths that lead from one record to the next. */
static bool holds_later_sync(const struct segment *segment, struct slice bytes, uint64_t offset,
                             struct segment_mark bad)
{
    for (size_t at = 0; at + RECORD_HEADER_BYTES <= bytes.len; at++) {
        struct reader reader = reader_of(slice_from(bytes, at));
        uint64_t entries_on = reader_u64(&reader) - bad.index;
        struct record record;
        if (entries_on <= (offset + at - bad.offset) / RECORD_HEADER_BYTES &&
            decode_header(segment, slice_from(bytes, at), offset + at, &record) &&
            record.synced > bad.offset) {
            return true;
        }
    }
    return false;
}

int segment_classify_tail(const struct segment *segment, struct cursor *cursor, uint64_t index,
                          enum segment_tail *tail, struct error *err)
{
    struct segment_mark bad = {index, cursor->offset};
    *tail = SEGMENT_TAIL_BLANK;
    for (;;) {
        struct slice bytes;
        int rc = cursor_peek(cursor, RECORD_HEADER_BYTES, &bytes, err);
        if (rc != 0) {
            return rc;
        }
        if (!slice_is_zeros(bytes)) {
            *tail = holds_later_sync(segment, bytes, cursor->offset, bad) ? SEGMENT_TAIL_DAMAGED
                                                                          : SEGMENT_TAIL_TORN;
        }
        if (*tail == SEGMENT_TAIL_DAMAGED || bytes.len < RECORD_HEADER_BYTES) {
            return 0;
        }
        cursor_skip(cursor, bytes.len - RECORD_HEADER_BYTES + 1);
    }
}

int segment_find_later_record(const struct segment *segment, struct fs_file *file, uint64_t through,
                              struct segment_mark *place, struct error *err)
{
    struct cursor cursor = {file, place->offset, .read_ahead = MARK_SPACING_BYTES};
    struct slice bytes;
    int rc;
    for (; (rc = cursor_peek(&cursor, RECORD_HEADER_BYTES, &bytes, err)) == 0 &&
           bytes.len >= RECORD_HEADER_BYTES;
         cursor_skip(&cursor, 1)) {
        struct reader reader = reader_of(bytes);
        uint64_t index = reader_u64(&reader);
        struct record record;
        if (index > place->index && index <= through &&
            decode_header(segment, bytes, cursor.offset, &record)) {
            *place = (struct segment_mark){index, cursor.offset};
            break;
        }
    }
    buf_free(&cursor.window);
    return rc;
}

void segment_pin(struct segment *segment, struct segment_mark place)
{
    segment->marks = must_realloc(segment->marks, (segment->mark_count + 1) * sizeof *segment->marks);
    segment->marks[segment->mark_count++] = place;
}

void segment_mark(struct segment *segment, uint64_t index, uint64_t offset)
{
    size_t count = segment->mark_count;
    if (offset >= (count > 0 ? segment->marks[count - 1].offset : 0) + MARK_SPACING_BYTES) {
        segment_pin(segment, (struct segment_mark){index, offset});
    }
}

struct segment_mark segment_seek(const struct segment *segment, uint64_t index)
{
    struct segment_mark mark = {segment->first, SEGMENT_HEADER_BYTES};
    for (size_t i = 0; i < segment->mark_count && segment->marks[i].index <= index; i++) {
        mark = segment->marks[i];
    }
    return mark;
}
