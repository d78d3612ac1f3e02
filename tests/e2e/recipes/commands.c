/* Handles travel as addresses, and deadlines as milliseconds from now. */
#include "actor.h"

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

static int64_t number(const struct call *call, size_t index)
{
    return strtoll(call->args[index], NULL, 10);
}

static pdk_deadline deadline(const struct call *call, size_t index)
{
    return pdk_after_ms(number(call, index));
}

static void *handle(const struct call *call)
{
    void *address = NULL;
    return sscanf(call->args[0], "%p", &address) == 1 ? address : NULL;
}

static void put_handle(const struct call *call, void *address)
{
    fprintf(call->out, "\t%p", address);
}

/* Callbacks. */

static const char *hold_name(pdk_hold hold)
{
    return hold == PDK_HOLD_SURE ? "sure" : hold == PDK_HOLD_IN_DOUBT ? "doubt" : "lost";
}

static void on_hold(void *arg, int64_t token, pdk_hold hold)
{
    (void)arg;
    printf("!\t%" PRId64 "\t%s\n", token, hold_name(hold));
}

static void on_leadership(void *arg, int64_t token)
{
    (void)arg;
    printf("!\t%" PRId64 "\n", token);
}

static void on_leader(void *arg, const char *id, int64_t token)
{
    (void)arg;
    printf("!\t%s\t%" PRId64 "\n", id ? id : "nobody", token);
}

static const char *data_of(const pdk_node *node)
{
    return !node ? "absent" : node->data ? node->data : "null";
}

static void on_node(void *arg, const pdk_node *before, const pdk_node *after)
{
    (void)arg;
    printf("!\t%s\t%s\t%s\n", (after ? after : before)->path, data_of(before), data_of(after));
}

static void on_instances(void *arg, const pdk_instances *instances)
{
    (void)arg;
    flockfile(stdout);
    printf("!");
    for (size_t i = 0; i < instances->count; i++) {
        printf("\t%s", instances->items[i]->id);
    }
    printf("\n");
    funlockfile(stdout);
}

/* The client. */

static pdk_status do_session(struct call *call)
{
    pdk_status status = pdk_wait_connected(call->client, deadline(call, 0));
    fprintf(call->out, "\t%" PRId64, pdk_session_id(call->client));
    return status;
}

static pdk_status do_auth(struct call *call)
{
    pdk_op auth = pdk_op_of(PDK_OP_AUTH, NULL);
    auth.scheme = "digest";
    auth.data = call->args[0];
    auth.data_len = strlen(call->args[0]);
    return pdk_call(call->client, &auth, deadline(call, 1), NULL);
}

static pdk_status do_shutdown(struct call *call)
{
    pdk_shutdown(call->client);
    return PDK_OK;
}

static pdk_status do_starve(struct call *call)
{
    fprintf(call->out, "\t%d", starve_after(number(call, 0)));
    return PDK_OK;
}

/* Locks. */

static pdk_status do_open(struct call *call)
{
    pdk_lock_options options = pdk_lock_options_of((pdk_lock_kind)number(call, 0), call->args[1]);
    options.leases = (int32_t)number(call, 2);
    options.label = call->args[3][0] ? call->args[3] : NULL;
    options.callback = on_hold;
    pdk_lock *lock;
    pdk_status status = pdk_lock_open(call->client, &options, &lock);
    put_handle(call, lock);
    return status;
}

static pdk_status do_acquire(struct call *call)
{
    pdk_grant *grant;
    pdk_status status = pdk_lock_acquire(handle(call), (unsigned)number(call, 1), deadline(call, 2), &grant);
    if (grant) {
        fprintf(call->out, "\t%p\t%" PRId64 "\t%s", (void *)grant, pdk_grant_token(grant),
                pdk_grant_path(grant));
    }
    return status;
}

static pdk_status do_release(struct call *call)
{
    return pdk_grant_release(handle(call), deadline(call, 1));
}

static pdk_status do_hold(struct call *call)
{
    fprintf(call->out, "\t%s\t%" PRId64, hold_name(pdk_grant_hold(handle(call))),
            pdk_grant_safe_until(handle(call)));
    return PDK_OK;
}

static pdk_op set_op(const struct call *call, size_t path_index)
{
    pdk_op set = pdk_op_of(PDK_OP_SET, call->args[path_index]);
    set.data = call->args[path_index + 1];
    set.data_len = strlen(set.data);
    return set;
}

