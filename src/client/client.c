/* Opening and closing a client, and what can be asked of its session. */
#include "base/thread.h"
#include "client/encode.h"
#include "client/network.h"
#include "client/result.h"
#include "client/session.h"
#include "client/task_queue.h"
#include "client/waiting.h"
#include "client/watch.h"
#include "login/login.h"

#include <stdlib.h>
#include <unistd.h>

static pdk_status add_digest(struct client *client, const char *digest)
{
    pdk_op op = pdk_op_of(PDK_OP_AUTH, NULL);
    op.scheme = "digest";
    op.data = digest;
    op.data_len = strlen(digest);
    pdk_status status = client_encode_op(&client->credentials, &client->settings, SLICE_NULL, &op);
    if (status == PDK_OK) {
        buf_patch_u32(&client->credentials, FRAME_XID_AT, (uint32_t)WIRE_XID_AUTH);
    }
    return status;
}

static pdk_status set_up(struct client *client, const pdk_options *given)
{
    pdk_options options;
    pdk_status status = client_settings_widen(given, &options);
    if (status == PDK_OK) {
        status = client_settings_read(&client->settings, &options, &client->random);
    }
    if (status != PDK_OK) {
        return status;
    }
    client->root = (pdk_client){.client = client, .prefix = slice_of_text(client->settings.chroot)};
    client->session.timeout_ms = client->settings.session_timeout_ms;
    client->link.why_down = calloc(client->settings.server_count, sizeof *client->link.why_down);
    if (client->link.why_down == NULL) {
        return client_fail(PDK_NO_MEMORY, "out of memory");
    }
    return options.digest ? add_digest(client, options.digest) : PDK_OK;
}

struct client *client_new(const pdk_options *options, pdk_status *status)
{
    struct client *client = malloc(sizeof *client);
    if (client == NULL) {
        *status = client_fail(PDK_NO_MEMORY, "out of memory");
        return NULL;
    }
    *client = (struct client){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .callbacks_due = PTHREAD_COND_INITIALIZER,
        .random = (uintptr_t)client ^ (uint64_t)getpid() << 32 ^ (uint64_t)pdk_after_ms(0),
        .link = {.input.fallible = true, .output.fallible = true, .sasl_token.fallible = true},
        .credentials.fallible = true};
    *status = set_up(client, options);
    if (*status != PDK_OK) {
        client_free(client);
        return NULL;
    }
    return client;
}

void client_free(struct client *client)
{
    client_watch_free_watchers(client);
    LIST_EACH (link, &client->views) {
        free(CONTAINER_OF(link, pdk_client, link));
    }
    if (client->waiting) {
        client_waiting_free(client);
    }
    if (client->network) {
        client_network_free(client->network);
    }
    if (client->credentials.data) {
        explicit_bzero(client->credentials.data, client->credentials.len);
    }
    buf_free(&client->credentials);
    table_free(&client->watches);
    buf_free(&client->link.input);
    buf_free(&client->link.output);
    buf_free(&client->link.sasl_token);
    free(client->link.why_down);
    client_settings_free(&client->settings);
    (void)pthread_cond_destroy(&client->callbacks_due);
    (void)pthread_cond_destroy(&client->changed);
    (void)pthread_mutex_destroy(&client->mutex);
    free(client);
}

static void *network_thread(void *arg)
{
    (void)pthread_setname_np(pthread_self(), "paddock-net");
    client_waiting_serve(arg);
    return NULL;
}

static void *callback_thread(void *arg)
{
    struct client *client = arg;
    (void)pthread_setname_np(pthread_self(), "paddock-call");
    client_lock(client);
    client_queue_serve_callbacks(client);
    client_unlock(client);
    if (client->frees_itself) {
        (void)pthread_detach(pthread_self());
        (void)pthread_join(client->queues[CLIENT_NETWORK_THREAD].thread, NULL);
        client_free(client);
    }
    return NULL;
}

static pdk_status start_threads(struct client *client)
{
    pthread_t *callbacks = &client->queues[CLIENT_CALLBACK_THREAD].thread;
    pthread_t *network = &client->queues[CLIENT_NETWORK_THREAD].thread;
    /* The mutex keeps each thread from starting its work until both threads' ids are stored. */
    client_lock(client);
    int callbacks_rc = thread_start(callbacks, callback_thread, client);
    int rc = callbacks_rc ? callbacks_rc : thread_start(network, network_thread, client);
    client->stopped = rc != 0;
    client_unlock(client);
    if (rc != 0 && callbacks_rc == 0) {
        (void)pthread_join(*callbacks, NULL);
    }
    return rc == 0 ? PDK_OK : client_fail(PDK_NO_MEMORY, "start a thread: %s", strerrordesc_np(rc));
}

pdk_status client_open_as(const pdk_options *options, struct login *login, bool manages, pdk_client **client)
{
    *client = NULL;
    pdk_status status;
    struct client *made = client_new(options, &status);
    if (made == NULL) {
        login_free(login);
        return status;
    }
    if (login) {
        login_free(made->settings.login);
        made->settings.login = login;
    }
    made->settings.manages = manages;
    status = client_network_new(made);
    if (status == PDK_OK) {
        status = client_waiting_new(made);
    }
    if (status == PDK_OK) {
        status = start_threads(made);
    }
    if (status != PDK_OK) {
        client_free(made);
        return status;
    }
    *client = &made->root;
    return PDK_OK;
}

