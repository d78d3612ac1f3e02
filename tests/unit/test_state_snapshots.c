#include "base/random.h"
#include "state/format.h"
#include "state/tree.h"
#include "support/expect.h"
#include "support/state_rig.h"
#include "support/whole_file.h"

#include <stdlib.h>

static void expect_described(const struct state *state, const char *description)
{
    struct error err = {0};
    char *found = describe_state(state, true);
    assert_string_equal(found, description);
    state_check(state, &err);
    assert_string_equal(err.text, "");
    free(found);
}

static struct state *finish(struct state_loader *loader)
{
    struct error err = {0};
    struct state *state = state_loader_finish(loader, &err);
    assert_string_equal(err.text, "");
    return state;
}

/* Whole records, of which only the last may pass the budget. */
static void expect_within(struct slice chunk, size_t budget_bytes)
{
    struct reader records = reader_of(chunk);
    do {
        assert_true(chunk.len - records.left < budget_bytes);
        reader_sized(&records);
    } while (records.left > 0);
    assert_false(records.failed);
}

/* Takes a snapshot in small slices with random writes between, whose seeds it appends to `steps`. */
static struct state *snapshot_under_load(struct state_rig *rig, uint64_t *seed, struct buf *steps)
{
    struct state_loader *loader = state_loader_new();
    struct buf chunk = {0};
    uint64_t writes_max = 1 + random_below(seed, 12);
    state_snapshot_begin(rig->state);
    for (bool more = true; more; chunk.len = 0) {
        for (uint64_t writes = random_below(seed, writes_max); writes > 0; writes--) {
            uint64_t step = random_next(seed);
            buf_put_u64(steps, step);
            state_rig_random_step(rig, step);
        }
        size_t budget_bytes = 1 + random_below(seed, 250);
        more = state_snapshot_next(rig->state, budget_bytes, &chunk);
        expect_within(buf_slice(&chunk), budget_bytes);
        struct error err = {0};
        state_loader_feed(loader, buf_slice(&chunk), &err);
        assert_string_equal(err.text, "");
    }
    buf_free(&chunk);
    return finish(loader);
}

static void run_steps(struct state_rig *rig, uint64_t *seed, uint64_t count)
{
    for (; count > 0; count--) {
        state_rig_random_step(rig, random_next(seed));
    }
}

static void check_one_snapshot(struct state_rig *rig, uint64_t *seed)
{
    struct state_rig *replica = state_rig_new();
    replica->caller = rig->caller;
    replica->context.time_ms = rig->context.time_ms;
    char *at_begin = describe_state(rig->state, true);
    struct buf steps = {0};
    state_free(replica->state);
    replica->state = snapshot_under_load(rig, seed, &steps);
    expect_described(replica->state, at_begin);

    for (struct reader in = reader_of(buf_slice(&steps)); in.left > 0;) {
        state_rig_random_step(replica, reader_u64(&in));
    }
    char *at_end = describe_state(rig->state, true);
    expect_described(replica->state, at_end);
    assert_int_equal(state_digest(replica->state), state_digest(rig->state));
    free(at_begin);
    free(at_end);
    buf_free(&steps);
    state_rig_free(replica);
}

static void a_snapshot_is_exact_and_a_replica_goes_on_alike_from_it(void **unused)
{
    (void)unused;
    for (uint64_t run = 1; run <= 100; run++) {
        uint64_t seed = run;
        struct state_rig *rig = state_rig_new();
        for (int round = 0; round < 4; round++) {
            run_steps(rig, &seed, random_below(&seed, 100));
            if (random_below(&seed, 3) == 0) {
                state_snapshot_begin(rig->state);
                run_steps(rig, &seed, 10);
                state_snapshot_abandon(rig->state);
            }
            check_one_snapshot(rig, &seed);
        }
        state_rig_free(rig);
    }
}

static void the_walk_goes_on_when_the_node_that_it_is_under_is_deleted(void **unused)
{
    (void)unused;
    static const char *const paths[] = {"/a", "/a/a", "/a/b", "/b", "/b/a", "/b/b", "/c", "/c/a"};
    enum { DELETED = 6 };
    for (int slices = 0, more = true; more; slices++) {
        struct state_rig *rig = state_rig_new();
        for (size_t i = 0; i < ARRAY_COUNT(paths); i++) {
            state_rig_create(rig, paths[i], "", WIRE_PERSISTENT);
        }
        uint64_t digest = state_digest(rig->state);
        struct buf snapshot = {0};
        state_snapshot_begin(rig->state);
        for (int i = 0; i < slices && more; i++) {
            more = state_snapshot_next(rig->state, 1, &snapshot);
        }
        for (size_t i = DELETED; i > 0; i--) {
            struct wire_request request = {.opcode = WIRE_DELETE, .path = TEXT(paths[i - 1])};
            assert_int_equal(state_rig_call(rig, request), WIRE_OK);
        }
        while (more && state_snapshot_next(rig->state, 1, &snapshot)) {
        }
        struct state *state = state_load(buf_slice(&snapshot), &(struct error){0});
        assert_true(state && state_digest(state) == digest);
        state_free(state);
        buf_free(&snapshot);
        state_rig_free(rig);
    }
}

