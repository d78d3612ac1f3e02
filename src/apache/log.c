#include "apache/log.h"

#include "apache/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum { RECORD_HEAD_BYTES = 12, RECORD_END = 'B' };

struct record {
    uint64_t checksum;
    size_t length;
    struct slice ahead;   /* all that is at hand, from the record's first byte */
    struct slice payload; /* as much of it as there is */
    bool whole;
};

static int peek_record(struct input *input, struct record *record, struct error *err)
{
    if (input_peek(input, RECORD_HEAD_BYTES, &record->ahead, err) != 0) {
        return err->code;
    }
    struct reader head = reader_of(record->ahead);
    record->checksum = reader_u64(&head);
    record->length = reader_u32(&head);
    if (record->length > APACHE_RECORD_BYTES_MAX) {
        error_invalid(err, "the record's length is damaged");
        return input_blame(input, input->offset, err);
    }
    size_t end = RECORD_HEAD_BYTES + record->length;
    if (input_peek(input, end + 1, &record->ahead, err) != 0) {
        return err->code;
    }
    record->payload = slice_from(record->ahead, MIN(RECORD_HEAD_BYTES, record->ahead.len));
    record->payload.len = MIN(record->payload.len, record->length);
    record->whole = record->length > 0 && record->ahead.len > end && record->ahead.data[end] == RECORD_END;
    return 0;
}

/* Whether the record is complete after all, and only its length overshoots. */
static bool ends_sooner(const struct record *record)
{
    uLong checksum = adler32(0, NULL, 0);
    for (size_t at = 0, summed = 0; at < record->payload.len; at++) {
        if (record->payload.data[at] == RECORD_END) {
            checksum = adler32_z(checksum, record->payload.data + summed, at - summed);
            summed = at;
            if (checksum == record->checksum) {
                return true;
            }
        }
    }
    return false;
}

/* Apache sets 64 MiB aside as a hole, and reading all that would add to a cut-over's pause. */
static int has_more_after(const char *path, off_t offset, bool *has_more, struct error *err)
{
    uint8_t block[64 * KIB];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? -1 : 1;
    for (; count > 0 && !*has_more; offset += count) {
        offset = lseek(fd, offset, SEEK_DATA);
        count = offset >= 0 ? pread(fd, block, sizeof block, offset) : errno == ENXIO ? 0 : -1;
        *has_more = count > 0 && !slice_is_zeros(slice_of(block, (size_t)count));
    }
    int rc = count < 0 ? error_set(err, errno, "read %s", path) : 0;
    (void)close(fd);
    return rc;
}

/* Apache takes any record that is not whole for the end of the log, and so drops whatever follows damage.
 * A write that was cut off is followed by nothing but zeros. */
static int check_end(struct input *input, const struct record *record, bool *torn, struct error *err)
{
    uint64_t offset = input->offset;
    struct slice rest =
        slice_of(record->ahead.data, MIN(record->ahead.len, RECORD_HEAD_BYTES + record->length));
    bool damaged = ends_sooner(record);
    *torn = !slice_is_zeros(rest);
    if (has_more_after(input->source->path, (off_t)(offset + rest.len), &damaged, err)) {
        return err->code;
    }
    if (damaged) {
        *torn = false;
        error_invalid(err, "the record is damaged, and the log goes on after it");
        return input_blame(input, offset, err);
    }
    if (*torn) {
        apache_warn(input->listener,
                    "%s at offset %" PRIu64 ": the last record is unfinished and is left out",
                    input->source->path, offset);
    }
    return 0;
}

static int visit_record(const struct record *record, transaction_visitor visit, void *arg, struct error *err)
{
    if (adler32_z(adler32(0, NULL, 0), record->payload.data, record->payload.len) != record->checksum) {
        return error_invalid(err, "the record's checksum is wrong");
    }
    struct transaction transaction;
    if (!transaction_decode(record->payload, &transaction)) {
        return error_invalid(err, "the record is malformed");
    }
    return visit(arg, &transaction, err);
}

static int read_records(struct input *input, transaction_visitor visit, void *arg, bool *torn,
                        struct error *err)
{
    struct record record = {0};
    if (input_peek(input, APACHE_HEADER_BYTES, &record.ahead, err) != 0) {
        return err->code;
    }
    if (record.ahead.len < APACHE_HEADER_BYTES) {
        return 0; /* The file was created, and nothing was written to it. */
    }
    /* After a power cut even the header can read as zeros. */
    if (!slice_is_zeros(slice_of(record.ahead.data, APACHE_HEADER_BYTES)) &&
        input_take_header(input, APACHE_LOG_MAGIC, err) != 0) {
        return err->code;
    }
    while (peek_record(input, &record, err) == 0) {
        if (!record.whole) {
            return check_end(input, &record, torn, err);
        }
        if (visit_record(&record, visit, arg, err) != 0) {
            return input_blame(input, input->offset, err);
        }
        input_skip(input, RECORD_HEAD_BYTES + record.length + 1);
    }
    return err->code;
}

int apache_read_log(const struct apache_file *file, const struct apache_listener *listener,
                    transaction_visitor visit, void *arg, bool *torn, struct error *err)
{
    struct input input;
    *torn = false;
    int result = input_open(&input, file, listener, err) != 0 ? err->code
                                                              : read_records(&input, visit, arg, torn, err);
    input_close(&input);
    return result;
}
