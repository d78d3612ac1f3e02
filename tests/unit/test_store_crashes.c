/* Seeded work is interrupted at each of its disk operations in turn. What a restart finds must lie between
 * the state that was last acknowledged and the one that was being written. */
#include "base/random.h"
#include "store/segment.h"
#include "support/store_rig.h"

#include <errno.h>
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define SEEDS 6
#define STEPS 24
#define INDEX_MAX 512
#define SNAPSHOT_CHUNKS 3

struct model {
    uint64_t first, next; /* the log must hold these, and may start earlier */
    uint64_t terms[INDEX_MAX];
    uint64_t committed;
    char meta[24];
    uint64_t snapshot; /* the newest, or 0 */
};

enum step { STEP_APPEND, STEP_REPLACE, STEP_META, STEP_COMPACT, STEP_RESET, STEP_SNAPSHOT, STEP_ERASE };

struct trial {
    struct rig *rig;
    uint64_t seed, fault_at, random, term;
    enum step step;
    struct model acknowledged, attempted;
    uint64_t replaced_from;
};

#define EXPECT(trial, condition) expect(trial, condition, #condition)

static void expect(const struct trial *trial, bool holds, const char *what)
{
    if (!holds) {
        fail_msg("seed %" PRIu64 ", fault at %" PRIu64 ", step kind %d: %s (last error: %s)", trial->seed,
                 trial->fault_at, trial->step, what, trial->rig->err.text);
    }
}

static uint64_t roll(struct trial *trial, uint64_t limit)
{
    return random_below(&trial->random, limit);
}

static void queue_appends(struct trial *trial, uint64_t first)
{
    struct model *model = &trial->attempted;
    model->next = trial->replaced_from = first;
    trial->term++;
    for (uint64_t jobs = 1 + roll(trial, 2); jobs > 0; jobs--) {
        size_t count = 1 + roll(trial, 3);
        /* Few sizes, so that new records often line up with stale ones. */
        struct store_job *job =
            rig_queue_entries(trial->rig, model->next, count, trial->term, 350 * roll(trial, 3));
        job->append.commit_index = model->committed = MAX(model->committed, model->first - 1);
        while (count-- > 0) {
            model->terms[model->next++] = trial->term;
        }
    }
}

static int take_step(struct trial *trial)
{
    static const enum step mix[] = {STEP_APPEND,   STEP_APPEND, STEP_APPEND,  STEP_APPEND,  STEP_APPEND,
                                    STEP_APPEND,   STEP_APPEND, STEP_REPLACE, STEP_REPLACE, STEP_REPLACE,
                                    STEP_META,     STEP_META,   STEP_COMPACT, STEP_COMPACT, STEP_RESET,
                                    STEP_SNAPSHOT, STEP_ERASE};
    struct rig *rig = trial->rig;
    struct model *model = &trial->attempted;
    *model = trial->acknowledged;
    trial->step = mix[roll(trial, ARRAY_COUNT(mix))];
    uint64_t somewhere = model->first + roll(trial, model->next - model->first + 1);
    switch (trial->step) {
    case STEP_APPEND:
    case STEP_REPLACE:
        queue_appends(trial, trial->step == STEP_APPEND ? model->next : somewhere);
        break;
    case STEP_META:
        (void)snprintf(model->meta, sizeof model->meta, "%" PRIu64, ++trial->term);
        rig_queue_meta(rig, model->meta);
        break;
    case STEP_COMPACT:
        model->first = somewhere;
        rig_queue(rig, STORE_COMPACT, somewhere - 1);
        break;
    case STEP_RESET:
        model->first = model->next = somewhere + 2;
        memset(model->terms, 0, sizeof model->terms);
        rig_queue(rig, STORE_RESET_LOG, model->next);
        break;
    case STEP_SNAPSHOT: {
        int rc = rig_write_snapshot(rig, ++model->snapshot, SNAPSHOT_CHUNKS, 400);
        return rc != 0 ? rc : rig_do(rig, STORE_PRUNE, model->snapshot);
    }
    case STEP_ERASE:
        *model = (struct model){.first = 1, .next = 1};
        return store_erase(rig->store, &rig->err);
    }
    int rc = rig_run(rig);
    return rc == ENOSPC && !list_empty(&rig->queue) && roll(trial, 2) == 0 ? rig_run(rig) : rc;
}

