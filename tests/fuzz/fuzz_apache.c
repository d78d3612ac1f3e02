/* Any bytes as a ZooKeeper folder: a byte of options, a sized snapshot, and then a log. Whatever is read must
 * be a sound state that Paddock can store. */
#include "apache/apache.h"
#include "apache/format.h"
#include "support/state_rig.h"
#include "support/whole_file.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { SNAPPY = 1, NO_SNAPSHOT = 2, MEND_CHECKSUMS = 4 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void patch_checksum(struct buf *file, size_t offset, struct slice summed)
{
    buf_patch_u32(file, offset, 0);
    buf_patch_u32(file, offset + sizeof(uint32_t), (uint32_t)adler32_z(1, summed.data, summed.len));
}

/* Without this, few mutations would get past a checksum. */
static void mend_checksums(struct buf *snapshot, struct buf *log)
{
    enum { SEAL_BYTES = 13 };
    if (snapshot->len > SEAL_BYTES) {
        patch_checksum(snapshot, snapshot->len - SEAL_BYTES,
                       slice_of(snapshot->data, snapshot->len - SEAL_BYTES));
    }
    struct reader in = reader_of(buf_slice(log));
    for (reader_take(&in, APACHE_HEADER_BYTES); in.left > 0; reader_u8(&in)) {
        size_t offset = log->len - in.left;
        reader_u64(&in);
        struct slice payload = reader_sized(&in);
        if (payload.len > 0) {
            patch_checksum(log, offset, payload);
        }
    }
}

static void write_in(const char *dir, const char *name, struct buf *contents)
{
    char *path = must_format("%s/%s", dir, name);
    whole_file_write(path, buf_slice(contents));
    free(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader in = reader_of(slice_of(data, size));
    unsigned options = reader_u8(&in);
    struct buf snapshot = {0}, log = {0};
    buf_put_slice(&snapshot, reader_sized(&in));
    buf_put_slice(&log, reader_rest(&in));
    if (options & MEND_CHECKSUMS) {
        mend_checksums(&snapshot, &log);
    }
    char scratch[] = "/tmp/paddock-fuzz-XXXXXX";
    ASSERT(mkdtemp(scratch));
    char *dir = must_format("%s/version-2", scratch);
    ASSERT(mkdir(dir, 0700) == 0);
    if (!(options & NO_SNAPSHOT)) {
        write_in(dir, options & SNAPPY ? "snapshot.0.snappy" : "snapshot.0", &snapshot);
    }
    write_in(dir, "log.1", &log);

    struct error err;
    struct apache_history history;
    struct state *state = apache_read(&(struct apache_folder){scratch, NULL}, NULL, &history, &err);
    whole_folder_remove(scratch);
    if (state) {
        ASSERT(history.next_epoch_zxid > state_zxid(state));
        state_bootstrap(state, history.next_epoch_zxid);
        ASSERT(state_check(state, &err) == 0);
        state_assert_reloads(state);
        state_free(state);
    }
    free(dir);
    buf_free(&snapshot);
    buf_free(&log);
    return 0;
}
