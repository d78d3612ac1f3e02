#include "store/segment.h"
#include "support/store_rig.h"

#include <errno.h>
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

/* Ten records of this size fill a segment. */
#define PAYLOAD_BYTES 47
#define RECORD_BYTES (RECORD_HEADER_BYTES + PAYLOAD_BYTES)
#define SEGMENT_BYTES (SEGMENT_HEADER_BYTES + 10 * RECORD_BYTES)
#define SEGMENT(digit) "/wal/paddock/log-0000000000000000000" #digit
#define MANIFEST "/wal/paddock/log-manifest"
#define META "/data/paddock/meta"

static int set_up(void **state)
{
    *state = rig_new(1, SEGMENT_BYTES);
    return rig_start(*state);
}

static int tear_down(void **state)
{
    rig_free(*state);
    return 0;
}

static void append_singly(struct rig *rig, uint64_t first, uint64_t last)
{
    for (uint64_t index = first; index <= last; index++) {
        assert_int_equal(rig_append(rig, index, 1, 1, PAYLOAD_BYTES), 0);
    }
}

static void expect_log(struct rig *rig, uint64_t first, uint64_t next)
{
    assert_int_equal(rig_restart(rig, MEMORY_FS_POWER_CUT), 0);
    assert_int_equal(rig->range.first, first);
    assert_int_equal(rig->range.next, next);
}

static void expect_damage(struct rig *rig, const char *path, uint64_t offset)
{
    char words[128];
    (void)snprintf(words, sizeof words, "%s is damaged at offset %" PRIu64 ":", path, offset);
    assert_int_equal(rig_start(rig), EINVAL);
    if (!rig_said(rig, words)) {
        fail_msg("\"%s\" lacks \"%s\"", rig->err.text, words);
    }
}

static uint64_t record_offset(uint64_t position)
{
    return SEGMENT_HEADER_BYTES + position * RECORD_BYTES;
}

static void a_new_store_is_empty_until_written(void **state)
{
    struct rig *rig = *state;
    expect_log(rig, 1, 1);
    assert_null(rig->contents.meta.data);
    assert_false(rig->contents.has_log || rig->contents.has_seed || rig->contents.snapshot_count > 0);
    assert_int_equal(memory_fs_used_bytes(rig->disk), 0);
    assert_int_equal(rig_do(rig, STORE_RESET_LOG, 1), 0);
    expect_log(rig, 1, 1);
    assert_true(rig->contents.has_log);
}

static void appends_at_the_front_share_one_write_and_one_sync(void **state)
{
    struct rig *rig = *state;
    append_singly(rig, 1, 1);
    uint64_t operations = memory_fs_operation_count(rig->disk);
    uint64_t syncs = memory_fs_sync_count(rig->disk);
    rig_queue_entries(rig, 2, 2, 1, 10)->append.commit_index = 2;
    rig_queue_entries(rig, 4, 0, 1, 0);
    rig_queue_entries(rig, 4, 3, 1, 0)->append.commit_index = 1;
    assert_int_equal(rig_run(rig), 0);
    assert_int_equal(memory_fs_operation_count(rig->disk), operations + 2);
    assert_int_equal(memory_fs_sync_count(rig->disk), syncs + 1);
    expect_log(rig, 1, 7);
    assert_int_equal(rig->range.committed, 2);
    assert_int_equal(rig->logged.len, 0);
}

static void any_entry_can_be_read_before_and_after_a_restart(void **state)
{
    struct rig *rig = *state;
    rig->options.segment_bytes = 300 * KIB;
    assert_int_equal(rig_start(rig), 0);
    for (uint64_t index = 1; index < 200; index += 10) {
        assert_int_equal(rig_append(rig, index, 10, 1, 4000), 0);
    }
    assert_int_equal(rig_append(rig, 120, 30, 2, 4000), 0);
    for (int pass = 0; pass < 2; pass++) {
        for (uint64_t index = 1; index < 150; index++) {
            rig_queue(rig, STORE_READ_ENTRIES, index)->read_entries.bytes = 10000;
            struct store_job *job = rig_take(rig);
            assert_in_range(job->read_entries.entries.count, 1, 3);
            for (size_t i = 0; i < job->read_entries.entries.count; i++) {
                const struct log_entry *entry = job->read_entries.entries.all[i];
                assert_int_equal(entry->index, index + i);
                assert_int_equal(entry->term, index + i < 120 ? 1 : 2);
                assert_int_equal(entry->size, 4000);
                assert_true(rig_is_pattern(slice_of(entry->payload, entry->size), entry->index, entry->term));
            }
            store_job_free(job);
        }
        assert_int_equal(rig_do(rig, STORE_READ_ENTRIES, 150), ENOENT);
        expect_log(rig, 1, 150);
    }
}