static pdk_status do_guarded_set(struct call *call)
{
    pdk_op set = set_op(call, 1);
    pdk_result *result;
    pdk_status status = pdk_grant_multi(handle(call), &set, 1, deadline(call, 3), &result);
    if (result && result->part_count != 2) {
        errx(2, "a guarded write has %zu parts", result->part_count);
    }
    pdk_result_free(result);
    return status;
}

static pdk_status do_cancel(struct call *call)
{
    pdk_lock_cancel(handle(call));
    return PDK_OK;
}

static pdk_status do_close(struct call *call)
{
    pdk_lock_close(handle(call));
    return PDK_OK;
}

/* Takes a lock in a namespace, and closes everything without waiting for the release. */
static pdk_status do_lock_in_namespace(struct call *call)
{
    pdk_lock_options options = pdk_lock_options_of(PDK_LOCK_MUTEX, call->args[1]);
    pdk_client *view;
    pdk_lock *lock = NULL;
    pdk_grant *grant = NULL;
    pdk_status status = pdk_namespace(call->client, call->args[0], &view);
    if (status == PDK_OK && (status = pdk_lock_open(view, &options, &lock)) == PDK_OK &&
        (status = pdk_lock_acquire(lock, 0, deadline(call, 2), &grant)) == PDK_OK) {
        fprintf(call->out, "\t%s", pdk_grant_path(grant));
    }
    pdk_lock_close(lock);
    pdk_close(view);
    return status;
}

static pdk_status do_list(struct call *call)
{
    pdk_contenders *list;
    pdk_status status = pdk_lock_list(call->client, call->args[0], deadline(call, 1), &list);
    for (size_t i = 0; list && i < list->count; i++) {
        const pdk_contender *contender = list->items[i];
        fprintf(call->out, "\t%s %s %s", pdk_role_name(contender->role), contender->holds ? "holds" : "waits",
                contender->label);
    }
    free(list);
    return status;
}

/* Elections. */

static pdk_status do_join(struct call *call)
{
    pdk_election *election;
    pdk_status status = pdk_election_join(call->client, call->args[0], call->args[1], on_leadership, NULL,
                                          deadline(call, 2), &election);
    put_handle(call, election);
    return status;
}

static pdk_status do_lead(struct call *call)
{
    int64_t token = 0;
    pdk_status status = pdk_election_wait(handle(call), deadline(call, 1), &token);
    fprintf(call->out, "\t%" PRId64, token);
    return status;
}

static pdk_status do_leader_token(struct call *call)
{
    fprintf(call->out, "\t%" PRId64, pdk_election_token(handle(call)));
    return PDK_OK;
}

static pdk_status do_leader_set(struct call *call)
{
    pdk_op set = set_op(call, 2);
    return pdk_election_multi(handle(call), number(call, 1), &set, 1, deadline(call, 4), NULL);
}

static pdk_status do_leads_until(struct call *call)
{
    fprintf(call->out, "\t%" PRId64, pdk_election_safe_until(handle(call), number(call, 1)));
    return PDK_OK;
}

static pdk_status do_observe(struct call *call)
{
    pdk_observer *observer;
    pdk_status status =
        pdk_observer_open(call->client, call->args[0], on_leader, NULL, deadline(call, 1), &observer);
    put_handle(call, observer);
    return status;
}

static pdk_status do_unobserve(struct call *call)
{
    pdk_observer_close(handle(call));
    return PDK_OK;
}

static pdk_status do_leave(struct call *call)
{
    return pdk_election_leave(handle(call), deadline(call, 1));
}

/* Caches. */

static pdk_status do_cache(struct call *call)
{
    pdk_cache *cache;
    pdk_status status = pdk_cache_open(call->client, call->args[0], (int)number(call, 1),
                                       number(call, 2) ? on_node : NULL, NULL, deadline(call, 3), &cache);
    put_handle(call, cache);
    return status;
}

static void close_and_tell(void *cache, const pdk_node *before, const pdk_node *after)
{
    pdk_cache_close(*(pdk_cache **)cache);
    on_node(NULL, before, after);
}

static pdk_status do_cache_for_one_call(struct call *call)
{
    static pdk_cache *cache;
    return pdk_cache_open(call->client, call->args[0], PDK_DEPTH_ALL, close_and_tell, &cache,
                          deadline(call, 1), &cache);
}

static pdk_status do_cached_node(struct call *call)
{
    pdk_node *node;
    pdk_status status = pdk_cache_get(handle(call), call->args[1], &node);
    fprintf(call->out, "\t%s", data_of(node));
    free(node);
    return status;
}

