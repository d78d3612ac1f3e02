#include "subtree/undo.h"

#include "wire/path.h"

#include <xxhash.h>

bool subtree_add_row(struct subtree *tree, struct slice top, const struct past_row *row)
{
    static const enum subtree_kind kinds[WIRE_TTL + 1] = {[WIRE_PERSISTENT] = SUBTREE_PERSISTENT,
                                                          [WIRE_EPHEMERAL] = SUBTREE_EPHEMERAL,
                                                          [WIRE_CONTAINER] = SUBTREE_CONTAINER,
                                                          [WIRE_TTL] = SUBTREE_TTL};
    if (!wire_path_within(row->path, top)) {
        return false;
    }
    struct slice rest = slice_from(row->path, top.len > 1 || row->path.len == 1 ? top.len : 0);
    struct subtree_node *node = subtree_add(tree, must_format("%.*s", SLICE_ARGS(rest)));
    node->is_unreadable = !row->is_readable;
    node->kind = row->is_readable ? kinds[row->mode] : SUBTREE_KIND_UNKNOWN;
    node->ttl_ms = row->ttl_ms;
    node->next_sequence = row->next_sequence;
    node->stat = row->stat;
    subtree_set(&node->data, row->data);
    subtree_set(&node->acl, row->acl);
    return true;
}

static bool is_ephemeral(const struct subtree_node *node)
{
    return node->kind == SUBTREE_EPHEMERAL;
}

size_t subtree_keep_lasting(struct subtree *tree)
{
    return subtree_drop(tree, is_ephemeral);
}

static void put_identity(struct buf *out, const struct subtree_node *node)
{
    buf_put_u8(out, node != NULL);
    if (node) {
        buf_put_i64(out, node->stat.czxid);
        buf_put_i32(out, node->stat.version);
        buf_put_i32(out, node->stat.aversion);
    }
}

uint32_t subtree_fingerprint(const struct subtree_changes *changes)
{
    uint64_t hash = 0;
    struct buf change = {0};
    for (const struct subtree_pair *pair = changes->pairs; pair < changes->pairs + changes->count; pair++) {
        if (subtree_is_change(pair) && pair->aspects != SUBTREE_SEQUENCE) {
            change.len = 0;
            put_identity(&change, pair->before);
            put_identity(&change, pair->after);
            buf_put_slice(&change, slice_of_text(subtree_either(pair)->path));
            hash = XXH3_64bits_withSeed(change.data, change.len, hash);
        }
    }
    buf_free(&change);
    return (uint32_t)hash;
}
