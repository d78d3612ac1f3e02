/* A job keeps a stack of paths to create or delete, and works through it in rounds of pipelined steps.
 * It lives on the network thread.
 *
 * Each delete is tried as one of the whole subtree. Where the server cannot do that, a page of the node's
 * children is deleted in the same way, and then the node is tried again. */
#include "client/compound.h"

#include "client/result.h"
#include "wire/path.h"
#include "wire/records.h"

#include <stdio.h>
#include <stdlib.h>

enum { ROUND_STEPS_MAX = 256 };

struct job {
    struct client *client;
    struct request *request;
    struct list stack; /* of steps, with its top last */
    size_t steps_out;
    bool has_deleted_top;
    pdk_status status;
    char cause[CLIENT_ERROR_BYTES_MAX];
};

struct step {
    struct outcome outcome;
    struct list_link link;
    struct job *job;
    pdk_op_kind kind;
    bool waits; /* for all that is above it on the stack */
    char path[];
};

static void step_done(struct client_task *task);

bool client_compound_is_needed(const struct client *client, const struct request *request, int32_t code,
                               struct reader body)
{
    if (request->kind == PDK_OP_MULTI) {
        return request->path.data && code == WIRE_OK && wire_read_multi_header(&body).opcode == WIRE_ERROR &&
               reader_i32(&body) == WIRE_NO_NODE;
    }
    if (request->kind == PDK_OP_CREATE && code == WIRE_NO_NODE) {
        bool in_view = request->prefix_len > client->root.prefix.len;
        return (request->flags & (PDK_PARENTS | PDK_CONTAINER_PARENTS | CLIENT_RECIPE)) ||
               (in_view && wire_path_parent(request->path).len <= request->prefix_len);
    }
    return (request->flags & PDK_RECURSIVE) && code == WIRE_NOT_EMPTY;
}

static void fail(struct job *job, pdk_status status, const char *cause)
{
    if (job->status == PDK_OK) {
        job->status = status;
        (void)snprintf(job->cause, sizeof job->cause, "%s", cause);
    }
}

/* `name` may be NULL. */
static void push(struct job *job, pdk_op_kind kind, struct slice path, const char *name)
{
    size_t path_bytes = path.len + (name ? 1 + strlen(name) : 0) + 1;
    struct step *step = malloc(sizeof *step + path_bytes);
    if (step == NULL) {
        fail(job, PDK_NO_MEMORY, "out of memory");
        return;
    }
    *step = (struct step){.outcome = {.task.run = step_done, .thread = CLIENT_NETWORK_THREAD},
                          .job = job,
                          .kind = kind,
                          .waits = name == NULL && kind != PDK_OP_CHILDREN_PAGE};
    (void)snprintf(step->path, path_bytes, "%.*s%s%s", SLICE_ARGS(path), name ? "/" : "", name ? name : "");
    list_append(&job->stack, &step->link);
}

static bool makes_container(const struct job *job, size_t path_len)
{
    return path_len > job->client->root.prefix.len &&
           (path_len <= job->request->prefix_len ||
            (job->request->flags & (PDK_CONTAINER_PARENTS | CLIENT_RECIPE)));
}

static pdk_status send_step(struct job *job, struct step *step)
{
    size_t path_len = strlen(step->path);
    pdk_op op = pdk_op_of(step->kind, step->path);
    op.session_id = job->request->session_id;
    if (step->kind == PDK_OP_CREATE) {
        op.data = "";
        op.flags = makes_container(job, path_len) ? PDK_CONTAINER : 0;
    } else if (step->kind == PDK_OP_CHILDREN_PAGE) {
        op.limit = WIRE_PAGE_NAMES_MAX;
    } else if (path_len == job->request->path.len) {
        struct reader body = reader_of(slice_from(buf_slice(&job->request->frame), FRAME_BODY_AT));
        (void)reader_sized(&body);
        op.version = reader_i32(&body);
    }
    struct request *request;
    pdk_status status = client_request_new(job->client, SLICE_NULL, &op, job->request->deadline, &request);
    if (status != PDK_OK) {
        return status;
    }
    request->prefix_len = path_len > job->request->prefix_len ? job->request->prefix_len : 0;
    return client_request_enqueue(job->client, request, &step->outcome);
}

