/* Pages of children by name. A narrow node's are picked in one pass, and a wide one's come from sorted.h. */
#include "state/sorted.h"
#include "state/tree.h"

#include <stdlib.h>

/* Looking at this many names costs little. */
enum { FEW_CHILDREN = 1024 };

static int compare_names(const void *left, const void *right)
{
    return slice_compare(*(const struct slice *)left, *(const struct slice *)right);
}

static int compare_names_backwards(const void *a, const void *b)
{
    return compare_names(b, a);
}

static struct state_page pick_page(const struct branch *branch, const struct state_page_request *request,
                                   struct slice *names)
{
    size_t limit = MIN(request->limit, branch->child_count);
    struct state_page page = {0};
    int (*compare)(const void *, const void *) = request->backwards ? compare_names_backwards : compare_names;
    /* Gathers up to two pages, then keeps the first, whose last name rules out most of what follows. */
    struct slice *best = must_alloc(2 * limit * sizeof *best);
    size_t count = 0, skipped = 0;
    bool trimmed = false;
    for (uint32_t i = 0; i < branch->child_count; i++) {
        struct slice name = node_name(branch->children[i]);
        if (!slice_starts_with(name, request->prefix)) {
            continue;
        }
        page.total++;
        if (request->anchor.len > 0 && compare(&name, &request->anchor) <= 0) {
            skipped++;
        } else if (!trimmed || compare(&name, &best[limit - 1]) < 0) {
            best[count++] = name;
        }
        if (count == 2 * limit) {
            qsort(best, count, sizeof *best, compare);
            count = limit;
            trimmed = true;
        }
    }
    qsort(best, count, sizeof *best, compare);
    page.count = MIN(count, limit);
    page.offset = request->backwards ? page.total - skipped - page.count : skipped;
    for (size_t i = 0; i < page.count; i++) {
        names[i] = best[request->backwards ? page.count - 1 - i : i];
    }
    free(best);
    return page;
}

static struct state_page look_up_page(const struct branch *branch, const struct state_page_request *request,
                                      struct slice *names)
{
    size_t first = sorted_rank(branch, SORTED_BEFORE, request->prefix);
    size_t end = sorted_rank(branch, SORTED_THROUGH_PREFIX, request->prefix);
    size_t anchor = request->backwards ? end : first;
    if (request->anchor.len > 0) {
        anchor = sorted_rank(branch, request->backwards ? SORTED_BEFORE : SORTED_THROUGH, request->anchor);
        anchor = MAX(first, MIN(anchor, end));
    }
    size_t count = MIN(request->limit, request->backwards ? anchor - first : end - anchor);
    size_t start = request->backwards ? anchor - count : anchor;
    sorted_copy_names(branch, start, count, names);
    return (struct state_page){count, start - first, end - first};
}

bool state_sort_children(const struct state *state, unsigned rules, struct slice identities,
                         struct slice path, size_t *budget)
{
    const struct node *node = tree_find(state, path);
    if (node == NULL || node_child_count(node) <= FEW_CHILDREN ||
        !acl_allows(node->acl, rules, identities, WIRE_PERM_READ)) {
        return true;
    }
    *budget -= sorted_extend(node->branch, *budget);
    return sorted_backlog(node->branch) == 0;
}

struct state_page state_children_page(const struct state *state, struct slice path,
                                      const struct state_page_request *request, struct slice *names)
{
    const struct node *node = tree_find(state, path);
    if (node == NULL || node_child_count(node) == 0 || request->limit == 0) {
        return (struct state_page){0};
    }
    struct branch *branch = node->branch;
    if (branch->sorted == NULL || sorted_backlog(branch) > FEW_CHILDREN) {
        return pick_page(branch, request, names);
    }
    (void)sorted_extend(branch, FEW_CHILDREN);
    return look_up_page(branch, request, names);
}