pdk_status pdk_open(const pdk_options *options, pdk_client **client)
{
    return client ? client_open_as(options, NULL, false, client)
                  : client_fail(PDK_INVALID, "there is no place to put the client");
}

pdk_status pdk_wait_connected(pdk_client *handle, pdk_deadline deadline)
{
    if (handle == NULL) {
        return client_fail(PDK_INVALID, "the client is NULL");
    }
    struct client *client = handle->client;
    pdk_status status = PDK_OK;
    client_lock(client);
    while (client->link.phase != LINK_UP && !client->close_by_ms && !client_session_is_shut_out(client)) {
        if (!client_wait(&client->changed, &client->mutex, deadline)) {
            break;
        }
    }
    if (client->close_by_ms) {
        status = client_fail(PDK_CLOSED, "the client is closed");
    } else if (client->link.phase != LINK_UP) {
        char text[CLIENT_ERROR_BYTES_MAX];
        client_result_explain_unreachable(client, text, sizeof text);
        status = client_fail(client->link.login_failed ? PDK_AUTH_FAILED : PDK_UNREACHABLE, "%s", text);
    }
    client_unlock(client);
    return status;
}

struct slice client_prefix(const pdk_client *client)
{
    return client->prefix;
}

pdk_status pdk_namespace(pdk_client *handle, const char *path, pdk_client **view)
{
    if (view) {
        *view = NULL;
    }
    if (handle == NULL || path == NULL || view == NULL) {
        return client_fail(PDK_INVALID, "a namespace needs a client, a path and a place to be put");
    }
    if (client_check_path("namespace", path) != PDK_OK) {
        return PDK_INVALID;
    }
    size_t added_len = path[1] ? strlen(path) : 0;
    pdk_client *made = malloc(sizeof *made + handle->prefix.len + added_len);
    if (made == NULL) {
        return client_fail(PDK_NO_MEMORY, "out of memory");
    }
    *made =
        (pdk_client){.client = handle->client, .prefix = slice_of(made + 1, handle->prefix.len + added_len)};
    memcpy(mempcpy(made + 1, handle->prefix.data, handle->prefix.len), path, added_len);
    client_lock(made->client);
    list_append(&made->client->views, &made->link);
    client_unlock(made->client);
    *view = made;
    return PDK_OK;
}

static void shut_down(struct client *client)
{
    client_session_shut_down(client, pdk_after_ms(0));
    client_queue_wake(client, CLIENT_NETWORK_THREAD);
}

void pdk_shutdown(pdk_client *handle)
{
    if (handle) {
        struct client *client = handle->client;
        client_lock(client);
        shut_down(client);
        client_unlock(client);
    }
}

void pdk_close(pdk_client *handle)
{
    if (handle == NULL) {
        return;
    }
    struct client *client = handle->client;
    bool waits = false;
    client_lock(client);
    if (handle != &client->root) {
        list_remove(&client->views, &handle->link);
        free(handle);
    } else if (!client->released) {
        waits = !client_queue_is_current(client, CLIENT_CALLBACK_THREAD) &&
                !client_queue_is_current(client, CLIENT_NETWORK_THREAD);
        client->released = true;
        client->frees_itself = !waits;
        shut_down(client);
    }
    client_unlock(client);
    if (waits) {
        int cancel_state = client_put_off_cancel();
        (void)pthread_join(client->queues[CLIENT_NETWORK_THREAD].thread, NULL);
        (void)pthread_join(client->queues[CLIENT_CALLBACK_THREAD].thread, NULL);
        client_free(client);
        client_allow_cancel(cancel_state);
    }
}

struct standing {
    pdk_state state;
    int64_t session_id, last_zxid, heard_at_ms, alive_until_ms;
    int32_t timeout_ms;
    const char *server;
};

static struct standing standing_of(pdk_client *handle)
{
    if (handle == NULL) {
        return (struct standing){.state = PDK_STATE_CLOSED};
    }
    struct client *client = handle->client;
    client_lock(client);
    struct standing standing = {
        .state = client->state,
        .session_id = client->session.id,
        .last_zxid = client->session.last_zxid,
        .heard_at_ms = client->close_by_ms ? 0 : client->session.heard_at_ms,
        .alive_until_ms = client->close_by_ms ? 0 : client->session.alive_until_ms,
        .timeout_ms = client->session.timeout_ms,
        .server = client->link.phase == LINK_UP ? client->settings.servers[client->link.server].name : NULL,
    };
    client_unlock(client);
    return standing;
}

pdk_state pdk_session_state(pdk_client *client)
{
    return standing_of(client).state;
}

int64_t pdk_session_id(pdk_client *client)
{
    return standing_of(client).session_id;
}

int32_t pdk_session_timeout_ms(pdk_client *client)
{
    return standing_of(client).timeout_ms;
}

pdk_deadline pdk_session_alive_until(pdk_client *client, int64_t session_id)
{
    struct standing standing = standing_of(client);
    return standing.session_id == session_id ? standing.alive_until_ms : 0;
}

pdk_deadline client_sure_until(pdk_client *client, int64_t session_id)
{
    struct standing standing = standing_of(client);
    bool heard = standing.session_id == session_id && standing.heard_at_ms != 0;
    return heard ? standing.heard_at_ms + standing.timeout_ms - standing.timeout_ms / 3 : 0;
}

int64_t pdk_last_zxid(pdk_client *client)
{
    return standing_of(client).last_zxid;
}

const char *pdk_current_server(pdk_client *client)
{
    return standing_of(client).server;
}