static void an_entry_may_be_larger_than_any_buffer(void **state)
{
    struct rig *rig = *state;
    rig_queue_entries(rig, 1, 1, 1, 10);
    rig_queue_entries(rig, 2, 1, 1, 3 * MIB);
    assert_int_equal(rig_append(rig, 3, 1, 1, 10), 0);
    expect_log(rig, 1, 4);
}

static void replaced_entries_stay_gone_though_their_successors_are_lost(void **state)
{
    struct rig *rig = *state;
    append_singly(rig, 1, 25);
    assert_int_equal(rig_append(rig, 8, 1, 2, PAYLOAD_BYTES), 0);
    expect_log(rig, 1, 9);
    assert_int_equal(rig->terms[8], 2);
    memory_fs_flip(rig->disk, SEGMENT(4), record_offset(0));
    expect_log(rig, 1, 8);
}

static void compacting_removes_whole_segments(void **state)
{
    struct rig *rig = *state;
    append_singly(rig, 1, 35);
    assert_int_equal(rig_do(rig, STORE_COMPACT, 19), 0);
    assert_null(memory_fs_contents(rig->disk, SEGMENT(1)).data);
    assert_int_equal(rig_do(rig, STORE_READ_ENTRIES, 10), ENOENT);
    assert_int_equal(rig_do(rig, STORE_READ_ENTRIES, 11), 0);
    expect_log(rig, 11, 36);
    assert_int_equal(rig_do(rig, STORE_COMPACT, 20), 0);
    expect_log(rig, 21, 36);
    assert_int_equal(rig_do(rig, STORE_RESET_LOG, 100), 0);
    assert_null(memory_fs_contents(rig->disk, SEGMENT(4)).data);
    expect_log(rig, 100, 100);
}

static void a_log_that_is_never_idle_still_frees_its_space(void **state)
{
    struct rig *rig = *state;
    struct list done = {0};
    for (uint64_t index = 1; index <= 2000; index += 20) {
        rig_queue_entries(rig, index, 20, 1, PAYLOAD_BYTES);
        rig_queue(rig, STORE_COMPACT, index);
        while (!list_empty(&rig->queue)) {
            store_run(rig->store, STORE_QUEUE_LOG, &rig->queue, &done);
        }
        assert_in_range(memory_fs_used_bytes(rig->disk), 0, 20 * KIB);
    }
    while (!list_empty(&done)) {
        store_job_free(CONTAINER_OF(list_pop(&done), struct store_job, link));
    }
}

static void damage_to_any_byte_before_the_last_sync_stops_the_start(void **state)
{
    struct rig *rig = *state;
    append_singly(rig, 1, 13);
    static const struct {
        const char *path;
        uint64_t record_count;
    } segments[] = {{SEGMENT(1), 10}, {SEGMENT(2), 2}};
    for (size_t i = 0; i < ARRAY_COUNT(segments); i++) {
        const char *path = segments[i].path;
        for (uint64_t offset = 0; offset < record_offset(segments[i].record_count); offset++) {
            memory_fs_flip(rig->disk, path, offset);
            if (offset < SEGMENT_HEADER_BYTES) {
                bool raises_version = offset == 11;
                assert_int_equal(rig_start(rig), raises_version ? ENOTSUP : EINVAL);
                assert_true(rig_said(rig, path));
            } else {
                expect_damage(rig, path, record_offset((offset - SEGMENT_HEADER_BYTES) / RECORD_BYTES));
            }
            memory_fs_flip(rig->disk, path, offset);
        }
    }
    expect_log(rig, 1, 14);
}

