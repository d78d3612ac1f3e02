/* Deep copies in one allocation, which the user releases with free(). */
#pragma once

#include "base/base.h"

/* A struct, and where in it the pointers to its bytes are. */
struct block_shape {
    size_t size;
    size_t text_offsets[2]; /* of members that point to text or are NULL */
    size_t text_count;
    /* If `data_len_offset` is not 0: of a member that points to counted bytes, and of their count. */
    size_t data_offset, data_len_offset;
};

/* Laid out like pdk_nodes. The items also form an array, which starts at `items[0]`. */
struct block_list {
    size_t count;
    void **items;
};

/* These give NULL if memory ran out. The last two give a block_list. */
void *block_copy(const struct block_shape *shape, const void *item);
void *block_copy_list(const struct block_shape *shape, const void *const *items, size_t count);
void *block_copy_array(const struct block_shape *shape, const void *array, size_t count);
