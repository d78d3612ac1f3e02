/* An intrusive hash table that grows one bucket at a time (linear hashing), so no insert ever pauses
 * to rehash the whole. It owns its buckets and none of its elements. A zeroed table is empty and ready.
 *
 * The caller compares keys:
 *
 *     for (struct table_link *link = table_first(table, hash); link; link = table_next(link)) ...
 *
 * An insert cannot fail: if a new bucket cannot be had, chains just grow longer. */
#pragma once

#include "base/slice.h"

struct table_link {
    struct table_link *next;
    uint64_t hash;
};

enum { TABLE_LEVELS = 40 };

struct table {
    /* Bucket 0 is `zero`; level n holds the buckets from 2^n up to 2^(n+1). */
    struct table_link *zero;
    struct table_link **levels[TABLE_LEVELS];
    size_t last_bucket;
    size_t count;
};

/* In no set order. The body may remove and free `link`, but must not insert or remove any other. */
#define TABLE_EACH(link, table)                                                                              \
    for (struct table_link *link = table_walk(table, NULL),                                                  \
                           *link##_next = link ? table_walk(table, link) : NULL;                             \
         link; link = link##_next, link##_next = link ? table_walk(table, link) : NULL)

uint64_t table_hash_bytes(struct slice bytes);
uint64_t table_hash_number(uint64_t number);

void table_free(struct table *table);
/* Adds buckets for `count` elements now, which costs less than later, when there are elements to move. */
void table_reserve(struct table *table, size_t count);
void table_insert(struct table *table, struct table_link *link, uint64_t hash);
void table_remove(struct table *table, struct table_link *link);
/* For removing many in a known order: starts fetching what the removals of the next two will touch. */
void table_prefetch(const struct table *table, const struct table_link *next,
                    const struct table_link *after_next);
/* Gives back a few buckets if most are empty. Not while the table is being walked. */
void table_shrink(struct table *table);
/* The first element with this hash, and the one after `link` with the same; NULL at the end. */
struct table_link *table_first(const struct table *table, uint64_t hash);
struct table_link *table_next(const struct table_link *link);
struct table_link *table_walk(const struct table *table, const struct table_link *after);
/* Likewise, but only over those whose hash % `slots` is `slot`. `slots` is a power of two. It looks at few
 * others, so a long walk can be cut into parts that need no place in the table kept between them. */
struct table_link *table_walk_slot(const struct table *table, size_t slots, size_t slot,
                                   const struct table_link *after);
