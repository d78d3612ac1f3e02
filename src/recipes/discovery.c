/* A service's instances, kept sorted by id, from a mirror of its children. */
#include "recipes/instance.h"
#include "recipes/mirror.h"

#include <stdlib.h>
#include <unistd.h>

struct pdk_discovery {
    struct mirror mirror; /* first, for mirror_destroy */
    pdk_discovery_cb callback;
    void *arg;
    pdk_instance **instances;
    size_t count;
    size_t turn; /* where the next pick starts; it moves with the instance that it points to */
    bool untold;
};

/* Where the instance is, or would be. */
static size_t place_of(const pdk_discovery *discovery, const char *id)
{
    size_t low = 0, high = discovery->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(discovery->instances[middle]->id, id) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* Adds, replaces or, with NULL, removes. There must be room. */
static void put(pdk_discovery *discovery, const char *id, pdk_instance *instance)
{
    size_t place = place_of(discovery, id);
    pdk_instance **at = discovery->instances + place;
    size_t removed = place < discovery->count && strcmp((*at)->id, id) == 0;
    size_t added = instance != NULL;
    if (removed) {
        free(*at);
    }
    memmove(at + added, at + removed, (discovery->count - place - removed) * sizeof(pdk_instance *));
    if (added) {
        *at = instance;
    }
    discovery->count = discovery->count + added - removed;
    if (place < discovery->turn) {
        discovery->turn = discovery->turn + added - removed;
    }
    discovery->untold = discovery->untold || added || removed;
}

static bool apply(pdk_discovery *discovery, const struct mirror_change *change)
{
    const pdk_node *node = change->after ? change->after : change->before;
    if (!node || strcmp(node->path, discovery->mirror.path) == 0) {
        return true;
    }
    const char *id = strrchr(node->path, '/') + 1;
    pdk_instance **instances =
        reallocarray(discovery->instances, discovery->count + 1, sizeof(pdk_instance *));
    if (!instances) {
        return false;
    }
    discovery->instances = instances;
    pdk_instance *instance = NULL;
    if (change->after && !instance_read(id, slice_of(node->data, node->data_len), &instance)) {
        return false;
    }
    put(discovery, id, instance);
    return true;
}

static bool discovery_step(struct agent *agent)
{
    pdk_discovery *discovery = CONTAINER_OF(agent, pdk_discovery, mirror.agent);
    mirror_step(&discovery->mirror);
    struct mirror_change change;
    while (mirror_peek(&discovery->mirror, &change)) {
        if (!apply(discovery, &change)) {
            agent_retry_later(agent);
            return false;
        }
        size_t unreadable = discovery->mirror.unreadable;
        mirror_take(&discovery->mirror);
        discovery->untold |= discovery->mirror.unreadable != unreadable;
        free(change.before);
    }
    if (discovery->mirror.opened && discovery->callback && discovery->untold &&
        !discovery->mirror.short_of_memory) {
        agent_tell_soon(agent);
    }
    return false;
}

static pdk_instances *copy_all(const pdk_discovery *discovery)
{
    return block_copy_list(&instance_shape, (const void *const *)discovery->instances, discovery->count);
}

static void discovery_tell(struct agent *agent)
{
    pdk_discovery *discovery = CONTAINER_OF(agent, pdk_discovery, mirror.agent);
    pdk_instances *instances = copy_all(discovery);
    if (!instances) {
        discovery->mirror.short_of_memory = true;
        agent_retry_later(agent);
        return;
    }
    discovery->untold = false;
    agent_call_out(agent);
    discovery->callback(discovery->arg, instances);
    free(instances);
    agent_call_back_in(agent);
}

static void discovery_destroy(struct agent *agent)
{
    pdk_discovery *discovery = CONTAINER_OF(agent, pdk_discovery, mirror.agent);
    for (size_t i = 0; i < discovery->count; i++) {
        free(discovery->instances[i]);
    }
    free(discovery->instances);
    mirror_destroy(agent);
}

static const struct agent_class discovery_class = {mirror_hear, discovery_step, discovery_tell,
                                                   discovery_destroy};

pdk_status pdk_discovery_open(pdk_client *client, const char *path, pdk_discovery_cb callback, void *arg,
                              pdk_deadline deadline, pdk_discovery **discovery_out)
{
    if (!CLEAR(discovery_out) || !client) {
        return recipe_null_argument(__func__);
    }
    if (client_check_path("discover", path) != PDK_OK) {
        return PDK_INVALID;
    }
    pdk_discovery *discovery = malloc(sizeof *discovery);
    if (!discovery) {
        return recipe_no_memory("discover", path);
    }
    *discovery = (pdk_discovery){.callback = callback, .arg = arg, .untold = true};
    pdk_status status =
        mirror_open(&discovery->mirror, &discovery_class, client, path, PDK_DEPTH_CHILDREN, true, deadline);
    if (status == PDK_OK) {
        uint32_t start;
        if (discovery->count > 0 && getentropy(&start, sizeof start) == 0) {
            discovery->turn = start % discovery->count;
        }
        *discovery_out = discovery;
        agent_unlock(&discovery->mirror.agent);
    }
    return status;
}

pdk_status pdk_discovery_list(pdk_discovery *discovery, pdk_instances **instances)
{
    if (!CLEAR(instances) || !discovery) {
        return recipe_null_argument(__func__);
    }
    agent_lock(&discovery->mirror.agent);
    *instances = copy_all(discovery);
    agent_unlock(&discovery->mirror.agent);
    return *instances ? PDK_OK : recipe_no_memory("discover", discovery->mirror.path);
}

static const pdk_instance *pick(pdk_discovery *discovery, pdk_pick how)
{
    size_t best = discovery->turn % discovery->count;
    for (size_t i = 1; how == PDK_PICK_LEAST_LOAD && i < discovery->count; i++) {
        size_t place = (discovery->turn + i) % discovery->count;
        if (discovery->instances[place]->load < discovery->instances[best]->load) {
            best = place;
        }
    }
    discovery->turn = best + 1;
    return discovery->instances[best];
}

pdk_status pdk_discovery_pick(pdk_discovery *discovery, pdk_pick how, pdk_instance **instance)
{
    if (!CLEAR(instance) || !discovery) {
        return recipe_null_argument(__func__);
    }
    const char *path = discovery->mirror.path;
    if (how != PDK_PICK_ROUND_ROBIN && how != PDK_PICK_LEAST_LOAD) {
        return client_fail(PDK_INVALID, "discover %s: %d is no way to pick", path, (int)how);
    }
    agent_lock(&discovery->mirror.agent);
    bool any = discovery->count > 0;
    *instance = any ? block_copy(&instance_shape, pick(discovery, how)) : NULL;
    agent_unlock(&discovery->mirror.agent);
    if (!any) {
        return client_fail(PDK_NO_NODE, "discover %s: it has no instance", path);
    }
    return *instance ? PDK_OK : recipe_no_memory("discover", path);
}

size_t pdk_discovery_unreadable(pdk_discovery *discovery)
{
    if (!discovery) {
        return 0;
    }
    agent_lock(&discovery->mirror.agent);
    size_t count = discovery->mirror.unreadable;
    agent_unlock(&discovery->mirror.agent);
    return count;
}

void pdk_discovery_close(pdk_discovery *discovery)
{
    if (discovery) {
        mirror_close(&discovery->mirror);
    }
}