static pdk_status do_cached_nodes(struct call *call)
{
    pdk_nodes *nodes;
    pdk_status status = pdk_cache_list(handle(call), &nodes);
    for (size_t i = 0; nodes && i < nodes->count; i++) {
        fprintf(call->out, "\t%s=%s", nodes->items[i]->path, data_of(nodes->items[i]));
    }
    free(nodes);
    return status;
}

static pdk_status do_is_current(struct call *call)
{
    fprintf(call->out, "\t%d", pdk_cache_is_current(handle(call)));
    return PDK_OK;
}

static pdk_status do_uncache(struct call *call)
{
    pdk_cache_close(handle(call));
    return PDK_OK;
}

/* The registry. */

static pdk_status do_register(struct call *call)
{
    pdk_registration *registration;
    pdk_status status = pdk_register(call->client, call->args[0], call->args[1], strlen(call->args[1]),
                                     deadline(call, 2), &registration);
    put_handle(call, registration);
    return status;
}

static pdk_status do_register_address(struct call *call)
{
    pdk_registration *registration;
    pdk_status status = pdk_register_address(call->client, call->args[0], call->args[1], (int)number(call, 2),
                                             deadline(call, 3), &registration);
    put_handle(call, registration);
    return status;
}

static pdk_status do_set(struct call *call)
{
    return pdk_registration_set(handle(call), call->args[1], strlen(call->args[1]), deadline(call, 2));
}

static pdk_status do_set_load(struct call *call)
{
    return pdk_registration_set_load(handle(call), number(call, 1), deadline(call, 2));
}

static pdk_status do_unregister(struct call *call)
{
    return pdk_unregister(handle(call), deadline(call, 1));
}

static pdk_status do_discover(struct call *call)
{
    pdk_discovery *discovery;
    pdk_status status =
        pdk_discovery_open(call->client, call->args[0], on_instances, NULL, deadline(call, 1), &discovery);
    put_handle(call, discovery);
    return status;
}

static pdk_status do_instances(struct call *call)
{
    pdk_instances *list;
    pdk_status status = pdk_discovery_list(handle(call), &list);
    for (size_t i = 0; list && i < list->count; i++) {
        const pdk_instance *instance = list->items[i];
        fprintf(call->out, "\t%s %s %d %d %" PRId64, instance->id,
                instance->address ? instance->address : instance->data, instance->port, instance->ssl_port,
                instance->load);
    }
    free(list);
    return status;
}

static pdk_status do_pick(struct call *call)
{
    pdk_instance *instance;
    pdk_status status = pdk_discovery_pick(handle(call), (pdk_pick)number(call, 1), &instance);
    fprintf(call->out, "\t%s", instance ? instance->id : "");
    free(instance);
    return status;
}

static pdk_status do_undiscover(struct call *call)
{
    pdk_discovery_close(handle(call));
    return PDK_OK;
}

pdk_status run_command(const char *name, struct call *call)
{
    static const struct {
        const char *name;
        pdk_status (*run)(struct call *call);
    } commands[] = {
        {"session", do_session},
        {"auth", do_auth},
        {"shutdown", do_shutdown},
        {"starve", do_starve},
        {"open", do_open},
        {"acquire", do_acquire},
        {"release", do_release},
        {"hold", do_hold},
        {"guarded_set", do_guarded_set},
        {"cancel", do_cancel},
        {"close", do_close},
        {"lock_in_namespace", do_lock_in_namespace},
        {"list", do_list},
        {"join", do_join},
        {"lead", do_lead},
        {"leader_token", do_leader_token},
        {"leader_set", do_leader_set},
        {"leads_until", do_leads_until},
        {"observe", do_observe},
        {"unobserve", do_unobserve},
        {"leave", do_leave},
        {"cache", do_cache},
        {"cache_for_one_call", do_cache_for_one_call},
        {"cached_node", do_cached_node},
        {"cached_nodes", do_cached_nodes},
        {"is_current", do_is_current},
        {"uncache", do_uncache},
        {"register", do_register},
        {"register_address", do_register_address},
        {"set", do_set},
        {"set_load", do_set_load},
        {"unregister", do_unregister},
        {"discover", do_discover},
        {"instances", do_instances},
        {"pick", do_pick},
        {"undiscover", do_undiscover},
    };
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        if (strcmp(commands[i].name, name) == 0) {
            return commands[i].run(call);
        }
    }
    errx(2, "no such command: %s", name);
}
