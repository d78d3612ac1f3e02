/* Blocking and asynchronous calls. */
#include "client/request.h"

#include <semaphore.h>
#include <stdlib.h>

struct blocked {
    struct outcome outcome;
    sem_t done;
};

struct submitted {
    struct outcome outcome;
    pdk_result_cb callback;
    void *arg;
};

static pdk_status start(pdk_client *handle, const pdk_op *op, pdk_deadline deadline, struct outcome *outcome)
{
    if (handle == NULL) {
        (void)client_fail(PDK_INVALID, "the client is NULL");
        return PDK_INVALID;
    }
    struct client *client = handle->client;
    struct request *request;
    pdk_status status = client_request_new(client, handle->prefix, op, deadline, &request);
    if (status == PDK_OK) {
        client_lock(client);
        status = client_request_enqueue(client, request, outcome);
        client_unlock(client);
    }
    return status;
}

static void unblock(struct client_task *task)
{
    (void)sem_post(&CONTAINER_OF(task, struct blocked, outcome.task)->done);
}

/* The network thread keeps the deadline. Once it wakes the caller, that needs no lock and no client. */
static pdk_status wait_for(pdk_client *client, const pdk_op *op, pdk_deadline deadline, pdk_result **result)
{
    struct blocked blocked = {.outcome = {.task.run = unblock, .thread = CLIENT_NETWORK_THREAD}};
    (void)sem_init(&blocked.done, 0, 0);
    pdk_status status = start(client, op, deadline, &blocked.outcome);
    if (status == PDK_OK) {
        while (sem_wait(&blocked.done) != 0) {
            /* A signal's handler ran. */
        }
        status = blocked.outcome.status;
        *result = blocked.outcome.result;
        if (status != PDK_OK) {
            (void)client_fail(status, "%s", *result ? (*result)->error : pdk_status_name(status));
        }
    }
    (void)sem_destroy(&blocked.done);
    return status;
}

pdk_status pdk_call(pdk_client *client, const pdk_op *op, pdk_deadline deadline, pdk_result **result)
{
    pdk_result *made = NULL;
    int cancel_state = client_put_off_cancel();
    pdk_status status = client && client_is_on(client, CLIENT_NETWORK_THREAD)
                            ? client_fail(PDK_INVALID, "the network thread cannot wait for itself")
                            : wait_for(client, op, deadline, &made);
    client_allow_cancel(cancel_state);
    if (result == NULL || (status != PDK_OK && made && made->part_count == 0)) {
        pdk_result_free(made);
        made = NULL;
    }
    if (result) {
        *result = made;
    }
    return status;
}

static void call_back(struct client_task *task)
{
    struct submitted *submitted = CONTAINER_OF(task, struct submitted, outcome.task);
    pdk_result *result = submitted->outcome.result;
    if (submitted->callback && result) {
        submitted->callback(submitted->arg, result);
    } else if (submitted->callback) {
        pdk_status status = submitted->outcome.status;
        submitted->callback(submitted->arg,
                            &(pdk_result){.status = status, .error = pdk_status_name(status)});
    }
    pdk_result_free(result);
    free(submitted);
}

static pdk_status submit(pdk_client *client, const pdk_op *op, pdk_deadline deadline,
                         enum client_thread thread, pdk_result_cb callback, void *arg)
{
    struct submitted *submitted = malloc(sizeof *submitted);
    if (submitted == NULL) {
        return client_fail(PDK_NO_MEMORY, "out of memory");
    }
    *submitted = (struct submitted){{.task.run = call_back, .thread = thread}, callback, arg};
    pdk_status status = start(client, op, deadline, &submitted->outcome);
    if (status != PDK_OK) {
        free(submitted);
    }
    return status;
}

pdk_status pdk_submit(pdk_client *client, const pdk_op *op, pdk_deadline deadline, pdk_result_cb callback,
                      void *arg)
{
    enum client_thread thread = callback ? CLIENT_CALLBACK_THREAD : CLIENT_NETWORK_THREAD;
    return submit(client, op, deadline, thread, callback, arg);
}

pdk_status client_urgent_submit(pdk_client *client, const pdk_op *op, pdk_deadline deadline,
                                pdk_result_cb callback, void *arg)
{
    return submit(client, op, deadline, CLIENT_NETWORK_THREAD, callback, arg);
}

static pdk_status call_for_stat(pdk_client *client, const pdk_op *op, pdk_deadline deadline, pdk_stat *stat)
{
    pdk_result *result;
    pdk_status status = pdk_call(client, op, deadline, &result);
    if (stat) {
        *stat = result ? result->stat : (pdk_stat){0};
    }
    pdk_result_free(result);
    return status;
}

pdk_status pdk_create(pdk_client *client, const char *path, const void *data, size_t data_len, unsigned flags,
                      pdk_deadline deadline, pdk_result **result)
{
    pdk_op op = pdk_op_of(PDK_OP_CREATE, path);
    op.data = data;
    op.data_len = data_len;
    op.flags = flags;
    return pdk_call(client, &op, deadline, result);
}

pdk_status pdk_delete(pdk_client *client, const char *path, int32_t version, unsigned flags,
                      pdk_deadline deadline)
{
    pdk_op op = pdk_op_of(PDK_OP_DELETE, path);
    op.version = version;
    op.flags = flags;
    return pdk_call(client, &op, deadline, NULL);
}

pdk_status pdk_set(pdk_client *client, const char *path, const void *data, size_t data_len, int32_t version,
                   pdk_deadline deadline, pdk_stat *stat)
{
    pdk_op op = pdk_op_of(PDK_OP_SET, path);
    op.data = data;
    op.data_len = data_len;
    op.version = version;
    return call_for_stat(client, &op, deadline, stat);
}

pdk_status pdk_exists(pdk_client *client, const char *path, pdk_watcher *watcher, pdk_deadline deadline,
                      pdk_stat *stat)
{
    pdk_op op = pdk_op_of(PDK_OP_EXISTS, path);
    op.watcher = watcher;
    return call_for_stat(client, &op, deadline, stat);
}

pdk_status pdk_get(pdk_client *client, const char *path, pdk_watcher *watcher, pdk_deadline deadline,
                   pdk_result **result)
{
    pdk_op op = pdk_op_of(PDK_OP_GET, path);
    op.watcher = watcher;
    return pdk_call(client, &op, deadline, result);
}

pdk_status pdk_children(pdk_client *client, const char *path, pdk_watcher *watcher, pdk_deadline deadline,
                        pdk_result **result)
{
    pdk_op op = pdk_op_of(PDK_OP_CHILDREN, path);
    op.watcher = watcher;
    return pdk_call(client, &op, deadline, result);
}
