#include "recipes/block.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

/* Everything is laid out twice: first with no memory, to measure it. */
struct block {
    char *memory;
    size_t used;
};

struct item_list {
    size_t count;
    void **items;
};

static void *reserve(struct block *block, size_t size, size_t alignment)
{
    size_t start = (block->used + alignment - 1) / alignment * alignment;
    block->used = start + size;
    return block->memory ? block->memory + start : NULL;
}

static const char *member_text(const char *item, size_t offset)
{
    const char *text;
    memcpy(&text, item + offset, sizeof text);
    return text;
}

static void place_bytes(struct block *block, char *copy, size_t offset, const char *bytes, size_t len)
{
    char *placed = bytes ? reserve(block, len + 1, 1) : NULL;
    if (placed) {
        memcpy(placed, bytes, len);
        placed[len] = '\0';
        memcpy(copy + offset, &placed, sizeof placed);
    }
}

static void *place_item(struct block *block, const struct block_shape *shape, const char *item)
{
    char *copy = reserve(block, shape->size, alignof(max_align_t));
    if (copy) {
        memcpy(copy, item, shape->size);
    }
    for (size_t i = 0; i < shape->text_count; i++) {
        const char *text = member_text(item, shape->text_offsets[i]);
        place_bytes(block, copy, shape->text_offsets[i], text, text ? strlen(text) : 0);
    }
    if (shape->data_len_offset != 0) {
        size_t len;
        memcpy(&len, item + shape->data_len_offset, sizeof len);
        place_bytes(block, copy, shape->data_offset, member_text(item, shape->data_offset), len);
    }
    return copy;
}

static void *place_list(struct block *block, const struct block_shape *shape, const void *const *items,
                        size_t count)
{
    struct item_list *list = reserve(block, sizeof *list, alignof(struct item_list));
    void **copies = reserve(block, count * sizeof *copies, alignof(void *));
    for (size_t i = 0; i < count; i++) {
        void *copy = place_item(block, shape, items[i]);
        if (copies) {
            copies[i] = copy;
        }
    }
    if (list) {
        *list = (struct item_list){count, copies};
    }
    return list;
}

static bool allocate(struct block *block)
{
    *block = (struct block){.memory = malloc(block->used)};
    return block->memory != NULL;
}

void *block_copy(const struct block_shape *shape, const void *item)
{
    struct block block = {0};
    place_item(&block, shape, item);
    return allocate(&block) ? place_item(&block, shape, item) : NULL;
}

void *block_copy_list(const struct block_shape *shape, const void *const *items, size_t count)
{
    struct block block = {0};
    place_list(&block, shape, items, count);
    return allocate(&block) ? place_list(&block, shape, items, count) : NULL;
}
