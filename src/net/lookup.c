/* getaddrinfo cannot be interrupted. libuv runs two calls at once in the whole process, and waits for them at
 * exit. So each query here has a detached thread, which nobody waits for.
 *
 * Look-ups of one host and port share a query, so retries of a name that hangs add no threads. An answer that
 * was slow to come is kept for a while, or a caller whose time limit is shorter would never get one. */
#include "net/lookup.h"

#include "base/clock.h"
#include "base/thread.h"
#include "net/stream.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    SLOW_ANSWER_MS = 250,
    SLOW_ANSWER_KEPT_MS = 30000, /* as long as Java keeps every answer */
};

struct query {
    struct list_link link; /* in the net's list, which only the loop touches */
    uint16_t port;

    pthread_mutex_t mutex; /* guards the rest, of which the answer never changes once it is there */
    unsigned references;   /* the thread, the net's list, and each look-up */
    struct list lookups;
    uint64_t usable_until_ms;
    bool answered;
    int code;
    struct addrinfo *addresses;

    char host[];
};

struct net_lookup {
    struct list_link link;
    struct query *query;
    uv_async_t answered;
    net_lookup_done done;
    void *arg;
};

int net_resolve(const char *host, uint16_t port, int flags, struct addrinfo **addresses)
{
    char service[sizeof "65535"];
    (void)snprintf(service, sizeof service, "%u", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | flags};
    return getaddrinfo(host, service, &hints, addresses);
}

bool net_is_address(const char *host)
{
    struct addrinfo *address = NULL;
    int code = getaddrinfo(host, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &address);
    uv_freeaddrinfo(address);
    return code == 0;
}

static void release(struct query *query)
{
    (void)pthread_mutex_lock(&query->mutex);
    bool last = --query->references == 0;
    (void)pthread_mutex_unlock(&query->mutex);
    if (last) {
        uv_freeaddrinfo(query->addresses);
        (void)pthread_mutex_destroy(&query->mutex);
        free(query);
    }
}

static void *run_query(void *arg)
{
    struct query *query = arg;
    struct addrinfo *addresses = NULL;
    uint64_t start_ms = clock_ms(CLOCK_MONOTONIC);
    int code = net_resolve(query->host, query->port, 0, &addresses);
    uint64_t end_ms = clock_ms(CLOCK_MONOTONIC);

    (void)pthread_mutex_lock(&query->mutex);
    query->answered = true;
    query->code = code;
    query->addresses = addresses;
    query->usable_until_ms =
        code == 0 && end_ms - start_ms >= SLOW_ANSWER_MS ? end_ms + SLOW_ANSWER_KEPT_MS : 0;
    LIST_EACH (link, &query->lookups) {
        (void)uv_async_send(&CONTAINER_OF(link, struct net_lookup, link)->answered);
    }
    (void)pthread_mutex_unlock(&query->mutex);
    release(query);
    return NULL;
}

static struct query *start_query(struct net *net, const char *host, uint16_t port)
{
    size_t host_size = strlen(host) + 1;
    struct query *query = malloc(sizeof *query + host_size);
    if (query == NULL) {
        return NULL;
    }
    *query = (struct query){
        .port = port, .mutex = PTHREAD_MUTEX_INITIALIZER, .references = 2, .usable_until_ms = UINT64_MAX};
    memcpy(query->host, host, host_size);

    pthread_t thread;
    if (thread_start(&thread, run_query, query) != 0) {
        free(query);
        return NULL;
    }
    (void)pthread_detach(thread);
    list_append(&net->queries, &query->link);
    return query;
}

/* Drops the queries that are of no more use, on the way. */
static struct query *find_query(struct net *net, const char *host, uint16_t port)
{
    struct query *found = NULL;
    LIST_EACH (link, &net->queries) {
        struct query *query = CONTAINER_OF(link, struct query, link);
        (void)pthread_mutex_lock(&query->mutex);
        bool usable = clock_ms(CLOCK_MONOTONIC) < query->usable_until_ms;
        (void)pthread_mutex_unlock(&query->mutex);
        if (!usable) {
            list_remove(&net->queries, link);
            release(query);
        } else if (query->port == port && strcmp(query->host, host) == 0) {
            found = query;
        }
    }
    return found;
}

static void on_answered(uv_async_t *handle)
{
    struct net_lookup *lookup = handle->data;
    struct query *query = lookup->query;
    (void)pthread_mutex_lock(&query->mutex);
    int code = query->code;
    const struct addrinfo *addresses = query->addresses;
    (void)pthread_mutex_unlock(&query->mutex);
    lookup->done(lookup->arg, code, addresses);
}

struct net_lookup *net_lookup_start(struct net *net, const char *host, uint16_t port, net_lookup_done done,
                                    void *arg)
{
    struct query *query = find_query(net, host, port);
    query = query ? query : start_query(net, host, port);
    struct net_lookup *lookup = query ? malloc(sizeof *lookup) : NULL;
    if (lookup == NULL) {
        return NULL;
    }
    *lookup = (struct net_lookup){.query = query, .done = done, .arg = arg};
    if (uv_async_init(net->loop, &lookup->answered, on_answered) != 0) {
        free(lookup);
        return NULL;
    }
    lookup->answered.data = lookup;

    (void)pthread_mutex_lock(&query->mutex);
    query->references++;
    list_append(&query->lookups, &lookup->link);
    if (query->answered) {
        (void)uv_async_send(&lookup->answered);
    }
    (void)pthread_mutex_unlock(&query->mutex);
    return lookup;
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void net_lookup_close(struct net_lookup *lookup)
{
    struct query *query = lookup->query;
    (void)pthread_mutex_lock(&query->mutex);
    list_remove(&query->lookups, &lookup->link);
    (void)pthread_mutex_unlock(&query->mutex);
    release(query);
    uv_close((uv_handle_t *)&lookup->answered, on_closed);
}

void net_lookups_forget(struct net *net)
{
    LIST_EACH (link, &net->queries) {
        list_remove(&net->queries, link);
        release(CONTAINER_OF(link, struct query, link));
    }
}
