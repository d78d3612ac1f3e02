/* The client's libuv loop. Callbacks from the stream only feed the session (session.c). After them, one turn
 * advances the session, runs the network thread's tasks and writes all new output with one call. */
#include "client/network.h"

#include "client/request.h"
#include "client/session.h"
#include "client/task_queue.h"
#include "net/net.h"

#include <stdlib.h>

/* Only this much is written ahead. A request that is still queued can be sent to another server, or fail
 * with a known outcome. */
#define OUTPUT_BYTES_MAX (256 * KIB)
enum { PROBE_EVERY_MS = 2000 };

struct network {
    struct client *client;
    uv_loop_t loop;
    uv_async_t wake;
    struct net *net;
    struct net_stream *stream;
    uint64_t link_number;        /* that `stream` is for */
    struct buf writing;          /* swapped with the link's output, to write without the mutex */
    struct login_attempt *login; /* on that stream */

    /* While on a read-only server, the others are asked in turn whether they take writes. */
    struct net_stream *probe;
    size_t probed_server;
    int64_t probe_at_ms;
};

/* A turn follows whatever happens in the loop, so other threads need not wake it meanwhile. */
static struct client *enter(struct network *network)
{
    client_lock(network->client);
    network->client->queues[CLIENT_NETWORK_THREAD].awake = true;
    return network->client;
}

static void close_stream(struct net_stream **stream)
{
    if (*stream) {
        net_close(*stream);
        *stream = NULL;
    }
}

static struct net_stream *dial(struct network *network, size_t index, const struct net_handlers *handlers)
{
    const struct settings *settings = &network->client->settings;
    const struct server *server = &settings->servers[index];
    return net_connect(network->net, server->host, server->port, settings->tls, handlers, network);
}

static void stream_opened(void *arg)
{
    struct client *client = enter(arg);
    client_session_opened(client, pdk_after_ms(0));
    client_unlock(client);
}

static void stream_received(void *arg, struct slice bytes)
{
    struct client *client = enter(arg);
    client_session_received(client, bytes, pdk_after_ms(0));
    client_unlock(client);
}

static void stream_ended(void *arg, const char *why)
{
    struct client *client = enter(arg);
    if (why == NULL) {
        why =
            client->link.phase == LINK_UP
                ? "the server closed the connection"
                : "it hung up at the handshake, as a server does that has no quorum, is full or expects TLS";
    }
    client_session_drop(client, why, pdk_after_ms(0));
    client_unlock(client);
}

static void probe_opened(void *arg)
{
    net_write(((struct network *)arg)->probe, SLICE_LITERAL("isro"));
}

static void probe_received(void *arg, struct slice bytes)
{
    struct network *network = arg;
    struct client *client = enter(network);
    if (slice_starts_with(bytes, SLICE_LITERAL("rw")) && client->state == PDK_STATE_READ_ONLY) {
        client_session_move(client, network->probed_server, pdk_after_ms(0));
    }
    client_unlock(client);
    close_stream(&network->probe);
}

static void probe_ended(void *arg, const char *why)
{
    (void)why;
    close_stream(&((struct network *)arg)->probe);
}

/* Returns when the next is due. */
static int64_t probe(struct network *network, int64_t now_ms)
{
    static const struct net_handlers handlers = {probe_opened, probe_received, NULL, probe_ended};
    const struct client *client = network->client;
    size_t count = client->settings.server_count;
    if (client->state != PDK_STATE_READ_ONLY || count == 1) {
        close_stream(&network->probe);
        return INT64_MAX;
    }
    if (now_ms >= network->probe_at_ms) {
        close_stream(&network->probe);
        do {
            network->probed_server = (network->probed_server + 1) % count;
        } while (network->probed_server == client->link.server);
        network->probe = dial(network, network->probed_server, &handlers);
        network->probe_at_ms = now_ms + PROBE_EVERY_MS;
    }
    return network->probe_at_ms;
}

/* False if there was no memory for the stream that the link asks for. */
static bool follow_link(struct network *network)
{
    static const struct net_handlers handlers = {stream_opened, stream_received, NULL, stream_ended};
    const struct link *link = &network->client->link;
    bool wanted = client_session_wants_stream(link);
    if (!wanted || link->number != network->link_number) {
        close_stream(&network->stream);
    }
    if (wanted && network->stream == NULL) {
        network->link_number = link->number;
        network->stream = dial(network, link->server, &handlers);
    }
    return !wanted || network->stream != NULL;
}

static void login_stepped(void *arg, struct login_step step)
{
    struct client *client = enter(arg);
    client_session_login_stepped(client, step, pdk_after_ms(0));
    client_unlock(client);
}

