/* ZooKeeper's rules for paths. */
#pragma once

#include "base/slice.h"

enum wire_path_fault {
    WIRE_PATH_VALID,
    WIRE_PATH_NOT_ABSOLUTE, /* null and empty too */
    WIRE_PATH_TRAILING_SLASH,
    WIRE_PATH_EMPTY_NAME,
    WIRE_PATH_RELATIVE_NAME,
    WIRE_PATH_BAD_CHARACTER,
};

/* `*at` gets the position of the fault, in bytes. */
enum wire_path_fault wire_path_check(struct slice path, size_t *at);

static inline bool wire_path_valid(struct slice path)
{
    return wire_path_check(path, &(size_t){0}) == WIRE_PATH_VALID;
}

/* Whether it is `top`, or lies below that. */
static inline bool wire_path_within(struct slice path, struct slice top)
{
    return path.data && slice_starts_with(path, top) &&
           (path.len == top.len || top.len == 1 || path.data[top.len] == '/');
}

/* All before the last slash, or "/" if that is empty; null without a slash. The root is its own parent. */
struct slice wire_path_parent(struct slice path);
/* All after the last slash. */
struct slice wire_path_name(struct slice path);
