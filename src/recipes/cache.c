#include "recipes/mirror.h"

#include <stdlib.h>

struct pdk_cache {
    struct mirror mirror; /* first, for mirror_destroy */
    pdk_cache_cb callback;
    pdk_unreadable_cb unreadable;
    void *arg;
};

static bool cache_step(struct agent *agent)
{
    pdk_cache *cache = CONTAINER_OF(agent, pdk_cache, mirror.agent);
    mirror_step(&cache->mirror);
    struct mirror_change change;
    while (!cache->callback && !cache->unreadable && mirror_peek(&cache->mirror, &change)) {
        mirror_take(&cache->mirror);
        free(change.before);
    }
    if (cache->mirror.opened && mirror_peek(&cache->mirror, &change)) {
        agent_tell_soon(agent);
    }
    return false;
}

/* One change at a time, so that the client's other callbacks get their turns. */
static void cache_tell(struct agent *agent)
{
    pdk_cache *cache = CONTAINER_OF(agent, pdk_cache, mirror.agent);
    struct mirror_change change;
    if (mirror_peek(&cache->mirror, &change)) {
        mirror_take(&cache->mirror);
        agent_call_out(agent);
        if (change.unreadable && cache->unreadable) {
            cache->unreadable(cache->arg, change.unreadable);
        } else if (cache->callback && (change.before || change.after)) {
            cache->callback(cache->arg, change.before, change.after);
        }
        free(change.before);
        agent_call_back_in(agent);
    }
}

static const struct agent_class cache_class = {mirror_hear, cache_step, cache_tell, mirror_destroy};

pdk_status pdk_cache_open(pdk_client *client, const char *path, int depth, pdk_cache_cb callback, void *arg,
                          pdk_deadline deadline, pdk_cache **cache_out)
{
    if (!CLEAR(cache_out) || !client) {
        return recipe_null_argument(__func__);
    }
    return pdk_cache_open_reporting(client, path, depth, callback, NULL, arg, deadline, cache_out);
}

pdk_status pdk_cache_open_reporting(pdk_client *client, const char *path, int depth, pdk_cache_cb callback,
                                    pdk_unreadable_cb unreadable, void *arg, pdk_deadline deadline,
                                    pdk_cache **cache_out)
{
    if (!CLEAR(cache_out) || !client) {
        return recipe_null_argument(__func__);
    }
    if (client_check_path("cache", path) != PDK_OK) {
        return PDK_INVALID;
    }
    if (depth < PDK_DEPTH_ALL) {
        return client_fail(PDK_INVALID, "cache %s: %d is no depth", path, depth);
    }
    pdk_cache *cache = malloc(sizeof *cache);
    if (!cache) {
        return recipe_no_memory("cache", path);
    }
    *cache = (pdk_cache){.callback = callback, .unreadable = unreadable, .arg = arg};
    pdk_status status =
        mirror_open(&cache->mirror, &cache_class, client, path, depth, unreadable != NULL, deadline);
    if (status == PDK_OK) {
        *cache_out = cache;
        agent_unlock(&cache->mirror.agent);
    }
    return status;
}

pdk_status pdk_cache_get(pdk_cache *cache, const char *path, pdk_node **node)
{
    if (!CLEAR(node) || !cache || !path) {
        return recipe_null_argument(__func__);
    }
    agent_lock(&cache->mirror.agent);
    const pdk_node *found = mirror_find(&cache->mirror, path);
    *node = found ? block_copy(&mirror_node_shape, found) : NULL;
    agent_unlock(&cache->mirror.agent);
    if (!found) {
        return client_fail(PDK_NO_NODE, "cache %s: it holds no %s", cache->mirror.path, path);
    }
    return *node ? PDK_OK : recipe_no_memory("cache", path);
}

pdk_status pdk_cache_list(pdk_cache *cache, pdk_nodes **nodes)
{
    if (!CLEAR(nodes) || !cache) {
        return recipe_null_argument(__func__);
    }
    agent_lock(&cache->mirror.agent);
    *nodes = mirror_copy(&cache->mirror);
    agent_unlock(&cache->mirror.agent);
    return *nodes ? PDK_OK : recipe_no_memory("cache", cache->mirror.path);
}

bool pdk_cache_is_current(pdk_cache *cache)
{
    if (!cache) {
        return false;
    }
    agent_lock(&cache->mirror.agent);
    bool current = mirror_is_current(&cache->mirror);
    agent_unlock(&cache->mirror.agent);
    return current;
}

void pdk_cache_close(pdk_cache *cache)
{
    if (cache) {
        mirror_close(&cache->mirror);
    }
}
