/* The store on the real file system, and the files of released versions. */
#include "store/snapshot_file.h"
#include "support/store_rig.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define SNAPSHOT_1 "paddock/snapshot-00000000000000000001"

static char scratch[64];

/* Each test works in a folder of its own, which is also the working directory. */
static int set_up(void **state)
{
    strcpy(scratch, "/tmp/paddock-store-XXXXXX");
    *state = rig_new_at(scratch, 64 * KIB);
    return mkdtemp(scratch) ? chdir(scratch) : -1;
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *walk)
{
    (void)facts, (void)type, (void)walk;
    return remove(path);
}

static int tear_down(void **state)
{
    rig_free(*state);
    return nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static int check_private(const char *path, const struct stat *facts, int type, struct FTW *walk)
{
    (void)path, (void)walk;
    return (facts->st_mode & 0777) != (type == FTW_D ? 0700 : 0600);
}

static void everything_survives_a_restart_and_is_private(void **state)
{
    struct rig *rig = *state;
    mode_t mask = umask(0);
    rig->options.data_dir = "made/on/demand/";
    assert_int_equal(rig_start(rig), 0);
    rig_queue_meta(rig, "term 2");
    for (uint64_t index = 1; index < 100; index += 20) {
        assert_int_equal(rig_append(rig, index, 20, 1, 4000), 0);
    }
    assert_int_equal(rig_append(rig, 90, 5, 2, 10), 0);
    assert_int_equal(rig_write_snapshot(rig, 50, 3, MIB), 0);
    assert_int_equal(rig_do(rig, STORE_COMPACT, 50), 0);
    assert_int_equal(rig_start(rig), 0);
    umask(mask);
    assert_true(rig->range.first == 41 && rig->range.next == 95 && rig->terms[90] == 2);
    assert_true(slice_is(rig->contents.meta, "term 2"));
    size_t count = 0;
    assert_int_equal(rig_read_snapshot(rig, 50, &count), 0);
    assert_int_equal(count, 3);
    assert_int_equal(nftw(scratch, check_private, 8, FTW_PHYS), 0);
}

static void a_second_server_is_refused_in_either_folder(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(symlink(".", "same"), 0);
    rig->options.log_dir = "same";
    assert_int_equal(rig_start(rig), 0);
    const struct store_options rivals[] = {{.data_dir = scratch, .log_dir = "other"},
                                           {.data_dir = "other", .log_dir = scratch}};
    for (size_t i = 0; i < ARRAY_COUNT(rivals); i++) {
        struct store_contents contents;
        assert_null(store_open(rig->fs, &rivals[i], &contents, &rig->err));
        assert_true(rig_said(rig, "another server uses the folder") && rig_said(rig, scratch));
    }
    assert_int_equal(rig_start(rig), 0);
}

static void a_folder_that_cannot_be_made_is_named(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(mknod("file", S_IFREG | 0600, 0), 0);
    rig->options.data_dir = "file";
    assert_int_equal(rig_start(rig), ENOTDIR);
    assert_true(rig_said(rig, "file/paddock"));
}

static void the_log_waits_for_descriptors(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(rig_start(rig), 0);
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    rig_queue_entries(rig, 1, 1, 1, 10);
    int rc = ENOSPC;
    rlim_t allowed = 0;
    while (rc == ENOSPC && allowed < limit.rlim_cur) {
        assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){allowed++, limit.rlim_max}), 0);
        rc = rig_run(rig);
    }
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(rc, 0);
    assert_true(rig_logged(rig, "Too many open files"));
    assert_int_equal(rig_start(rig), 0);
    assert_int_equal(rig->range.next, 2);
}

static void pruning_leaves_a_hard_link_whole(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(rig_start(rig), 0);
    assert_int_equal(rig_write_snapshot(rig, 1, 2, MIB), 0);
    assert_int_equal(link(SNAPSHOT_1, "kept"), 0);
    assert_int_equal(rig_do(rig, STORE_PRUNE, 2), 0);
    assert_int_equal(access(SNAPSHOT_1, F_OK), -1);
    size_t count = 0;
    assert_int_equal(snapshot_file_read(rig->fs, "kept", rig_count_chunk, &count, NULL, &rig->err), 0);
    assert_int_equal(count, 2);
}

static void a_snapshot_file_goes_through_a_pipe(void **state)
{
    struct rig *rig = *state;
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    struct snapshot_file_writer *writer = snapshot_file_writer_to_stream(ends[1], "the pipe");
    struct buf chunk = rig_pattern(0, 0, 1000);
    assert_int_equal(snapshot_file_writer_add(writer, buf_slice(&chunk), &rig->err), 0);
    buf_free(&chunk);
    uint64_t sent = 0, received = 0;
    assert_int_equal(snapshot_file_writer_commit(writer, &sent, &rig->err), 0);
    assert_int_equal(close(ends[1]), 0);
    size_t count = 0;
    struct fs_file *stream = fs_posix_stream(ends[0], "the pipe");
    assert_int_equal(snapshot_file_read_from(stream, rig_count_chunk, &count, &received, &rig->err), 0);
    fs_close(stream);
    assert_true(count == 1 && sent == received);
    assert_int_equal(close(ends[0]), 0);
}

static void version_1_files_are_read(void **state)
{
    struct rig *rig = *state;
    rig->options.data_dir = rig->options.log_dir = SOURCE_DIR "/tests/samples/store-1";
    rig->options.read_only = true;
    assert_int_equal(rig_start(rig), 0);
    assert_true(slice_is(rig->contents.meta, "sample"));
    assert_true(rig->range.first == 1 && rig->range.next == 6 && rig->range.committed == 2);
    assert_true(rig->terms[3] == 1 && rig->terms[4] == 2);
    size_t count = 0;
    assert_int_equal(rig_read_snapshot(rig, rig->contents.snapshots[0], &count), 0);
    assert_true(rig->contents.snapshots[0] == 2 && count == 3);
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(everything_survives_a_restart_and_is_private),
        RIGGED(a_second_server_is_refused_in_either_folder),
        RIGGED(a_folder_that_cannot_be_made_is_named),
        RIGGED(the_log_waits_for_descriptors),
        RIGGED(pruning_leaves_a_hard_link_whole),
        RIGGED(a_snapshot_file_goes_through_a_pipe),
        RIGGED(version_1_files_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
