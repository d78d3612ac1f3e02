/* An election's leader, from a mirror of its candidates. */
#include "recipes/mirror.h"
#include "recipes/name.h"

#include <paddock/election.h>

#include <stdlib.h>

enum { NOT_TOLD = -1 };

struct pdk_observer {
    struct mirror mirror; /* first, for mirror_destroy */
    pdk_observer_cb callback;
    void *arg;
    int64_t told; /* the token that the callback got last */
    bool changed; /* since the leader was last looked for */
};

/* While reads are due, the first candidate may be among them. */
static bool is_settled(const struct mirror *mirror)
{
    return mirror->opened && mirror_is_current(mirror) && mirror->requests == 0 &&
           list_empty(&mirror->unread);
}

static bool observer_step(struct agent *agent)
{
    pdk_observer *observer = CONTAINER_OF(agent, pdk_observer, mirror.agent);
    mirror_relist(&observer->mirror); /* Only a listing shows a leader that we may not read. */
    mirror_step(&observer->mirror);
    for (struct mirror_change change; mirror_peek(&observer->mirror, &change);) {
        mirror_take(&observer->mirror);
        free(change.before);
        observer->changed = true;
    }
    if (observer->changed && !observer->mirror.short_of_memory && is_settled(&observer->mirror)) {
        agent_tell_soon(agent);
    }
    return false;
}

static const pdk_node *first_candidate(const pdk_nodes *nodes, const char *election_path)
{
    const pdk_node *first = NULL;
    uint64_t lowest = UINT64_MAX;
    for (size_t i = 0; i < nodes->count; i++) {
        const pdk_node *node = nodes->items[i];
        struct lock_name name = name_parse(node->path);
        if (strcmp(node->path, election_path) != 0 &&
            lock_name_contends(name, node->stat.ephemeral_owner != 0) &&
            (!first || name.number < lowest ||
             (name.number == lowest && node->stat.czxid < first->stat.czxid))) {
            first = node;
            lowest = name.number;
        }
    }
    return first;
}

static bool may_precede(const char *path, const void *candidate_path)
{
    struct lock_name name = name_parse(path);
    return lock_name_contends(name, false) && name.number <= name_parse(candidate_path).number;
}

static void observer_tell(struct agent *agent)
{
    pdk_observer *observer = CONTAINER_OF(agent, pdk_observer, mirror.agent);
    if (!is_settled(&observer->mirror)) {
        return;
    }
    pdk_nodes *nodes = mirror_copy(&observer->mirror);
    if (!nodes) {
        observer->mirror.short_of_memory = true;
        agent_retry_later(agent);
        return;
    }
    observer->changed = false;
    const pdk_node *leader = first_candidate(nodes, observer->mirror.path);
    if (leader && mirror_any_unreadable(&observer->mirror, may_precede, leader->path)) {
        leader = NULL;
    }
    int64_t token = leader ? leader->stat.czxid : 0;
    if (token != observer->told) {
        observer->told = token;
        agent_call_out(agent);
        observer->callback(observer->arg, !leader ? NULL : leader->data ? leader->data : "", token);
        agent_call_back_in(agent);
    }
    free(nodes);
}

static const struct agent_class observer_class = {mirror_hear, observer_step, observer_tell, mirror_destroy};

pdk_status pdk_observer_open(pdk_client *client, const char *path, pdk_observer_cb callback, void *arg,
                             pdk_deadline deadline, pdk_observer **observer_out)
{
    if (!CLEAR(observer_out) || !client || !callback) {
        return recipe_null_argument(__func__);
    }
    if (client_check_path("observe", path) != PDK_OK) {
        return PDK_INVALID;
    }
    pdk_observer *observer = malloc(sizeof *observer);
    if (!observer) {
        return recipe_no_memory("observe", path);
    }
    *observer = (pdk_observer){.callback = callback, .arg = arg, .told = NOT_TOLD, .changed = true};
    pdk_status status =
        mirror_open(&observer->mirror, &observer_class, client, path, PDK_DEPTH_CHILDREN, true, deadline);
    if (status == PDK_OK) {
        *observer_out = observer;
        agent_unlock(&observer->mirror.agent);
    }
    return status;
}

void pdk_observer_close(pdk_observer *observer)
{
    if (observer) {
        mirror_close(&observer->mirror);
    }
}
