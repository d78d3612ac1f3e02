/* A local copy of a node or a subtree that keeps itself up to date. recipes.h has the rules that all recipes
 * share.
 *
 * The node need not exist. After a reconnect the cache reads everything again and reports the differences.
 * Nodes that may not be read count as absent. Needs persistent watches (Apache ZooKeeper 3.6). */
#pragma once

#include <paddock/client.h>

typedef struct pdk_cache pdk_cache;

typedef struct pdk_node {
    const char *path;
    const char *data; /* NULL for null data. A NUL follows it, which `data_len` does not count. */
    size_t data_len;
    pdk_stat stat; /* as it was when the data was read */
} pdk_node;

typedef struct pdk_nodes {
    size_t count;
    const pdk_node *const *items; /* in the order of their paths' bytes */
} pdk_nodes;

/* `before` is NULL for a new node, and for each that was there at the start. `after` is NULL for a deleted
 * one. A node that was deleted and made again gives two calls. Both are lent until the callback returns. */
typedef void (*pdk_cache_cb)(void *arg, const pdk_node *before, const pdk_node *after);

/* A depth counts the levels below the node. */
enum { PDK_DEPTH_NODE = 0, PDK_DEPTH_CHILDREN = 1, PDK_DEPTH_ALL = -1 };

/* Blocks until the copy is complete, or gives PDK_NO_AUTH if `path` itself may not be read. `callback` may be
 * NULL. `*cache` is set before the first callback. */
PDK_API pdk_status pdk_cache_open(pdk_client *client, const char *path, int depth, pdk_cache_cb callback,
                                  void *arg, pdk_deadline deadline, pdk_cache **cache);

/* A node that is there but may not be read, nor its children listed. `path` is lent until the return. */
typedef void (*pdk_unreadable_cb)(void *arg, const char *path);

/* The same, but `unreadable` gets each such node. If the cache held it, that call takes the place of the one
 * that would show it as deleted. This costs a watch on each node's children. A change of ACL has no event,
 * so it shows at the next reconnect. */
PDK_API pdk_status pdk_cache_open_reporting(pdk_client *client, const char *path, int depth,
                                            pdk_cache_cb callback, pdk_unreadable_cb unreadable, void *arg,
                                            pdk_deadline deadline, pdk_cache **cache);

/* These copy from memory, and may be ahead of the callback. pdk_cache_get gives PDK_NO_NODE for a path that
 * the cache does not hold. */
PDK_API pdk_status pdk_cache_get(pdk_cache *cache, const char *path, pdk_node **node);
PDK_API pdk_status pdk_cache_list(pdk_cache *cache, pdk_nodes **nodes);

/* False from a lost connection until the cache has caught up. Meanwhile it serves what it last knew. */
PDK_API bool pdk_cache_is_current(pdk_cache *cache);

PDK_API void pdk_cache_close(pdk_cache *cache);
