#include "subtree/subtree.h"

#include "wire/lock_name.h"

#include <stdlib.h>

const char *subtree_kind_name(enum subtree_kind kind)
{
    static const char *const names[] = {[SUBTREE_PERSISTENT] = "persistent",
                                        [SUBTREE_EPHEMERAL] = "ephemeral",
                                        [SUBTREE_CONTAINER] = "container",
                                        [SUBTREE_TTL] = "ttl"};
    return names[kind];
}

struct subtree subtree_new(const char *top)
{
    return (struct subtree){.top = must_strdup(top)};
}

static void free_node(struct subtree_node *node)
{
    free(node->path);
    subtree_set(&node->data, SLICE_NULL);
    subtree_set(&node->acl, SLICE_NULL);
}

void subtree_free(struct subtree *tree)
{
    for (size_t i = 0; i < tree->count; i++) {
        free_node(&tree->nodes[i]);
    }
    free(tree->nodes);
    free(tree->top);
    *tree = (struct subtree){0};
}

struct subtree_node *subtree_add(struct subtree *tree, char *path)
{
    if (tree->count == tree->capacity) {
        tree->capacity = 2 * tree->capacity + 1;
        tree->nodes = must_realloc(tree->nodes, tree->capacity * sizeof *tree->nodes);
    }
    tree->nodes[tree->count] = (struct subtree_node){.path = path};
    return &tree->nodes[tree->count++];
}

void subtree_set(struct slice *field, struct slice bytes)
{
    void *copy = bytes.data ? memcpy(must_zalloc(bytes.len + 1), bytes.data, bytes.len) : NULL;
    free((void *)field->data);
    *field = slice_of(copy, bytes.len);
}

/* A slash comes before every other byte, so that nothing lies between a node and what is below it. */
static int order_of(struct slice a, const char *b)
{
    size_t at = 0;
    while (at < a.len && a.data[at] == (uint8_t)b[at]) {
        at++;
    }
    int left = at == a.len ? 0 : a.data[at] == '/' ? 1 : a.data[at] + 1;
    int right = b[at] == '\0' ? 0 : b[at] == '/' ? 1 : (uint8_t)b[at] + 1;
    return left - right;
}

int subtree_order(const char *a, const char *b)
{
    return order_of(slice_of_text(a), b);
}

static int compare_nodes(const void *a, const void *b)
{
    return subtree_order(((const struct subtree_node *)a)->path, ((const struct subtree_node *)b)->path);
}

void subtree_sort(struct subtree *tree)
{
    if (tree->count > 0) {
        qsort(tree->nodes, tree->count, sizeof *tree->nodes, compare_nodes);
    }
}

static int compare_with_node(const void *path, const void *node)
{
    return order_of(*(const struct slice *)path, ((const struct subtree_node *)node)->path);
}

const struct subtree_node *subtree_find(const struct subtree *tree, struct slice path)
{
    return tree->count ? bsearch(&path, tree->nodes, tree->count, sizeof *tree->nodes, compare_with_node)
                       : NULL;
}

bool subtree_is_below(const char *path, const char *above)
{
    size_t length = strlen(above);
    return strncmp(path, above, length) == 0 && path[length] == '/';
}

size_t subtree_drop(struct subtree *tree, bool (*goes)(const struct subtree_node *node))
{
    size_t kept = 0, dropped = 0;
    for (size_t i = 0; i < tree->count;) {
        struct subtree_node *node = &tree->nodes[i++];
        if (!goes(node)) {
            tree->nodes[kept++] = *node;
            continue;
        }
        while (i < tree->count && subtree_is_below(tree->nodes[i].path, node->path)) {
            free_node(&tree->nodes[i++]);
        }
        free_node(node);
        dropped++;
    }
    tree->count = kept;
    return dropped;
}

void subtree_trim_counters(struct subtree *tree)
{
    int32_t *needed = must_zalloc((tree->count + 1) * sizeof *needed);
    for (size_t i = 1; i < tree->count; i++) {
        const char *path = tree->nodes[i].path, *slash = strrchr(path, '/');
        int64_t number = lock_name_number(slice_of_text(slash + 1));
        const struct subtree_node *parent =
            number >= 0 ? subtree_find(tree, slice_of(path, (size_t)(slash - path))) : NULL;
        if (parent &&
            number < parent->next_sequence) { /* Or the digits are something else, such as a time. */
            needed[parent - tree->nodes] = MAX(needed[parent - tree->nodes], (int32_t)number + 1);
        }
    }
    for (size_t i = 0; i < tree->count; i++) {
        tree->nodes[i].next_sequence = needed[i];
    }
    free(needed);
}

char *subtree_path(const char *top, const struct subtree_node *node)
{
    return must_format("%s%s", node->path[0] && strcmp(top, "/") == 0 ? "" : top, node->path);
}
