/* A sorted array, cut into blocks so that an insert moves little. Only a lone block may be empty. */
#include "state/sorted.h"

#include <stdlib.h>

/* It is dropped once its blocks have room for more than SPARSEST times its nodes. */
enum { BLOCK_NODES = 256, SPARSEST = 8 };

struct block {
    struct node **nodes;
    size_t count;
};

struct sorted {
    struct block *blocks;
    size_t block_count;
    size_t count;  /* it holds the children at the positions below this */
    size_t upkeep; /* searches for writes, since a page was last asked for */
};

/* Between two nodes. It is at the start of a block only if that is the first. */
struct place {
    struct block *block;
    size_t at;
};

static bool is_within(const struct node *node, enum sorted_bound bound, struct slice key)
{
    struct slice name = node_name(node);
    name.len = bound == SORTED_THROUGH_PREFIX ? MIN(name.len, key.len) : name.len;
    return slice_compare(name, key) < (bound != SORTED_BEFORE);
}

/* Just after the last node that is within the bound. */
static struct place find(const struct sorted *sorted, enum sorted_bound bound, struct slice key)
{
    size_t low = 1, high = sorted->block_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (is_within(sorted->blocks[middle].nodes[0], bound, key)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    struct block *block = &sorted->blocks[low - 1];
    for (low = 0, high = block->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (is_within(block->nodes[middle], bound, key)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return (struct place){block, low};
}

static struct block *add_block(struct sorted *sorted, size_t index)
{
    sorted->blocks = must_realloc(sorted->blocks, (sorted->block_count + 1) * sizeof(struct block));
    struct block *block = &sorted->blocks[index];
    memmove(block + 1, block, (sorted->block_count++ - index) * sizeof *block);
    *block = (struct block){.nodes = must_alloc(BLOCK_NODES * sizeof(struct node *))};
    return block;
}

static void put_in(struct sorted *sorted, struct node *node)
{
    struct place place = find(sorted, SORTED_THROUGH, node_name(node));
    struct node **nodes = place.block->nodes;
    memmove(nodes + place.at + 1, nodes + place.at, (place.block->count - place.at) * sizeof(struct node *));
    nodes[place.at] = node;
    sorted->count++;
    if (++place.block->count == BLOCK_NODES) {
        place.block->count = BLOCK_NODES / 2;
        struct block *upper = add_block(sorted, (size_t)(place.block - sorted->blocks) + 1);
        upper->count = BLOCK_NODES / 2;
        memcpy(upper->nodes, nodes + BLOCK_NODES / 2, upper->count * sizeof(struct node *));
    }
}

static void take_out(struct sorted *sorted, const struct node *node)
{
    struct place place = find(sorted, SORTED_THROUGH, node_name(node));
    struct block *block = place.block;
    ASSERT(place.at > 0 && block->nodes[place.at - 1] == node);
    memmove(block->nodes + place.at - 1, block->nodes + place.at,
            (block->count - place.at) * sizeof(struct node *));
    sorted->count--;
    if (--block->count == 0 && sorted->block_count > 1) {
        free(block->nodes);
        sorted->block_count--;
        memmove(block, block + 1, (sorted->block_count - (size_t)(block - sorted->blocks)) * sizeof *block);
    }
}

size_t sorted_backlog(const struct branch *branch)
{
    return branch->child_count - (branch->sorted ? branch->sorted->count : 0);
}

size_t sorted_extend(struct branch *branch, size_t budget)
{
    if (branch->sorted == NULL) {
        branch->sorted = must_zalloc(sizeof(struct sorted));
        (void)add_block(branch->sorted, 0);
    }
    size_t count = MIN(budget, sorted_backlog(branch));
    for (size_t i = 0; i < count; i++) {
        put_in(branch->sorted, branch->children[branch->sorted->count]);
    }
    branch->sorted->upkeep = 0;
    return count;
}

void sorted_free(struct branch *branch)
{
    if (branch->sorted) {
        for (size_t i = 0; i < branch->sorted->block_count; i++) {
            free(branch->sorted->blocks[i].nodes);
        }
        free(branch->sorted->blocks);
        free(branch->sorted);
        branch->sorted = NULL;
    }
}

static void count_upkeep(struct branch *branch)
{
    struct sorted *sorted = branch->sorted;
    if (++sorted->upkeep > branch->child_count ||
        sorted->block_count * BLOCK_NODES > SPARSEST * sorted->count) {
        sorted_free(branch);
    }
}

void sorted_remove(struct branch *above, const struct node *node)
{
    struct sorted *sorted = above->sorted;
    if (node->position < sorted->count) {
        if (sorted_backlog(above) > 0) { /* The last child is about to take its position. */
            put_in(sorted, above->children[above->child_count - 1]);
        }
        take_out(sorted, node);
        count_upkeep(above);
    }
}

void sorted_swap(struct branch *above, const struct node *node, struct node *next)
{
    if (node->position < above->sorted->count) {
        struct place place = find(above->sorted, SORTED_THROUGH, node_name(node));
        place.block->nodes[place.at - 1] = next;
        count_upkeep(above);
    }
}

size_t sorted_rank(const struct branch *branch, enum sorted_bound bound, struct slice key)
{
    struct place place = find(branch->sorted, bound, key);
    for (const struct block *block = branch->sorted->blocks; block < place.block; block++) {
        place.at += block->count;
    }
    return place.at;
}

void sorted_copy_names(const struct branch *branch, size_t rank, size_t count, struct slice *names)
{
    const struct block *block = branch->sorted->blocks;
    for (size_t i = 0; i < count; i++, rank++) {
        for (; rank >= block->count; block++) {
            rank -= block->count;
        }
        names[i] = node_name(block->nodes[rank]);
    }
}

bool sorted_is_sound(const struct branch *branch)
{
    const struct sorted *sorted = branch->sorted;
    const struct node *previous = NULL;
    size_t count = 0;
    for (size_t i = 0; sorted && i < sorted->block_count; i++) {
        for (size_t at = 0; at < sorted->blocks[i].count; at++, count++) {
            const struct node *node = sorted->blocks[i].nodes[at];
            if (node->position >= sorted->count || branch->children[node->position] != node ||
                (previous && !is_within(previous, SORTED_BEFORE, node_name(node)))) {
                return false;
            }
            previous = node;
        }
    }
    return count + sorted_backlog(branch) == branch->child_count;
}
