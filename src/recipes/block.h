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

/* These give NULL if memory ran out. A list is a count and a pointer to pointers, like pdk_nodes. */
void *block_copy(const struct block_shape *shape, const void *item);
void *block_copy_list(const struct block_shape *shape, const void *const *items, size_t count);
