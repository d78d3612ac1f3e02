#include "recipes/block.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

struct item_list {
    size_t count;
    void **items;
};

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

/* Puts the bytes and a NUL `used` bytes into the copy, and points its member at them. Gives the room taken.
 */
static size_t place_bytes(char *copy, size_t used, size_t offset, const char *bytes, size_t len)
{
    if (copy && bytes) {
        char *placed = copy + used;
        *(char *)mempcpy(placed, bytes, len) = '\0';
        memcpy(copy + offset, &placed, sizeof placed);
    }
    return bytes ? len + 1 : 0;
}

/* Lays the item out at `copy`, and gives the room taken. With a NULL `copy` it only measures. */
static size_t place_item(char *copy, const struct block_shape *shape, const char *item)
{
    size_t used = shape->size;
    if (copy) {
        memcpy(copy, item, shape->size);
    }
    for (size_t i = 0; i < shape->text_count; i++) {
        const char *text = member_text(item, shape->text_offsets[i]);
        used += place_bytes(copy, used, shape->text_offsets[i], text, text ? strlen(text) : 0);
    }
    if (shape->data_len_offset != 0) {
        size_t len;
        memcpy(&len, item + shape->data_len_offset, sizeof len);
        used += place_bytes(copy, used, shape->data_offset, member_text(item, shape->data_offset), len);
    }
    return used;
}

void *block_copy(const struct block_shape *shape, const void *item)
{
    char *copy = malloc(place_item(NULL, shape, item));
    (void)place_item(copy, shape, item);
    return copy;
}

void *block_copy_list(const struct block_shape *shape, const void *const *items, size_t count)
{
    size_t used = aligned(sizeof(struct item_list) + count * sizeof(void *));
    size_t bytes = used;
    for (size_t i = 0; i < count; i++) {
        bytes += aligned(place_item(NULL, shape, items[i]));
    }
    struct item_list *list = malloc(bytes);
    if (list == NULL) {
        return NULL;
    }
    *list = (struct item_list){count, (void **)(list + 1)};
    for (size_t i = 0; i < count; i++) {
        list->items[i] = (char *)list + used;
        used += aligned(place_item(list->items[i], shape, items[i]));
    }
    return list;
}
