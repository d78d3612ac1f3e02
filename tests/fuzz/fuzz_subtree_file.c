/* Any bytes as a subtree's file. What is taken must come back the same from its own text, as must those bytes
 * as a node's data. */
#include "subtree/plan.h"
#include "subtree/print.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_round_trip(const struct subtree *tree)
{
    struct buf text = {0};
    struct subtree again;
    struct error err;
    subtree_write(tree, &text);
    ASSERT(subtree_read(buf_slice(&text), &again, &err) == 0);
    struct subtree_changes changes =
        subtree_compare(tree, &again, (struct subtree_scope){.updates = true, .deletes = true});
    ASSERT(changes.counts[SUBTREE_LEAVE] == tree->count && again.count == tree->count);
    subtree_changes_free(&changes);
    subtree_free(&again);
    buf_free(&text);
}

static void print_and_plan(const struct subtree *before, const struct subtree *after)
{
    struct subtree_changes changes =
        subtree_compare(before, after, (struct subtree_scope){.updates = true, .deletes = true});
    struct buf text = {0};
    for (size_t i = 0; i < changes.count; i++) {
        subtree_print(before->top, &changes.pairs[i], &text);
    }
    struct subtree_plan plan;
    struct error err;
    (void)subtree_plan(
        before->top, &changes,
        (struct subtree_writer){"10.0.0.7", .has_version_2 = changes.count % 2, .raises_first = true}, &plan,
        &err);
    subtree_plan_free(&plan);
    subtree_changes_free(&changes);
    buf_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct subtree lone = subtree_new("/a"), tree;
    subtree_set(&subtree_add(&lone, must_strdup(""))->data, slice_of(data, size));
    check_round_trip(&lone);
    struct error err;
    if (subtree_read(slice_of(data, size), &tree, &err) == 0) {
        check_round_trip(&tree);
        print_and_plan(&lone, &tree);
        print_and_plan(&tree, &lone);
    }
    subtree_free(&tree);
    subtree_free(&lone);
    return 0;
}
