#include "apache/snapshot.h"

#include "apache/input.h"
#include "apache/snapshot_body.h"

enum { SEAL_BYTES = 13, DIGEST_BYTES = 20 };

struct reading {
    struct input input;
    struct snapshot_body body;
};

/* Reads one record, and acts on it unless `in` has failed. It is then called again with more bytes. */
typedef int (*record_reader)(struct reading *reading, struct reader *in, struct error *err);

/* Records do not say how long they are. */
static int take_record(struct reading *reading, record_reader read, struct error *err)
{
    struct input *input = &reading->input;
    for (size_t wanted = 1;;) {
        struct slice ahead;
        if (input_peek(input, wanted, &ahead, err) != 0) {
            return err->code;
        }
        struct reader in = reader_of(ahead);
        if (read(reading, &in, err) != 0) {
            break;
        }
        if (!in.failed) {
            input_take(input, ahead.len - in.left);
            return 0;
        }
        if (ahead.len < wanted || ahead.len >= APACHE_RECORD_BYTES_MAX) {
            error_invalid(err, "the snapshot is unfinished, or a length here is damaged");
            break;
        }
        wanted = MIN(2 * ahead.len, APACHE_RECORD_BYTES_MAX);
    }
    return input_blame(input, input->offset, err);
}

static int read_body(struct reading *reading, struct reader *in, struct error *err)
{
    return snapshot_body_take(&reading->body, in, err);
}

static int read_seal(struct reading *reading, struct reader *in, struct error *err)
{
    uint64_t checksum = reader_u64(in);
    struct slice mark = reader_sized(in);
    if (!in->failed && (checksum != reading->input.checksum || !slice_equal(mark, APACHE_END_MARK))) {
        return error_invalid(err, "the checksum of all before it is wrong");
    }
    return 0;
}

/* The parts after the first seal have no labels, and the tree is whole without them. */
static int take_digest(struct reading *reading, struct error *err)
{
    struct slice ahead;
    if (input_peek(&reading->input, DIGEST_BYTES + SEAL_BYTES, &ahead, err) != 0) {
        return err->code;
    }
    struct reader in = reader_of(ahead);
    int64_t zxid = reader_i64(&in);
    if (ahead.len < DIGEST_BYTES + SEAL_BYTES || reader_i32(&in) != APACHE_DIGEST_VERSION) {
        return 0;
    }
    struct replay *replay = reading->body.replay;
    replay->digest = reader_u64(&in);
    replay->digest_zxid = zxid;
    replay->highest_zxid = MAX(replay->highest_zxid, zxid);
    input_take(&reading->input, DIGEST_BYTES);
    return take_record(reading, read_seal, err);
}

static int take_all(struct reading *reading, struct error *err)
{
    if (input_take_header(&reading->input, APACHE_SNAPSHOT_MAGIC, err) != 0) {
        return err->code;
    }
    while (reading->body.part != BODY_ENDED) {
        if (take_record(reading, read_body, err) != 0) {
            return err->code;
        }
    }
    return take_record(reading, read_seal, err) != 0 ? err->code : take_digest(reading, err);
}

int apache_read_snapshot(const struct apache_file *file, const struct apache_listener *listener,
                         struct replay *replay, struct error *err)
{
    struct reading reading = {.body.replay = replay};
    int result = input_open(&reading.input, file, listener, err) != 0 ? err->code : take_all(&reading, err);
    input_close(&reading.input);
    snapshot_body_free(&reading.body);
    return result;
}
