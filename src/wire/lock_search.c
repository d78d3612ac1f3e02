#include "wire/lock_search.h"

#include "wire/path.h"

#include <stdlib.h>
#include <strings.h>

struct seen_path {
    struct table_link link;
    bool is_lock;
    char path[];
};

static struct seen_path *find_seen(const struct lock_search *search, struct slice path)
{
    for (struct table_link *link = table_first(&search->seen, table_hash_bytes(path)); link;
         link = table_next(link)) {
        struct seen_path *seen = CONTAINER_OF(link, struct seen_path, link);
        if (slice_is(path, seen->path)) {
            return seen;
        }
    }
    return NULL;
}

static struct seen_path *add_seen(struct lock_search *search, struct slice path)
{
    struct seen_path *seen = must_zalloc(sizeof *seen + path.len + 1);
    memcpy(seen->path, path.data, path.len);
    table_insert(&search->seen, &seen->link, table_hash_bytes(path));
    return seen;
}

/* As in "job.lock" and "ElectorLock", and not inside "clock". */
static bool is_word_edge(struct slice name, size_t at)
{
    return at == 0 || at == name.len || !isalpha(name.data[at - 1]) || !isalpha(name.data[at]) ||
           (islower(name.data[at - 1]) && isupper(name.data[at]));
}

static bool has_word_at(struct slice name, size_t at, const char *word)
{
    return strncasecmp((const char *)name.data + at, word, strlen(word)) == 0 && is_word_edge(name, at) &&
           is_word_edge(name, at + strlen(word));
}

/* Whether the node's name starts with such a word, or some name in its path ends in one. A folder called
 * "lock-service" holds no locks. */
static bool is_called_a_lock(struct slice path)
{
    static const char *const words[] = {"lock", "locks", "mutex", "leader", "elect", "election", "elections"};
    for (bool own = true; path.len > 1; path = wire_path_parent(path), own = false) {
        struct slice name = wire_path_name(path);
        for (const char *const *word = words; word < words + ARRAY_COUNT(words); word++) {
            if (name.len >= strlen(*word) && (has_word_at(name, name.len - strlen(*word), *word) ||
                                              (own && has_word_at(name, 0, *word)))) {
                return true;
            }
        }
    }
    return false;
}

/* ZooKeeper's own recipes queue as "x-<session>-" for a lock, and as "n_" for an election. */
static bool is_by_zookeepers_recipe(struct slice name)
{
    return slice_starts_with(name, SLICE_LITERAL("n_")) ||
           (slice_starts_with(name, SLICE_LITERAL("x-")) && name.len > strlen("x-") + LOCK_SEQUENCE_DIGITS);
}

/* Reads it unless it was read before. NULL if the source failed. */
static const struct seen_path *examine(struct lock_search *search, struct slice path, bool is_called_one)
{
    struct seen_path *seen = find_seen(search, path);
    if (seen) {
        return seen;
    }
    seen = add_seen(search, path);
    if (search->wants && !search->wants(search->source.arg, path)) {
        return seen;
    }
    struct contention lock;
    bool read = contention_read(&search->source, seen->path, &lock);
    for (size_t i = 0; read && i < lock.count; i++) {
        seen->is_lock |= is_called_one || lock.all[i].role != LOCK_OTHER;
    }
    /* Each of a semaphore's folders leads to it. */
    struct seen_path *whole = seen->is_lock ? find_seen(search, slice_of_text(lock.path)) : seen;
    if (seen->is_lock && (whole == seen || whole == NULL || !whole->is_lock)) {
        (whole ? whole : add_seen(search, slice_of_text(lock.path)))->is_lock = true;
        search->found(search->source.arg, &lock);
    }
    contention_free(&lock);
    return read ? seen : NULL;
}

bool lock_search_try(struct lock_search *search, struct slice path, bool ephemeral, bool data_has_mark)
{
    struct slice folder = wire_path_parent(path);
    struct lock_name name = lock_name_parse(wire_path_name(path));
    bool contends = lock_name_contends(name, ephemeral);
    bool folder_is_called_one = contends && name.role == LOCK_OTHER &&
                                (is_by_zookeepers_recipe(wire_path_name(path)) || is_called_a_lock(path));
    if ((contends && name.role != LOCK_OTHER) || folder_is_called_one ||
        (ephemeral && lock_name_is_kazoo_lease(wire_path_name(path)))) {
        const struct seen_path *parent = examine(search, folder, folder_is_called_one);
        if (parent == NULL || parent->is_lock) {
            return parent != NULL;
        }
    }
    if (!ephemeral || name.twin) {
        return true;
    }
    bool is_called_one = !name.numbered && (slice_equal(path, search->named) || is_called_a_lock(path));
    return !(is_called_one || data_has_mark) || examine(search, path, is_called_one) != NULL;
}

bool lock_search_has_lead(struct slice path, bool data_has_mark)
{
    struct slice last = wire_path_name(path);
    struct lock_name name = lock_name_parse(last);
    return !name.twin && (name.role != LOCK_OTHER || data_has_mark || lock_name_is_kazoo_lease(last) ||
                          (name.numbered && is_by_zookeepers_recipe(last)) || is_called_a_lock(path));
}

void lock_search_free(struct lock_search *search)
{
    TABLE_EACH (link, &search->seen) {
        free(CONTAINER_OF(link, struct seen_path, link));
    }
    table_free(&search->seen);
}