static struct buf small_snapshot(void)
{
    uint64_t seed = 3;
    struct state_rig *rig = state_rig_new();
    run_steps(rig, &seed, 100);
    struct buf snapshot = state_save(rig->state);
    state_rig_free(rig);
    return snapshot;
}

static void no_cut_or_changed_byte_gives_another_state(void **unused)
{
    (void)unused;
    struct error err;
    struct buf snapshot = small_snapshot();
    struct state *original = state_load(buf_slice(&snapshot), &err);
    char *description = describe_state(original, true);
    for (size_t at = 0; at < snapshot.len; at++) {
        assert_null(state_load(slice_of(snapshot.data, at), &err));
        snapshot.data[at] ^= (uint8_t)(1 << at % 8);
        struct state *state = state_load(buf_slice(&snapshot), &err);
        if (state) { /* The root's parent number, say, means nothing. */
            expect_described(state, description);
        }
        state_free(state);
        snapshot.data[at] ^= (uint8_t)(1 << at % 8);
    }
    snapshot.data[WIRE_LENGTH_BYTES + sizeof(uint32_t)] = SNAPSHOT_VERSION + 1;
    assert_null(state_load(buf_slice(&snapshot), &err));
    expect_words(err.text, "the format has version 2");
    free(description);
    state_free(original);
    buf_free(&snapshot);
}

static void the_sample_of_version_1_loads(void **unused)
{
    (void)unused;
    struct buf sample = whole_file_read(SOURCE_DIR "/tests/samples/state-1/snapshot");
    struct buf description = whole_file_read(SOURCE_DIR "/tests/samples/state-1/contents.txt");
    struct state_loader *loader = state_loader_new();
    assert_int_equal(state_loader_feed(loader, buf_slice(&sample), &(struct error){0}), 0);
    struct state *state = finish(loader);
    expect_described(state, (char *)description.data);
    state_free(state);
    buf_free(&sample);
    buf_free(&description);
}

static bool measure_path(void *arg, const struct state_node *node)
{
    *(size_t *)arg = MAX(*(size_t *)arg, node->path.len);
    return true;
}

/* The chain is built from inside, since creates would send 250 GB of paths. */
static void nothing_recurses_on_depth(void **unused)
{
    (void)unused;
    enum { DEPTH = 500000 };
    struct state_rig *rig = state_rig_new();
    struct node_content content = node_content(rig->state->root->node);
    struct node *deepest = rig->state->root->node;
    for (int i = 0; i < DEPTH; i++) {
        struct node *node = node_new(TEXT("d"), &content);
        tree_attach_unsummed(rig->state, tree_branch(rig->state, deepest), node);
        deepest = node;
    }
    struct buf snapshot = {0}, path = {0};
    state_snapshot_begin(rig->state);
    struct wire_request request = {.opcode = WIRE_DELETE, .path = node_path(deepest, &path)};
    assert_int_equal(state_rig_call(rig, request), WIRE_OK);
    while (state_snapshot_next(rig->state, MIB, &snapshot)) {
    }
    state_free(rig->state);
    rig->state = state_load(buf_slice(&snapshot), &(struct error){0});
    assert_non_null(rig->state);

    size_t longest = 0;
    state_each_node(rig->state, TEXT("/"), measure_path, &longest);
    assert_int_equal(longest, 2 * DEPTH);
    assert_int_equal(state_rig_call(rig, request), WIRE_OK);
    assert_int_equal(state_rig_node(rig, "/d").descendants, DEPTH - 2);
    buf_free(&snapshot);
    buf_free(&path);
    state_rig_free(rig);
}

static void the_checker_notices_a_change_behind_the_states_back(void **unused)
{
    (void)unused;
    struct error err;
    struct state_rig *rig = state_rig_new();
    rig->state->config->ctime_ms++;
    assert_int_not_equal(state_check(rig->state, &err), 0);
    expect_words(err.text, "digest_sum");
    rig->state->config->ctime_ms--;
    state_rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_snapshot_is_exact_and_a_replica_goes_on_alike_from_it),
        cmocka_unit_test(the_walk_goes_on_when_the_node_that_it_is_under_is_deleted),
        cmocka_unit_test(no_cut_or_changed_byte_gives_another_state),
        cmocka_unit_test(the_sample_of_version_1_loads),
        cmocka_unit_test(nothing_recurses_on_depth),
        cmocka_unit_test(the_checker_notices_a_change_behind_the_states_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