static void any_damage_before_the_mark_is_a_loss_and_changes_no_file(void **state)
{
    struct rig *rig = *state;
    append_singly(rig, 1, 1);
    assert_int_equal(rig_append(rig, 2, 3, 1, PAYLOAD_BYTES), 0);
    assert_int_equal(store_mark_log(rig->store, 7, &rig->err), 0);
    struct buf whole = {0};
    buf_put_slice(&whole, memory_fs_contents(rig->disk, SEGMENT(1)));
    for (uint64_t offset = record_offset(1); offset < record_offset(4); offset++) {
        uint64_t lost = 1 + (offset - SEGMENT_HEADER_BYTES) / RECORD_BYTES;
        for (int cut = 0; cut < 2; cut++) {
            size_t size = cut ? offset : whole.len;
            memory_fs_put(rig->disk, SEGMENT(1), slice_of(whole.data, size));
            if (!cut) {
                memory_fs_flip(rig->disk, SEGMENT(1), offset);
            }
            assert_int_equal(rig_start(rig), 0);
            assert_int_equal(rig->range.next, lost);
            assert_non_null(strstr(rig->range.loss.text, "was synced up to entry 4"));
            assert_int_equal(memory_fs_contents(rig->disk, SEGMENT(1)).len, size);
        }
    }
    memory_fs_put(rig->disk, SEGMENT(1), buf_slice(&whole));
    buf_free(&whole);
    expect_log(rig, 1, 5);
    assert_int_equal(rig->range.loss.code, 0);
}

static void replaced_entries_and_a_reset_are_no_loss(void **state)
{
    struct rig *rig = *state;
    append_singly(rig, 1, 5);
    assert_int_equal(store_mark_log(rig->store, 7, &rig->err), 0);
    assert_int_equal(rig_append(rig, 2, 1, 2, PAYLOAD_BYTES), 0);
    assert_int_equal(rig_restart(rig, MEMORY_FS_POWER_CUT), 0);
    assert_true(rig->range.next == 3 && rig->range.loss.code == 0);
    assert_int_equal(rig_do(rig, STORE_RESET_LOG, 2), 0);
    assert_int_equal(rig_restart(rig, MEMORY_FS_POWER_CUT), 0);
    assert_true(rig->range.next == 2 && rig->range.loss.code == 0);
}

static void a_later_sync_is_found_far_beyond_the_damage(void **state)
{
    struct rig *rig = *state;
    rig->options.segment_bytes = 2 * MIB;
    assert_int_equal(rig_start(rig), 0);
    assert_int_equal(rig_append(rig, 1, 1, 1, MIB), 0);
    append_singly(rig, 2, 2);
    memory_fs_flip(rig->disk, SEGMENT(1), record_offset(0));
    expect_damage(rig, SEGMENT(1), record_offset(0));
}

static void damage_within_the_last_sync_is_cut_off_for_good(void **state)
{
    struct rig *rig = *state;
    for (uint64_t offset = record_offset(1); offset < record_offset(4); offset++) {
        assert_int_equal(store_erase(rig->store, &rig->err), 0);
        append_singly(rig, 1, 1);
        assert_int_equal(rig_append(rig, 2, 3, 1, PAYLOAD_BYTES), 0);
        memory_fs_flip(rig->disk, SEGMENT(1), offset);
        uint64_t lost = 1 + (offset - SEGMENT_HEADER_BYTES) / RECORD_BYTES;
        expect_log(rig, 1, lost);
        assert_true(rig_logged(rig, SEGMENT(1) ": the last write is incomplete; cutting it off"));
        /* It is as long as the lost one, so the old records after it would line up. */
        assert_int_equal(rig_append(rig, lost, 1, 2, PAYLOAD_BYTES), 0);
        expect_log(rig, 1, lost + 1);
    }
}