/* Returns false if a fault ended the work. */
static bool work(struct trial *trial, int steps)
{
    while (steps-- > 0) {
        if (take_step(trial) != 0) {
            return false;
        }
        trial->acknowledged = trial->attempted;
    }
    return true;
}

/* Whether the log is the model's, but for entries from `optional` on. */
static bool log_matches(const struct rig *rig, const struct model *model, uint64_t optional)
{
    const struct store_log_range *range = &rig->range;
    return range->first <= model->first && range->next >= optional && range->next <= model->next &&
           memcmp(&rig->terms[range->first], &model->terms[range->first],
                  (range->next - range->first) * sizeof(uint64_t)) == 0;
}

/* Checks what the start found, which from then on counts as acknowledged. */
static void check_and_adopt(struct trial *trial)
{
    struct rig *rig = trial->rig;
    const struct store_contents *found = &rig->contents;
    struct model *before = &trial->acknowledged;
    const struct model *after = &trial->attempted;
    bool appending =
        trial->step <= STEP_REPLACE && memcmp(before->terms, after->terms, sizeof before->terms) != 0;
    EXPECT(trial, log_matches(rig, before, before->next) ||
                      log_matches(rig, after, appending ? trial->replaced_from : after->next));
    EXPECT(trial, rig->range.committed >= MIN(before->committed, after->committed) &&
                      rig->range.committed <= MAX(before->committed, after->committed));
    EXPECT(trial, slice_is(found->meta, before->meta) || slice_is(found->meta, after->meta));
    uint64_t snapshot = found->snapshot_count > 0 ? found->snapshots[0] : 0;
    EXPECT(trial, snapshot == before->snapshot || snapshot == after->snapshot || trial->step == STEP_ERASE);
    if (trial->step == STEP_ERASE && !slice_is(found->meta, before->meta)) {
        EXPECT(trial, !found->has_log && snapshot == 0);
    }
    for (size_t i = 0; i < found->snapshot_count; i++) {
        size_t count = 0;
        EXPECT(trial, rig_read_snapshot(rig, found->snapshots[i], &count) == 0 && count == SNAPSHOT_CHUNKS);
    }

    before->first = MAX(rig->range.first, MIN(before->first, rig->range.next));
    before->next = rig->range.next;
    before->committed = rig->range.committed;
    before->snapshot = snapshot;
    memcpy(before->terms, rig->terms, sizeof before->terms);
    (void)snprintf(before->meta, sizeof before->meta, "%.*s", SLICE_ARGS(found->meta));
    trial->attempted = *before;
    trial->step = STEP_META;
}

static enum memory_fs_crash any_crash(struct trial *trial)
{
    return roll(trial, 2) == 0 ? MEMORY_FS_KILL : MEMORY_FS_POWER_CUT;
}

static void restart(struct trial *trial, enum memory_fs_crash kind)
{
    EXPECT(trial, rig_restart(trial->rig, kind) == 0);
    check_and_adopt(trial);
}

static void recover_and_go_on(struct trial *trial)
{
    struct rig *rig = trial->rig;
    trial->random ^= trial->fault_at;
    if (roll(trial, 2) == 0) { /* Recovery is interrupted too. */
        memory_fs_crash(rig->disk, any_crash(trial));
        rig_stop(rig);
        memory_fs_halt_after(rig->disk, roll(trial, 22));
        EXPECT(trial, rig_start(rig) == 0 || memory_fs_halted(rig->disk));
    }
    restart(trial, any_crash(trial));
    if (roll(trial, 2) == 0) { /* What a start found, it has made durable. */
        restart(trial, MEMORY_FS_POWER_CUT);
    }
    memory_fs_halt_after(rig->disk, roll(trial, 40));
    EXPECT(trial, work(trial, 4) || memory_fs_halted(rig->disk));
    restart(trial, MEMORY_FS_POWER_CUT);
}

typedef void (*fault_planner)(struct memory_fs *disk, uint64_t count);

