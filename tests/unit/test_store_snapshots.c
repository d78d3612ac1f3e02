#include "base/reader.h"
#include "store/snapshot_file.h"
#include "store/trash.h"
#include "support/store_rig.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define SNAPSHOT(digit) "/data/paddock/snapshot-0000000000000000000" #digit

static int set_up(void **state)
{
    *state = rig_new(1, KIB);
    return rig_start(*state);
}

static int tear_down(void **state)
{
    rig_free(*state);
    return 0;
}

static void expect_chunks(struct rig *rig, uint64_t index, size_t expected)
{
    size_t count = 0;
    assert_int_equal(rig_read_snapshot(rig, index, &count), 0);
    assert_int_equal(count, expected);
}

static void expect_refusal(struct rig *rig, struct slice contents)
{
    size_t count = 0;
    memory_fs_put(rig->disk, SNAPSHOT(2), contents);
    struct reader version = reader_of(slice_from(contents, MIN(contents.len, 8)));
    uint32_t number = reader_u32(&version);
    bool looks_newer = number > 1 && (uint8_t)number != 1;
    assert_int_equal(rig_read_snapshot(rig, 2, &count), looks_newer ? ENOTSUP : EINVAL);
    assert_true(
        rig_said(rig, looks_newer ? SNAPSHOT(2) " needs a newer" : SNAPSHOT(2) " is damaged at offset "));
}

static void two_snapshots_may_be_under_way_together(void **state)
{
    struct rig *rig = *state;
    for (uint64_t i = 0; i < 3; i++) {
        rig_queue_chunk(rig, STORE_SNAPSHOT_OWN, i, 100 * i);
        rig_queue_chunk(rig, STORE_SNAPSHOT_RECEIVED, i, 50);
    }
    rig_queue_chunk(rig, STORE_SNAPSHOT_RECEIVED, 0, 50);
    rig_queue(rig, STORE_FINISH_SNAPSHOT, 9)->finish_snapshot.file = STORE_SNAPSHOT_RECEIVED;
    assert_int_equal(rig_run(rig), 0);
    rig_queue(rig, STORE_FINISH_SNAPSHOT, 5);
    struct store_job *job = rig_take(rig);
    assert_int_equal(job->finish_snapshot.size, memory_fs_contents(rig->disk, SNAPSHOT(5)).len);
    store_job_free(job);
    assert_int_equal(rig_restart(rig, MEMORY_FS_POWER_CUT), 0);
    assert_int_equal(rig->contents.snapshot_count, 2);
    assert_true(rig->contents.snapshots[0] == 9 && rig->contents.snapshots[1] == 5);
    expect_chunks(rig, 9, 1);
    expect_chunks(rig, 5, 3);
}

static void a_snapshot_is_read_a_chunk_at_a_time(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(rig_write_snapshot(rig, 5, 4, 1000), 0);
    uint64_t offset = 0;
    for (uint64_t i = 0; i < 4; i++) {
        rig_queue(rig, STORE_READ_CHUNK, 5)->read_chunk.offset = offset;
        struct store_job *job = rig_take(rig);
        assert_true(job->read_chunk.bytes.len == 1000 &&
                    rig_is_pattern(buf_slice(&job->read_chunk.bytes), i, 0));
        assert_int_equal(job->read_chunk.last, i == 3);
        offset = job->read_chunk.offset;
        store_job_free(job);
    }
    rig_queue(rig, STORE_READ_CHUNK, 5)->read_chunk.offset = 13;
    assert_int_equal(rig_run(rig), EINVAL);
    assert_int_equal(rig_do(rig, STORE_READ_CHUNK, 6), ENOENT);
}

static void every_flip_cut_and_addition_is_noticed(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(rig_write_snapshot(rig, 1, 3, 20), 0);
    struct buf contents = {0};
    buf_put_slice(&contents, memory_fs_contents(rig->disk, SNAPSHOT(1)));
    for (size_t offset = 0; offset < contents.len; offset++) {
        expect_refusal(rig, slice_of(contents.data, offset));
        contents.data[offset] ^= 1;
        expect_refusal(rig, buf_slice(&contents));
        contents.data[offset] ^= 1;
    }
    buf_put_u8(&contents, 0);
    expect_refusal(rig, buf_slice(&contents));
    contents.len--;
    memcpy(contents.data + 12 + 36, contents.data + 12, 36); /* a whole chunk, in the wrong place */
    expect_refusal(rig, buf_slice(&contents));
    contents.data[11] = 2;
    memory_fs_put(rig->disk, SNAPSHOT(2), buf_slice(&contents));
    assert_int_equal(rig_do(rig, STORE_READ_CHUNK, 2), ENOTSUP);
    assert_true(rig_said(rig, "format version 2"));
    buf_free(&contents);
}

