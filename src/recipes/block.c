#include "recipes/block.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

static size_t aligned(size_t bytes)
{
    return (bytes + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
}

static const char *member_text(const char *item, size_t offset)
{
    const char *text;
    memcpy(&text, item + offset, sizeof text);
    return text;
}

/* Puts the bytes and a NUL `used` bytes into the block, and points the member at `member_at` to them. Gives
 * the room taken. */
static size_t place_bytes(char *block, size_t used, size_t member_at, const char *bytes, size_t len)
{
    if (block && bytes) {
        char *placed = block + used;
        *(char *)mempcpy(placed, bytes, len) = '\0';
        memcpy(block + member_at, &placed, sizeof placed);
    }
    return bytes ? len + 1 : 0;
}

/* Puts the item `at` bytes into the block, and what it points to from `used` on. Gives the new `used`. With a
 * NULL `block` it only measures. */
static size_t place_item(char *block, size_t at, size_t used, const struct block_shape *shape,
                         const char *item)
{
    if (block) {
        memcpy(block + at, item, shape->size);
    }
    for (size_t i = 0; i < shape->text_count; i++) {
        const char *text = member_text(item, shape->text_offsets[i]);
        used += place_bytes(block, used, at + shape->text_offsets[i], text, text ? strlen(text) : 0);
    }
    if (shape->data_len_offset != 0) {
        size_t len;
        memcpy(&len, item + shape->data_len_offset, sizeof len);
        used += place_bytes(block, used, at + shape->data_offset, member_text(item, shape->data_offset), len);
    }
    return used;
}

void *block_copy(const struct block_shape *shape, const void *item)
{
    char *copy = malloc(place_item(NULL, 0, shape->size, shape, item));
    (void)place_item(copy, 0, shape->size, shape, item);
    return copy;
}

/* As place_item. */
static size_t place_list(struct block_list *list, const struct block_shape *shape, const void *items,
                         bool are_pointers, size_t count)
{
    size_t at = aligned(sizeof *list + count * sizeof(void *));
    size_t used = at + count * shape->size;
    if (list) {
        *list = (struct block_list){count, (void **)(list + 1)};
    }
    for (size_t i = 0; i < count; i++, at += shape->size) {
        const char *item =
            are_pointers ? ((const void *const *)items)[i] : (const char *)items + i * shape->size;
        used = place_item((char *)list, at, used, shape, item);
        if (list) {
            list->items[i] = (char *)list + at;
        }
    }
    return used;
}

void *block_copy_list(const struct block_shape *shape, const void *const *items, size_t count)
{
    struct block_list *list = malloc(place_list(NULL, shape, items, true, count));
    (void)place_list(list, shape, items, true, count);
    return list;
}

void *block_copy_array(const struct block_shape *shape, const void *array, size_t count)
{
    struct block_list *list = malloc(place_list(NULL, shape, array, false, count));
    (void)place_list(list, shape, array, false, count);
    return list;
}
