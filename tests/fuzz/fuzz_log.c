/* Damages a real log as the input directs; random bytes alone would never get past the first checksum.
 * A start must refuse, or give only entries that were written and leave a log that works. */
#include "base/reader.h"
#include "support/store_rig.h"

#include <stdlib.h>

#define EDITS_MAX 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const paths[] = {
    "/wal/paddock/log-00000000000000000001",
    "/wal/paddock/log-00000000000000000002",
    "/wal/paddock/log-00000000000000000003",
    "/wal/paddock/log-manifest",
    "/data/paddock/meta",
};

/* Entries 1 to 5 have term 1, and 6 to 11, which are in the last segment, term 2. */
static void write_log(struct rig *rig)
{
    ASSERT(rig_start(rig) == 0);
    rig_queue_meta(rig, "old");
    rig_queue_meta(rig, "new");
    ASSERT(rig_append(rig, 1, 4, 1, 200) == 0 && rig_append(rig, 5, 3, 1, 20) == 0);
    for (uint64_t index = 6; index < 12; index += 2) {
        ASSERT(rig_append(rig, index, 2, 2, 20) == 0);
    }
    rig_stop(rig);
}

static size_t place_in(struct reader *input, size_t size)
{
    return reader_u32(input) % (size + 1);
}

static void edit(struct rig *rig, struct reader *input)
{
    const char *path = paths[reader_u8(input) % ARRAY_COUNT(paths)];
    struct slice old = memory_fs_contents(rig->disk, path);
    size_t at = place_in(input, old.len);
    uint8_t how = reader_u8(input);
    size_t length = reader_u8(input);
    struct slice patch = reader_take(input, how & 1 ? 0 : MIN(length, input->left));
    if (how & 1) { /* a misplaced write, of bytes from any of the files */
        patch = memory_fs_contents(rig->disk, paths[reader_u8(input) % ARRAY_COUNT(paths)]);
        patch = slice_from(patch, place_in(input, patch.len));
        patch.len = MIN(patch.len, length * 8);
    }
    struct buf edited = {0};
    buf_put(&edited, old.data, at);
    buf_put_slice(&edited, patch);
    if (!(how & 2)) {
        buf_put_slice(&edited, slice_from(old, MIN(edited.len, old.len)));
    }
    memory_fs_put(rig->disk, path, buf_slice(&edited));
    buf_free(&edited);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rig *rig = rig_new(1, KIB);
    write_log(rig);
    struct reader input = reader_of(slice_of(data, size));
    for (int i = 0; i < EDITS_MAX && input.left > 0; i++) {
        edit(rig, &input);
    }
    if (rig_start(rig) == 0) {
        uint64_t next = rig->range.next;
        ASSERT(slice_is(rig->contents.meta, "new") && rig->range.first == 1 && next >= 6 && next <= 12);
        for (uint64_t index = 1; index < next; index++) {
            ASSERT(rig->terms[index] == (index < 6 ? 1 : 2));
        }
        ASSERT(rig_append(rig, next, 1, 3, 20) == 0);
        ASSERT(rig_restart(rig, MEMORY_FS_POWER_CUT) == 0 && rig->range.next == next + 1);
    } else {
        ASSERT(rig_said(rig, "/paddock/"));
    }
    rig_free(rig);
    return 0;
}