static void a_failed_chunk_fails_its_temporary_file_and_frees_its_room(void **state)
{
    struct rig *rig = *state;
    memory_fs_set_room(rig->disk, MIB + 100);
    for (uint64_t i = 0; i < 3; i++) {
        rig_queue_chunk(rig, STORE_SNAPSHOT_OWN, i, MIB);
    }
    assert_int_equal(rig_run(rig), ENOSPC);
    assert_int_equal(memory_fs_used_bytes(rig->disk), 0);
    memory_fs_set_room(rig->disk, MEMORY_FS_UNLIMITED);
    rig_queue_chunk(rig, STORE_SNAPSHOT_OWN, 3, 10);
    assert_int_equal(rig_run(rig), ENOSPC);
    assert_int_equal(rig_do(rig, STORE_FINISH_SNAPSHOT, 1), ENOSPC);
    assert_int_equal(rig_write_snapshot(rig, 1, 2, 10), 0);
    expect_chunks(rig, 1, 2);
}

static void dropped_and_interrupted_temporary_files_leave_nothing(void **state)
{
    struct rig *rig = *state;
    rig_queue_chunk(rig, STORE_SNAPSHOT_OWN, 0, MIB);
    assert_int_equal(rig_do(rig, STORE_DROP_SNAPSHOT, 0), 0);
    assert_int_equal(memory_fs_used_bytes(rig->disk), 0);
    assert_int_equal(rig_do(rig, STORE_FINISH_SNAPSHOT, 1), EINVAL);
    rig_queue_chunk(rig, STORE_SNAPSHOT_RECEIVED, 0, MIB);
    assert_int_equal(rig_run(rig), 0);
    assert_int_equal(rig_restart(rig, MEMORY_FS_KILL), 0);
    assert_int_equal(memory_fs_used_bytes(rig->disk), 0);
}

static void large_files_are_synced_and_removed_in_steps(void **state)
{
    struct rig *rig = *state;
    uint64_t syncs = memory_fs_sync_count(rig->disk);
    assert_int_equal(rig_write_snapshot(rig, 1, 6, MIB), 0);
    assert_int_equal(memory_fs_sync_count(rig->disk), syncs + 3 + 2);
    assert_int_equal(rig_write_snapshot(rig, 2, 1, 10), 0);
    struct store_job *job = rig_queue(rig, STORE_PRUNE, 2);
    struct list done = {0};
    for (enum store_progress progress = STORE_MORE; progress == STORE_MORE;) {
        uint64_t before = memory_fs_used_bytes(rig->disk);
        progress = store_run(rig->store, STORE_QUEUE_BULK, &rig->queue, &done);
        assert_in_range(before - memory_fs_used_bytes(rig->disk), 0, TRASH_STEP_BYTES);
    }
    store_job_free(job);
    assert_int_equal(memory_fs_used_bytes(rig->disk), memory_fs_contents(rig->disk, SNAPSHOT(2)).len);
}

static void the_seed_outlives_pruning_and_erasing_until_it_is_retired(void **state)
{
    struct rig *rig = *state;
    for (int keep = 0; keep < 2; keep++) {
        assert_int_equal(snapshot_file_writer_commit(
                             snapshot_file_writer_create(rig->fs, store_seed_path(rig->store), &rig->err),
                             NULL, &rig->err),
                         0);
        assert_int_equal(rig_do(rig, STORE_PRUNE, UINT64_MAX), 0);
        assert_int_equal(store_erase(rig->store, &rig->err), 0);
        assert_int_equal(rig_restart(rig, MEMORY_FS_POWER_CUT), 0);
        assert_true(rig->contents.has_seed);
        expect_chunks(rig, STORE_SEED, 0);
        rig_queue(rig, STORE_RETIRE_SEED, 0)->keep_seed = keep;
        rig_queue(rig, STORE_RETIRE_SEED, 0)->keep_seed = keep;
        assert_int_equal(rig_run(rig), 0);
        assert_int_equal(rig_restart(rig, MEMORY_FS_POWER_CUT), 0);
        assert_false(rig->contents.has_seed);
        assert_int_equal(memory_fs_contents(rig->disk, "/data/paddock/seed.retired").data != NULL, keep);
    }
}

static int refuse_chunk(void *arg, struct slice chunk, struct error *err)
{
    (void)arg;
    return error_invalid(err, "%zu bytes of nonsense", chunk.len);
}

static void a_visitors_error_gains_the_file_and_offset(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(rig_write_snapshot(rig, 1, 2, 7), 0);
    assert_int_equal(snapshot_file_read(rig->fs, SNAPSHOT(1), refuse_chunk, NULL, NULL, &rig->err), EINVAL);
    assert_string_equal(rig->err.text, SNAPSHOT(1) " at offset 12: 7 bytes of nonsense");
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(two_snapshots_may_be_under_way_together),
        RIGGED(a_snapshot_is_read_a_chunk_at_a_time),
        RIGGED(every_flip_cut_and_addition_is_noticed),
        RIGGED(a_failed_chunk_fails_its_temporary_file_and_frees_its_room),
        RIGGED(dropped_and_interrupted_temporary_files_leave_nothing),
        RIGGED(large_files_are_synced_and_removed_in_steps),
        RIGGED(the_seed_outlives_pruning_and_erasing_until_it_is_retired),
        RIGGED(a_visitors_error_gains_the_file_and_offset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
