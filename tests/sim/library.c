#include "library.h"

#include "base/random.h"
#include "client/session.h"
#include "client/task_queue.h"

/* The library takes a time of 0 for none. */
enum { FIRST_MS = 1000000 };

static const uint64_t *clock_us;
static uint64_t *random_state;

void library_use(const uint64_t *now_us, uint64_t *random)
{
    clock_us = now_us;
    random_state = random;
}

pdk_deadline __wrap_pdk_after_ms(int64_t ms);
int __wrap_getentropy(void *bytes, size_t count);

pdk_deadline __wrap_pdk_after_ms(int64_t ms)
{
    return FIRST_MS + (int64_t)(*clock_us / 1000) + ms;
}

int __wrap_getentropy(void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        ((uint8_t *)bytes)[i] = (uint8_t)random_next(random_state);
    }
    return 0;
}

pdk_client *library_open(size_t server_count, int32_t timeout_ms)
{
    /* All have one name, so it does not matter that they are shuffled before the seed can be set. */
    struct buf servers = {0};
    for (size_t i = 0; i < server_count; i++) {
        buf_put_slice(&servers, SLICE_LITERAL("host,"));
    }
    buf_put_u8(&servers, '\0');
    pdk_options options = pdk_options_of((const char *)servers.data);
    options.session_timeout_ms = timeout_ms;
    pdk_status status;
    struct client *client = client_new(&options, &status);
    ASSERT(client != NULL);
    buf_free(&servers);
    client->random = random_next(random_state);
    client->queues[CLIENT_NETWORK_THREAD].thread = pthread_self();
    return &client->root;
}

/* Returns when more is due. */
static int64_t run(struct client *client, int64_t now_ms)
{
    int64_t due_ms;
    client_lock(client);
    do {
        client_queue_run(client, CLIENT_NETWORK_THREAD);
        client_session_opened(client, now_ms);
        due_ms = client_session_advance(client, SIZE_MAX, now_ms);
    } while (client->queues[CLIENT_NETWORK_THREAD].count > 0 || client->link.phase == LINK_DIALING);
    client_unlock(client);
    return due_ms;
}

struct library_wish library_take_turn(pdk_client *handle)
{
    struct link *link = &handle->client->link;
    int64_t due_ms = run(handle->client, pdk_after_ms(0));
    struct library_wish wish = {client_session_wants_stream(link) ? link->number : 0, link->server,
                                buf_slice(&link->output),
                                due_ms == INT64_MAX ? UINT64_MAX : (uint64_t)(due_ms - FIRST_MS) * 1000};
    link->output.len = 0;
    return wish;
}

void library_receive(pdk_client *handle, struct slice bytes)
{
    client_lock(handle->client);
    client_session_received(handle->client, bytes, pdk_after_ms(0));
    client_unlock(handle->client);
}

void library_lose_connection(pdk_client *handle, const char *why)
{
    client_lock(handle->client);
    client_session_drop(handle->client, why, pdk_after_ms(0));
    client_unlock(handle->client);
}

void library_kill(pdk_client *handle)
{
    struct client *client = handle->client;
    pdk_shutdown(handle);
    (void)run(client, client->close_by_ms);
    client_free(client);
}