static void a_payload_cannot_pass_for_a_later_record(void **state)
{
    struct rig *rig = *state;
    append_singly(rig, 1, 1);
    /* Right in every field and at the right offset, by someone who has to guess the salt. */
    struct appender forged = {.written = record_offset(1) + RECORD_HEADER_BYTES};
    struct record record = {.entry = {.index = 3, .term = 1, .payload = SLICE_LITERAL("")},
                            .synced = forged.written};
    assert_int_equal(segment_put_record(&(struct segment){.salt = 0}, &forged, &record, &rig->err), 0);
    struct store_job *job = rig_queue_entries(rig, 2, 1, 1, 0);
    log_entry_release(job->append.entries.all[0]);
    job->append.entries.all[0] = log_entry_new(2, 1, 2, buf_slice(&forged.pending), SLICE_NULL);
    buf_free(&forged.pending);
    assert_int_equal(rig_run(rig), 0);
    memory_fs_flip(rig->disk, SEGMENT(1), record_offset(1));
    expect_log(rig, 1, 2);
}

static void any_missing_file_of_the_log_stops_the_start(void **state)
{
    struct rig *rig = *state;
    append_singly(rig, 1, 25);
    static const char *const paths[] = {SEGMENT(1), SEGMENT(2), SEGMENT(3), MANIFEST};
    for (size_t i = 0; i < ARRAY_COUNT(paths); i++) {
        assert_int_equal(fs_rename(rig->fs, paths[i], "/wal/paddock/aside", &rig->err), 0);
        assert_int_equal(rig_start(rig), EINVAL);
        assert_true(rig_said(rig, paths[i]) && rig_said(rig, "is missing"));
        assert_int_equal(fs_rename(rig->fs, "/wal/paddock/aside", paths[i], &rig->err), 0);
    }
    expect_log(rig, 1, 26);
    memory_fs_put(rig->disk, SEGMENT(2), memory_fs_contents(rig->disk, SEGMENT(1)));
    expect_damage(rig, SEGMENT(2), 0);
}

static void damage_found_by_a_read_is_fatal(void **state)
{
    struct rig *rig = *state;
    append_singly(rig, 1, 3);
    memory_fs_flip(rig->disk, SEGMENT(1), record_offset(2) - 1);
    assert_int_equal(rig_do(rig, STORE_READ_ENTRIES, 2), EINVAL);
    assert_true(rig_said(rig, SEGMENT(1) " is damaged at offset 144"));
    assert_int_equal(rig_append(rig, 4, 1, 1, 1), EINVAL);
}

static void meta_never_falls_back_to_an_older_value(void **state)
{
    struct rig *rig = *state;
    rig_queue_meta(rig, "old");
    rig_queue_meta(rig, "new");
    assert_int_equal(rig_run(rig), 0);
    /* Each start restores the damaged copy, so the damage never adds up. */
    for (uint64_t offset = 0; offset < 4 * KIB; offset += offset < 24 ? 1 : 509) {
        for (uint64_t copy = 0; copy < 2; copy++) {
            memory_fs_flip(rig->disk, META, copy * 4 * KIB + offset);
            assert_int_equal(rig_start(rig), 0);
            assert_true(slice_is(rig->contents.meta, "new") && rig_logged(rig, META));
        }
    }
    memory_fs_flip(rig->disk, META, 17);
    memory_fs_flip(rig->disk, META, 4 * KIB + 17);
    expect_damage(rig, META, 0);
}

static void a_full_disk_acknowledges_nothing_and_resumes(void **state)
{
    struct rig *rig = *state;
    append_singly(rig, 1, 10);
    rig_queue_entries(rig, 11, 5, 1, PAYLOAD_BYTES);
    int rc = 0;
    int refusals = -1;
    do {
        memory_fs_set_room(rig->disk, (uint64_t)++refusals * 10);
        rc = rig_run(rig);
    } while (rc == ENOSPC && !list_empty(&rig->queue));
    assert_int_equal(rc, 0);
    assert_true(refusals > 5 && rig_logged(rig, "No space left") &&
                rig_logged(rig, "room in /wal/paddock again"));
    memory_fs_fail_write(rig->disk, 0, EDQUOT);
    assert_int_equal(rig_append(rig, 16, 2, 1, PAYLOAD_BYTES), ENOSPC);
    assert_int_equal(rig_append(rig, 18, 1, 1, PAYLOAD_BYTES), 0);
    expect_log(rig, 1, 19);
}