static void try_every_moment(fault_planner plan, uint64_t seeds)
{
    for (uint64_t seed = 1; seed <= seeds; seed++) {
        uint64_t moments = 1;
        /* The first round has no fault, and counts the operations. */
        for (uint64_t round = 0; round <= moments; round++) {
            struct trial trial = {.rig = rig_new(seed << 32 | round, 3 * KIB),
                                  .seed = seed,
                                  .fault_at = round - 1,
                                  .random = seed,
                                  .acknowledged = {.first = 1, .next = 1},
                                  .attempted = {.first = 1, .next = 1}};
            plan(trial.rig->disk, trial.fault_at);
            bool finished = rig_start(trial.rig) == 0 && work(&trial, STEPS);
            if (round == 0) {
                EXPECT(&trial, finished);
                moments = memory_fs_operation_count(trial.rig->disk) / (plan == memory_fs_halt_after ? 1 : 2);
            }
            recover_and_go_on(&trial);
            rig_free(trial.rig);
        }
    }
}

static void fail_sync(struct memory_fs *disk, uint64_t count)
{
    memory_fs_fail_sync(disk, count, EIO);
}

static void refuse_write(struct memory_fs *disk, uint64_t count)
{
    memory_fs_fail_write(disk, count, ENOSPC);
}

static void a_crash_at_any_operation_loses_nothing_acknowledged(void **state)
{
    (void)state;
    try_every_moment(memory_fs_halt_after, SEEDS);
}

static void nor_does_a_failure_of_any_sync(void **state)
{
    (void)state;
    try_every_moment(fail_sync, SEEDS / 2);
}

static void nor_does_a_lack_of_room_for_any_write(void **state)
{
    (void)state;
    try_every_moment(refuse_write, SEEDS / 2);
}

/* These two need a coincidence that the seeded work is too broad to meet. */

static void records_that_were_cut_off_never_return(void **state)
{
    (void)state;
    const size_t size = KIB - SEGMENT_HEADER_BYTES - RECORD_HEADER_BYTES; /* The first ends with a sector. */
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct rig *rig = rig_new(seed, 8 * KIB);
        assert_int_equal(rig_start(rig), 0);
        assert_int_equal(rig_append(rig, 1, 3, 1, size), 0);
        memory_fs_flip(rig->disk, "/wal/paddock/log-00000000000000000001", 200);
        assert_int_equal(rig_start(rig), 0);
        memory_fs_halt_after(rig->disk, seed % 3);
        assert_int_equal(rig_append(rig, 1, 1, 2, size), EIO);
        assert_int_equal(rig_restart(rig, MEMORY_FS_POWER_CUT), 0);
        assert_in_range(rig->range.next, 1, 2);
        rig_free(rig);
    }
}

static void a_meta_record_that_a_start_found_is_never_lost(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        struct rig *rig = rig_new(seed, KIB);
        assert_int_equal(rig_start(rig), 0);
        rig_queue_meta(rig, "first");
        assert_int_equal(rig_run(rig), 0);
        memory_fs_halt_after(rig->disk, 3); /* The second copy is written, but not synced. */
        rig_queue_meta(rig, "second");
        assert_int_equal(rig_run(rig), EIO);
        assert_int_equal(rig_restart(rig, MEMORY_FS_KILL), 0);
        assert_true(slice_is(rig->contents.meta, "second"));
        memory_fs_halt_after(rig->disk, 1);
        rig_queue_meta(rig, "third");
        assert_int_equal(rig_run(rig), EIO);
        assert_int_equal(rig_restart(rig, MEMORY_FS_POWER_CUT), 0);
        assert_true(slice_is(rig->contents.meta, "second") || slice_is(rig->contents.meta, "third"));
        rig_free(rig);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crash_at_any_operation_loses_nothing_acknowledged),
        cmocka_unit_test(nor_does_a_failure_of_any_sync),
        cmocka_unit_test(nor_does_a_lack_of_room_for_any_write),
        cmocka_unit_test(records_that_were_cut_off_never_return),
        cmocka_unit_test(a_meta_record_that_a_start_found_is_never_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
