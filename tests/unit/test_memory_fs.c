/* The crash tests prove nothing unless this disk really loses what it may lose. */
#include "support/memory_fs.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define SEEDS 100

static uint8_t ones[1024];

/* Leaves /d/file with two synced sectors of zeros, overwritten with unsynced ones, and an unsynced rename. */
static struct memory_fs *disk_after(uint64_t seed, enum memory_fs_crash kind)
{
    static const uint8_t zeros[sizeof ones];
    memset(ones, 1, sizeof ones);
    struct memory_fs *disk = memory_fs_new(seed);
    struct fs *fs = memory_fs_interface(disk);
    memory_fs_put(disk, "/d/file", slice_of(zeros, sizeof zeros));
    memory_fs_put(disk, "/d/old", SLICE_LITERAL("synced"));
    struct fs_file *file = NULL;
    struct error err;
    assert_int_equal(fs_open(fs, "/d/file", FS_UPDATE, &file, &err), 0);
    assert_int_equal(fs_write(file, 0, slice_of(ones, sizeof ones), &err), 0);
    assert_int_equal(fs->rename(fs, "/d/old", "/d/new"), 0);
    memory_fs_crash(disk, kind);
    assert_int_equal(fs_sync(file, &err), EIO);
    fs_close(file);
    return disk;
}

static void a_power_cut_drops_tears_and_reorders_what_was_not_synced(void **state)
{
    (void)state;
    unsigned dropped = 0, torn = 0, reordered = 0, renamed = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct memory_fs *disk = disk_after(seed, MEMORY_FS_KILL);
        assert_true(slice_equal(memory_fs_contents(disk, "/d/file"), slice_of(ones, sizeof ones)));
        assert_null(memory_fs_contents(disk, "/d/old").data);
        memory_fs_crash(disk, MEMORY_FS_POWER_CUT);
        const uint8_t *bytes = memory_fs_contents(disk, "/d/file").data;
        dropped += bytes[0] == 0 && bytes[512] == 0;
        torn += bytes[0] != bytes[511];
        reordered += bytes[0] == 0 && bytes[512] == 1;
        bool is_new = slice_is(memory_fs_contents(disk, "/d/new"), "synced");
        assert_true(is_new != slice_is(memory_fs_contents(disk, "/d/old"), "synced"));
        renamed += is_new;
        memory_fs_free(disk);
    }
    assert_true(dropped > 0 && torn > 0 && reordered > 0 && renamed > 0 && renamed < SEEDS);
}

static void a_seed_gives_the_same_disk_each_time(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct memory_fs *one = disk_after(seed, MEMORY_FS_POWER_CUT);
        struct memory_fs *other = disk_after(seed, MEMORY_FS_POWER_CUT);
        assert_true(slice_equal(memory_fs_contents(one, "/d/file"), memory_fs_contents(other, "/d/file")));
        memory_fs_free(one);
        memory_fs_free(other);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_power_cut_drops_tears_and_reorders_what_was_not_synced),
        cmocka_unit_test(a_seed_gives_the_same_disk_each_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