static void the_segment_after_a_full_one_is_claimed_whole_only_if_there_is_room(void **state)
{
    (void)state;
    const size_t segment_bytes = 4 * MIB;
    for (size_t room = 2 * MIB; room <= 8 * MIB; room *= 4) {
        struct rig *rig = rig_new(1, segment_bytes);
        assert_int_equal(rig_start(rig), 0);
        append_singly(rig, 1, 1);
        assert_true(memory_fs_used_bytes(rig->disk) < 2 * MIB);
        assert_int_equal(rig_append(rig, 2, 1, 1, segment_bytes), 0);
        memory_fs_set_room(rig->disk, room);
        append_singly(rig, 3, 3);
        assert_int_equal(memory_fs_contents(rig->disk, SEGMENT(2)).len == segment_bytes,
                         room > segment_bytes);
        expect_log(rig, 1, 4);
        rig_free(rig);
    }
}

static void starting_saving_meta_and_compacting_need_no_room(void **state)
{
    struct rig *rig = *state;
    rig_queue_meta(rig, "before");
    append_singly(rig, 1, 30);
    memory_fs_set_room(rig->disk, 0);
    expect_log(rig, 1, 31);
    rig_queue_meta(rig, "after");
    assert_int_equal(rig_run(rig), 0);
    assert_int_equal(rig_append(rig, 31, 1, 1, PAYLOAD_BYTES), ENOSPC);
    assert_int_equal(rig_do(rig, STORE_COMPACT, 20), 0); /* from behind the append that it lets through */
    expect_log(rig, 21, 32);
    assert_true(slice_is(rig->contents.meta, "after"));
}

static void a_failed_sync_is_fatal_whatever_its_cause(void **state)
{
    struct rig *rig = *state;
    append_singly(rig, 1, 1);
    memory_fs_fail_sync(rig->disk, 0, ENOSPC);
    assert_int_equal(rig_append(rig, 2, 1, 1, 1), EIO);
    assert_true(rig_said(rig, "sync " SEGMENT(1)));
    rig_queue_meta(rig, "too late");
    assert_int_equal(rig_run(rig), EIO);
}

static void reading_only_takes_no_lock_and_changes_nothing(void **state)
{
    struct rig *rig = *state;
    append_singly(rig, 1, 3);
    memory_fs_flip(rig->disk, SEGMENT(1), record_offset(2));
    struct store *running = rig->store;
    rig->store = NULL;
    uint64_t operations = memory_fs_operation_count(rig->disk);
    rig->options.read_only = true;
    assert_int_equal(rig_start(rig), 0);
    assert_int_equal(rig->range.next, 3);
    assert_int_equal(rig_do(rig, STORE_READ_ENTRIES, 2), 0);
    assert_int_equal(memory_fs_operation_count(rig->disk), operations);
    store_close(running);
}

#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIGGED(a_new_store_is_empty_until_written),
        RIGGED(appends_at_the_front_share_one_write_and_one_sync),
        RIGGED(any_entry_can_be_read_before_and_after_a_restart),
        RIGGED(an_entry_may_be_larger_than_any_buffer),
        RIGGED(replaced_entries_stay_gone_though_their_successors_are_lost),
        RIGGED(compacting_removes_whole_segments),
        RIGGED(a_log_that_is_never_idle_still_frees_its_space),
        RIGGED(damage_to_any_byte_before_the_last_sync_stops_the_start),
        RIGGED(any_damage_before_the_mark_is_a_loss_and_changes_no_file),
        RIGGED(replaced_entries_and_a_reset_are_no_loss),
        RIGGED(a_later_sync_is_found_far_beyond_the_damage),
        RIGGED(damage_within_the_last_sync_is_cut_off_for_good),
        RIGGED(a_payload_cannot_pass_for_a_later_record),
        RIGGED(any_missing_file_of_the_log_stops_the_start),
        RIGGED(damage_found_by_a_read_is_fatal),
        RIGGED(meta_never_falls_back_to_an_older_value),
        RIGGED(a_full_disk_acknowledges_nothing_and_resumes),
        cmocka_unit_test(the_segment_after_a_full_one_is_claimed_whole_only_if_there_is_room),
        RIGGED(starting_saving_meta_and_compacting_need_no_room),
        RIGGED(a_failed_sync_is_fatal_whatever_its_cause),
        RIGGED(reading_only_takes_no_lock_and_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
