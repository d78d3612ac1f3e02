#include "base/table.h"

#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t table_hash_bytes(struct slice bytes)
{
    return XXH3_64bits(bytes.data, bytes.len);
}

uint64_t table_hash_number(uint64_t number)
{
    return XXH3_64bits(&number, sizeof number);
}

static unsigned level_of(size_t bucket)
{
    return 63 - (unsigned)__builtin_clzl(bucket);
}

static struct table_link **head_of(const struct table *table, size_t bucket)
{
    if (bucket == 0) {
        return (struct table_link **)&table->zero;
    }
    unsigned level = level_of(bucket);
    return &table->levels[level][bucket - ((size_t)1 << level)];
}

static size_t bucket_of(const struct table *table, uint64_t hash)
{
    if (table->last_bucket == 0) {
        return 0;
    }
    size_t mask = ((size_t)2 << level_of(table->last_bucket)) - 1;
    size_t bucket = hash & mask;
    return bucket <= table->last_bucket ? bucket : bucket & (mask >> 1);
}

/* Adds one bucket, and moves to it its share of the bucket that it splits. */
static void split(struct table *table)
{
    size_t added = table->last_bucket + 1;
    unsigned level = level_of(added);
    size_t bit = (size_t)1 << level;
    if (added == bit) {
        /* Not zeroed: each bucket is set when it is added, and until then its page stays untouched. */
        table->levels[level] = malloc(bit * sizeof(struct table_link *));
        if (table->levels[level] == NULL) {
            return;
        }
    }
    struct table_link **moved = head_of(table, added);
    *moved = NULL;
    for (struct table_link **at = head_of(table, added - bit); *at;) {
        struct table_link *link = *at;
        if (link->hash & bit) {
            *at = link->next;
            link->next = *moved;
            *moved = link;
        } else {
            at = &link->next;
        }
    }
    table->last_bucket = added;
}

/* Undoes the last split. */
static void merge(struct table *table)
{
    size_t removed = table->last_bucket--;
    unsigned level = level_of(removed);
    size_t bit = (size_t)1 << level;
    for (struct table_link **from = head_of(table, removed); *from;) {
        struct table_link *link = *from;
        struct table_link **to = head_of(table, removed - bit);
        *from = link->next;
        link->next = *to;
        *to = link;
    }
    if (removed == bit) {
        free(table->levels[level]);
        table->levels[level] = NULL;
    }
}

void table_shrink(struct table *table)
{
    enum { BUCKETS_AN_ELEMENT_MAX = 8 };
    for (int i = 0; i < BUCKETS_AN_ELEMENT_MAX && table->last_bucket > BUCKETS_AN_ELEMENT_MAX * table->count;
         i++) {
        merge(table);
    }
}

void table_free(struct table *table)
{
    for (size_t level = 0; level < TABLE_LEVELS; level++) {
        free(table->levels[level]);
    }
    *table = (struct table){0};
}

void table_reserve(struct table *table, size_t count)
{
    for (size_t buckets = table->last_bucket + 1; buckets < count; buckets++) {
        split(table);
    }
}

void table_insert(struct table *table, struct table_link *link, uint64_t hash)
{
    if (++table->count > table->last_bucket + 1) {
        split(table);
    }
    struct table_link **head = head_of(table, bucket_of(table, hash));
    *link = (struct table_link){*head, hash};
    *head = link;
}

void table_remove(struct table *table, struct table_link *link)
{
    struct table_link **at = head_of(table, bucket_of(table, link->hash));
    while (*at != link) {
        ASSERT(*at != NULL);
        at = &(*at)->next;
    }
    *at = link->next;
    table->count--;
}

void table_prefetch(const struct table *table, const struct table_link *next,
                    const struct table_link *after_next)
{
    __builtin_prefetch(head_of(table, bucket_of(table, after_next->hash)));
    __builtin_prefetch(*head_of(table, bucket_of(table, next->hash)));
}

static struct table_link *first_with_hash(struct table_link *link, uint64_t hash)
{
    while (link && link->hash != hash) {
        link = link->next;
    }
    return link;
}

struct table_link *table_first(const struct table *table, uint64_t hash)
{
    return first_with_hash(*head_of(table, bucket_of(table, hash)), hash);
}

struct table_link *table_next(const struct table_link *link)
{
    return first_with_hash(link->next, link->hash);
}

struct table_link *table_walk(const struct table *table, const struct table_link *after)
{
    struct table_link *link = after ? after->next : NULL;
    size_t bucket = after ? bucket_of(table, after->hash) + 1 : 0;
    for (; link == NULL && bucket <= table->last_bucket; bucket++) {
        link = *head_of(table, bucket);
    }
    return link;
}

struct table_link *table_walk_slot(const struct table *table, size_t slots, size_t slot,
                                   const struct table_link *after)
{
    size_t bucket = bucket_of(table, after ? after->hash : slot);
    struct table_link *link = after ? after->next : *head_of(table, bucket);
    while (link ? (link->hash & (slots - 1)) != slot : (bucket += slots) <= table->last_bucket) {
        link = link ? link->next : *head_of(table, bucket);
    }
    return link;
}