static void finish(struct job *job)
{
    struct request *request = job->request;
    LIST_EACH (link, &job->stack) {
        free(CONTAINER_OF(link, struct step, link));
    }
    if (job->status != PDK_OK) {
        client_request_fail(job->client, request, job->status, job->cause);
    } else if (job->has_deleted_top) {
        struct reader nothing = reader_of(SLICE_NULL);
        (void)client_request_answer(job->client, request, WIRE_OK, &nothing);
    } else {
        client_request_enqueue_again(job->client, request);
    }
    free(job);
}

static void start_round(struct job *job)
{
    while (job->status == PDK_OK && !list_empty(&job->stack) && job->steps_out < ROUND_STEPS_MAX) {
        struct step *step = CONTAINER_OF(job->stack.last, struct step, link);
        if (step->waits && job->steps_out > 0) {
            break;
        }
        pdk_status status = send_step(job, step);
        if (status != PDK_OK) {
            fail(job, status, pdk_error());
            break;
        }
        list_remove(&job->stack, &step->link);
        job->steps_out++;
    }
    if (job->steps_out == 0) {
        finish(job);
    }
}

/* Pushes what must follow. False if the job cannot go on. */
static bool follow_up(struct job *job, const struct step *step, pdk_status status)
{
    struct slice path = slice_of_text(step->path);
    if (step->kind == PDK_OP_CREATE) {
        /* Making a parent twice does no harm, so this one write is repeated. */
        if (status == PDK_NO_NODE || status == PDK_OUTCOME_UNKNOWN) {
            push(job, PDK_OP_CREATE, path, NULL);
            if (status == PDK_NO_NODE) {
                push(job, PDK_OP_CREATE, wire_path_parent(path), NULL);
            }
            return true;
        }
        return status == PDK_OK || status == PDK_NODE_EXISTS;
    }
    bool is_top = path.len == job->request->path.len;
    if (step->kind == PDK_OP_DELETE_SUBTREE) {
        job->has_deleted_top = is_top && status == PDK_OK;
        if (status == PDK_UNIMPLEMENTED || status == PDK_TOO_LARGE) {
            push(job, PDK_OP_CHILDREN_PAGE, path, NULL);
            return true;
        }
    } else if (status == PDK_OK) {
        if (!is_top) { /* The top is left to the request itself. */
            push(job, PDK_OP_DELETE_SUBTREE, path, NULL);
        }
        for (size_t i = 0; i < step->outcome.result->name_count; i++) {
            push(job, PDK_OP_DELETE_SUBTREE, path, step->outcome.result->names[i]);
        }
    }
    return status == PDK_OK || status == PDK_NO_NODE;
}

static void step_done(struct client_task *task)
{
    struct step *step = CONTAINER_OF(task, struct step, outcome.task);
    struct job *job = step->job;
    struct client *client = job->client;
    if (!follow_up(job, step, step->outcome.status)) {
        fail(job, step->outcome.status, step->outcome.result ? step->outcome.result->error : "out of memory");
    }
    pdk_result_free(step->outcome.result);
    free(step);
    if (--job->steps_out == 0) {
        client_lock(client);
        start_round(job);
        client_unlock(client);
    }
}

void client_compound_start(struct client *client, struct request *request)
{
    struct job *job = malloc(sizeof *job);
    if (job == NULL) {
        client_request_fail(client, request, PDK_NO_MEMORY, "out of memory");
        return;
    }
    *job = (struct job){.client = client, .request = request};
    if (request->kind != PDK_OP_DELETE) {
        push(job, PDK_OP_CREATE, wire_path_parent(request->path), NULL);
    } else {
        push(job, PDK_OP_DELETE_SUBTREE, request->path, NULL);
    }
    start_round(job);
}
