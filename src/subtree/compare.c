#include "subtree/compare.h"

#include "subtree/acl.h"

#include <stdlib.h>

static unsigned differences(const struct subtree_node *before, const struct subtree_node *after)
{
    bool kinds_are_known = before->kind != SUBTREE_KIND_UNKNOWN && after->kind != SUBTREE_KIND_UNKNOWN;
    bool of_kind = before->kind == SUBTREE_EPHEMERAL ||
                   (kinds_are_known && (before->kind != after->kind || before->ttl_ms != after->ttl_ms));
    bool of_acl = before->acl.data && after->acl.data && !subtree_acls_agree(before->acl, after->acl);
    bool of_data = !before->data.data != !after->data.data || !slice_equal(before->data, after->data);
    return (of_kind ? SUBTREE_KIND : 0U) | (of_acl ? SUBTREE_ACL : 0U) | (of_data ? SUBTREE_DATA : 0U);
}

static void judge(struct subtree_changes *changes, struct subtree_pair *pair, struct subtree_scope scope)
{
    const struct subtree_node *before = pair->before, *after = pair->after;
    ASSERT(before || after);
    if (after == NULL && !scope.deletes) {
        pair->action = SUBTREE_LEAVE;
        changes->extra_count += before->kind != SUBTREE_EPHEMERAL;
    } else if ((before && before->is_unreadable) || (after && after->is_unreadable)) {
        pair->action = SUBTREE_UNREADABLE;
    } else if (after == NULL) {
        pair->action = before->kind == SUBTREE_EPHEMERAL ? SUBTREE_SPARE : SUBTREE_DELETE;
    } else if (before == NULL) {
        pair->action = SUBTREE_CREATE;
        pair->skips = after->next_sequence;
    } else {
        pair->aspects = scope.updates ? differences(before, after) : 0;
        if (pair->aspects && scope.spares_remade && before->stat.czxid != after->stat.czxid) {
            pair->aspects = 0;
            changes->remade_count++;
        }
        pair->skips = MAX(after->next_sequence, before->next_sequence) -
                      (subtree_makes_anew(pair) ? 0 : before->next_sequence);
    }
}

/* Children come before their parent here. */
static void settle(struct subtree_pair *pair)
{
    if (pair->action == SUBTREE_LEAVE) {
        pair->aspects |= pair->skips > 0 ? SUBTREE_SEQUENCE : 0;
        pair->action = pair->aspects ? SUBTREE_UPDATE : SUBTREE_LEAVE;
    }
    struct subtree_pair *parent = pair->parent;
    if (parent && subtree_makes_anew(pair) && parent->skips > 0) {
        parent->skips--;
    }
    if (parent && pair->action == SUBTREE_SPARE && parent->action == SUBTREE_DELETE) {
        parent->action = SUBTREE_SPARE;
    }
}

struct subtree_changes subtree_compare(const struct subtree *before, const struct subtree *after,
                                       struct subtree_scope scope)
{
    struct subtree_changes changes = {
        .pairs = must_alloc((before->count + after->count + 1) * sizeof *changes.pairs)};
    struct subtree_pair *above = NULL;
    for (size_t b = 0, a = 0; b < before->count || a < after->count;) {
        int order = b == before->count  ? 1
                    : a == after->count ? -1
                                        : subtree_order(before->nodes[b].path, after->nodes[a].path);
        struct subtree_pair pair = {.before = order <= 0 ? &before->nodes[b++] : NULL,
                                    .after = order >= 0 ? &after->nodes[a++] : NULL};
        while (above && !subtree_is_below(subtree_either(&pair)->path, subtree_either(above)->path)) {
            above = above->parent;
        }
        if (above == NULL || above->action != SUBTREE_UNREADABLE) {
            pair.parent = above;
            judge(&changes, &pair, scope);
            above = &changes.pairs[changes.count++];
            *above = pair;
        }
    }
    for (size_t i = changes.count; i-- > 0;) {
        settle(&changes.pairs[i]);
        changes.counts[changes.pairs[i].action]++;
    }
    return changes;
}

void subtree_changes_free(struct subtree_changes *changes)
{
    free(changes->pairs);
}
