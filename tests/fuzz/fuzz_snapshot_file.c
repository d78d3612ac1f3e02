/* Any bytes as a snapshot: reading it whole and reading it a chunk at a time must agree. */
#include "store/snapshot_file.h"
#include "support/memory_fs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int collect(void *arg, struct slice chunk, struct error *err)
{
    (void)err;
    buf_put_slice(arg, chunk);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct memory_fs *disk = memory_fs_new(1);
    struct fs *fs = memory_fs_interface(disk);
    memory_fs_put(disk, "/snapshot", slice_of(data, size));
    struct error err;
    struct buf whole = {0};
    uint64_t file_size = 0;
    int whole_rc = snapshot_file_read(fs, "/snapshot", collect, &whole, &file_size, &err);

    struct buf pieces = {0};
    uint64_t offset = 0;
    int rc = 0;
    for (bool last = false; !last && rc == 0;) {
        rc = snapshot_file_read_chunk(fs, "/snapshot", &offset, &pieces, &last, &err);
    }
    ASSERT(rc == whole_rc);
    ASSERT(rc != 0 || (file_size == size && slice_equal(buf_slice(&whole), buf_slice(&pieces))));
    buf_free(&whole);
    buf_free(&pieces);
    memory_fs_free(disk);
    return 0;
}