/* False if the login's next step could not be started. A turn comes between the logins of two links. */
static bool follow_login(struct network *network)
{
    const struct settings *settings = &network->client->settings;
    struct link *link = &network->client->link;
    if (link->phase != LINK_LOGGING_IN) {
        login_attempt_end(network->login);
        network->login = NULL;
    } else if (network->login == NULL) {
        struct login_request request = {LOGIN_FOR_CLIENTS, settings->servers[link->server].host, NULL,
                                        login_stepped, network};
        network->login = login_attempt_start(settings->login, &network->loop, &request);
        return network->login != NULL;
    } else if (link->sasl_turn == SASL_TOKEN_RECEIVED) {
        link->sasl_turn = SASL_OUR_TURN;
        return login_attempt_receive(network->login, buf_slice(&link->sasl_token));
    }
    return true;
}

static bool has_nothing_left(const struct client *client)
{
    const struct task_queue *callbacks = &client->queues[CLIENT_CALLBACK_THREAD];
    return client->released && client->link.phase == LINK_FINISHED && !client->has_guest &&
           client->queues[CLIENT_NETWORK_THREAD].count == 0 && callbacks->count == 0 && !callbacks->awake;
}

static bool is_backed_up(const struct network *network)
{
    return network->stream == NULL || net_backlog(network->stream) > 0;
}

/* With the mutex. Returns when the next turn is due. */
static int64_t plan_turn(struct network *network)
{
    struct client *client = network->client;
    client_queue_run(client, CLIENT_NETWORK_THREAD);
    int64_t now_ms = pdk_after_ms(0);
    int64_t due_ms = client_session_advance(client, is_backed_up(network) ? 0 : OUTPUT_BYTES_MAX, now_ms);
    if (!follow_login(network)) {
        client_session_drop(client, LOGIN_NO_THREAD, now_ms);
        due_ms = now_ms;
    }
    if (!follow_link(network)) {
        client_session_drop(client, "out of memory", now_ms);
        due_ms = now_ms;
    }
    int64_t probe_due_ms = probe(network, now_ms);
    bool more_to_send = client->link.phase == LINK_UP && !list_empty(&client->unsent) &&
                        !is_backed_up(network) &&
                        !CONTAINER_OF(client->unsent.first, struct request, link)->lookup;
    bool more_to_run = client->queues[CLIENT_NETWORK_THREAD].count > 0;
    return more_to_send || more_to_run ? now_ms : MIN(due_ms, probe_due_ms);
}

int64_t client_network_run(struct network *network, enum network_input input)
{
    if (input == NETWORK_POLL_ALL || is_backed_up(network)) {
        (void)uv_run(&network->loop, UV_RUN_NOWAIT);
    } else {
        uv_update_time(&network->loop);
        if (input == NETWORK_READ_SOCKET) {
            net_read(network->stream);
        }
    }
    struct client *client = enter(network);
    int64_t due_ms = plan_turn(network);
    struct buf output = client->link.output;
    client->link.output = network->writing;
    network->writing = output;
    client->queues[CLIENT_NETWORK_THREAD].awake = false;
    bool stopped = client->stopped = has_nothing_left(client);
    struct task_queue *callbacks = &client->queues[CLIENT_CALLBACK_THREAD];
    bool wake_callbacks = stopped || (callbacks->count > 0 && !callbacks->awake);
    callbacks->awake |= wake_callbacks;
    client_unlock(client);

    if (output.len > 0) {
        net_write(network->stream, buf_slice(&output));
        network->writing.len = 0;
    }
    if (output.cap > 4 * OUTPUT_BYTES_MAX) {
        buf_free(&network->writing);
    }
    if (wake_callbacks) {
        (void)pthread_cond_signal(&client->callbacks_due);
    }
    int wait_ms = net_loop_timeout_ms(network->net);
    return stopped ? NETWORK_STOPPED : wait_ms < 0 ? due_ms : MIN(due_ms, pdk_after_ms(wait_ms));
}

int client_network_fd(const struct network *network)
{
    return uv_backend_fd(&network->loop);
}

int client_network_link_fd(const struct network *network)
{
    return is_backed_up(network) ? client_network_fd(network) : net_socket(network->stream);
}

pdk_status client_network_new(struct client *client)
{
    struct network *network = calloc(1, sizeof *network);
    if (network == NULL) {
        return client_fail(PDK_NO_MEMORY, "out of memory");
    }
    network->client = client;
    network->writing.fallible = true;
    int rc = uv_loop_init(&network->loop);
    if (rc != 0) {
        goto free_network;
    }
    network->net = net_new(&network->loop);
    rc = network->net ? uv_async_init(&network->loop, &network->wake, NULL) : UV_ENOMEM;
    if (rc != 0) {
        goto close_loop;
    }
    client->network = network;
    client->wake = &network->wake;
    return PDK_OK;

close_loop:
    net_free(network->net);
    (void)uv_loop_close(&network->loop);
free_network:
    free(network);
    return client_fail(PDK_NO_MEMORY, "start the event loop: %s", uv_strerror(rc));
}

void client_network_free(struct network *network)
{
    login_attempt_end(network->login);
    uv_close((uv_handle_t *)&network->wake, NULL);
    (void)uv_run(&network->loop, UV_RUN_DEFAULT);
    net_free(network->net);
    (void)uv_loop_close(&network->loop);
    buf_free(&network->writing);
    free(network);
}
