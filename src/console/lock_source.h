/* How a lock search reads the tree: as the viewer may, and only so much of it. */
#pragma once

#include "monitor/viewer.h"
#include "wire/lock_search.h"

struct lock_source {
    const struct viewer *viewer;
    size_t listed;
    bool passed_over; /* some lock was left out, such as one whose folder is too wide */
};

/* The search's callbacks get `source` as their `arg`. */
struct node_source lock_source_open(struct lock_source *source);
