/* A request waits in the client's unsent queue, moves to the sent queue when it is written, and ends when
 * its reply comes. Replies come in the order of the requests.
 *
 * If the connection is lost, a read is queued again. A write that was sent fails with an unknown outcome,
 * since the server may have applied it. A caller may stop waiting at any time; a request that was sent
 * then stays in its queue, to be matched with its reply. */
#include "client/request.h"

#include "client/compound.h"
#include "client/inherit.h"
#include "client/result.h"
#include "client/session.h"
#include "client/status.h"
#include "client/task_queue.h"
#include "client/watch.h"
#include "wire/records.h"

#include <stdio.h>
#include <stdlib.h>

enum { REQUESTS_MAX = 1 << 18 };
#define REQUEST_BYTES_MAX (256 * MIB)
#define CREDENTIALS_BYTES_MAX MIB

static struct request *request_at(struct list_link *link)
{
    return CONTAINER_OF(link, struct request, link);
}

static void move_to(struct client *client, struct request *request, struct list *queue)
{
    if (request->queue) {
        list_remove(request->queue, &request->link);
        client->request_count--;
        client->request_bytes -= request->frame.len;
    }
    request->queue = queue;
    if (queue) {
        list_append(queue, &request->link);
        client->request_count++;
        client->request_bytes += request->frame.len;
    } else {
        client_alarm_cancel(&client->alarms, &request->alarm);
    }
}

static void free_request(struct client *client, struct request *request)
{
    move_to(client, request, NULL);
    if (request->lookup) {
        client_inherit_abandon(request->lookup);
    }
    if (request->watch) {
        client_watch_discard(client, request->watch);
    }
    if (request->kind == PDK_OP_AUTH) {
        explicit_bzero(request->frame.data, request->frame.len);
    }
    buf_free(&request->frame);
    free(request);
}

/* Takes `result`, which is NULL for want of memory. */
static void tell(struct client *client, struct request *request, pdk_status status, pdk_result *result)
{
    struct outcome *outcome = request->outcome;
    if (outcome == NULL) {
        pdk_result_free(result);
        return;
    }
    request->outcome = NULL;
    outcome->status = status;
    outcome->result = result;
    client_queue_post(client, outcome->thread, &outcome->task);
}

static void tell_failure(struct client *client, struct request *request, pdk_status status, const char *cause)
{
    tell(client, request, status, request->outcome ? client_result_of_failure(request, status, cause) : NULL);
}

static void tell_unanswered(struct client *client, struct request *request, pdk_status status,
                            const char *cause)
{
    char text[CLIENT_ERROR_BYTES_MAX];
    if (client_encode_rules(request->kind)->writes) {
        (void)snprintf(text, sizeof text, "%s; it may or may not have been applied", cause);
        tell_failure(client, request, PDK_OUTCOME_UNKNOWN, text);
    } else {
        tell_failure(client, request, status, cause);
    }
}

void client_request_fail(struct client *client, struct request *request, pdk_status status, const char *cause)
{
    tell_failure(client, request, status, cause);
    free_request(client, request);
}

void client_request_fail_sent(struct client *client, struct request *request, pdk_status status,
                              const char *cause)
{
    tell_unanswered(client, request, status, cause);
    free_request(client, request);
}

static void deadline_passed(struct client *client, struct alarm *alarm)
{
    struct request *request = CONTAINER_OF(alarm, struct request, alarm);
    if (request->queue != &client->unsent) { /* It keeps its place, to match the reply. */
        tell_unanswered(client, request, PDK_TIMEOUT, "no answer came before the deadline");
    } else if (client->link.phase == LINK_UP) {
        client_request_fail(client, request, PDK_TIMEOUT, "the deadline passed before it could be sent");
    } else {
        char cause[CLIENT_ERROR_BYTES_MAX];
        client_result_explain_unreachable(client, cause, sizeof cause);
        client_request_fail(client, request, PDK_UNREACHABLE, cause);
    }
}

static struct slice path_in_frame(const struct request *request)
{
    struct reader body = reader_of(slice_from(buf_slice(&request->frame), FRAME_BODY_AT));
    if (request->kind == PDK_OP_MULTI && (request->flags & CLIENT_RECIPE)) {
        return wire_read_multi_header(&body).opcode == WIRE_CREATE2 ? reader_sized(&body) : SLICE_NULL;
    }
    if (!client_encode_rules(request->kind)->has_path && request->kind != PDK_OP_GET_CONFIG) {
        return SLICE_NULL;
    }
    if (request->kind == PDK_OP_CHECK) {
        (void)wire_read_multi_header(&body);
    }
    return reader_sized(&body);
}

pdk_status client_request_new(struct client *client, struct slice prefix, const pdk_op *op,
                              pdk_deadline deadline, struct request **request)
{
    struct request made = {.deadline = deadline, .frame.fallible = true, .alarm.ring = deadline_passed};
    pdk_status status = client_encode_op(&made.frame, &client->settings, prefix, op);
    if (status != PDK_OK) {
        goto free_frame;
    }
    made.kind = op->kind;
    made.flags = op->flags;
    made.session_id = op->session_id;
    made.removes = op->watch;
    made.prefix_len = op->kind == PDK_OP_GET_CONFIG || (op->flags & CLIENT_ABSOLUTE) ? 0 : prefix.len;
    made.path = path_in_frame(&made);
    made.lacks_acl = client_inherit_is_needed(&made);
    *request = malloc(sizeof made);
    if (*request == NULL) {
        status = client_fail(PDK_NO_MEMORY, "out of memory");
        goto free_frame;
    }
    if (op->watcher) {
        pdk_watch_kind kind = op->kind == PDK_OP_ADD_WATCH ? op->watch : client_encode_rules(op->kind)->sets;
        status = client_watch_new(client, op->watcher, kind, made.path, made.prefix_len, &made.watch);
        if (status != PDK_OK) {
            free(*request);
            goto free_frame;
        }
    }
    **request = made;
    return PDK_OK;

free_frame:
    buf_free(&made.frame);
    return status;
}

/* The request is still the caller's if this fails. */
static pdk_status admit(struct client *client, struct request *request, struct outcome *outcome)
{
    if (client->close_by_ms) {
        return client_result_refuse(request, PDK_CLOSED, "the client is closed");
    }
    /* Results that wait for a slow callback count too, or they could pile up without end. */
    size_t waiting = client->request_count + (outcome ? client->queues[outcome->thread].count : 0);
    if (waiting >= REQUESTS_MAX || client->request_bytes >= REQUEST_BYTES_MAX) {
        return client_result_refuse(request, PDK_BUSY, "too many calls are waiting already");
    }
    if (request->kind == PDK_OP_AUTH && client->credentials.len >= CREDENTIALS_BYTES_MAX) {
        return client_result_refuse(request, PDK_TOO_LARGE, "the client holds too many credentials already");
    }
    request->outcome = outcome;
    if (request->session_id != 0 && request->session_id != client->session.id) {
        client_request_fail(client, request, PDK_SESSION_LOST, client_status_explain(PDK_SESSION_LOST));
    } else if (request->flags & PDK_LOCAL) {
        struct reader nothing = reader_of(SLICE_NULL);
        (void)client_request_answer(client, request, PDK_NO_WATCHER, &nothing);
    } else {
        move_to(client, request, &client->unsent);
        client_alarm_set(&client->alarms, &request->alarm, request->deadline);
        client_queue_wake(client, CLIENT_NETWORK_THREAD);
    }
    return PDK_OK;
}

pdk_status client_request_enqueue(struct client *client, struct request *request, struct outcome *outcome)
{
    pdk_status status = admit(client, request, outcome);
    if (status != PDK_OK) {
        free_request(client, request);
    }
    return status;
}

void client_request_set_aside(struct client *client, struct request *request)
{
    move_to(client, request, NULL);
    request->session_id = client->session.id;
}

void client_request_enqueue_again(struct client *client, struct request *request)
{
    pdk_status status = admit(client, request, request->outcome);
    if (status != PDK_OK) {
        client_request_fail(client, request, status, "it could not be queued again");
    }
}

/* Into the unsent queue. With a NULL `previous` it goes first. */
static void put_after(struct client *client, struct list_link *previous, struct request *request)
{
    move_to(client, request, &client->unsent);
    list_remove(&client->unsent, &request->link);
    list_insert_after(&client->unsent, previous, &request->link);
}

void client_request_put_first(struct client *client, struct request *request)
{
    put_after(client, NULL, request);
    client_alarm_set(&client->alarms, &request->alarm, request->deadline);
    client_queue_wake(client, CLIENT_NETWORK_THREAD);
}

void client_request_replace_frame(struct client *client, struct request *request, struct buf frame)
{
    if (request->queue) {
        client->request_bytes += frame.len - request->frame.len;
    }
    buf_free(&request->frame);
    request->frame = frame;
    request->path = path_in_frame(request);
    request->lacks_acl = client_inherit_is_needed(request);
}

void client_request_send_some(struct client *client, size_t bytes_max, int64_t now_ms)
{
    struct link *link = &client->link;
    while (!list_empty(&client->unsent) && link->output.len < bytes_max) {
        struct request *request = request_at(client->unsent.first);
        if (request->lacks_acl && !request->lookup) {
            client_inherit_start(client, request);
            continue;
        }
        if (request->lookup || !buf_grow(&link->output, request->frame.len)) {
            return;
        }
        bool is_auth = request->kind == PDK_OP_AUTH;
        request->xid = is_auth ? WIRE_XID_AUTH : client_session_next_xid(link);
        buf_patch_u32(&request->frame, FRAME_XID_AT, (uint32_t)request->xid);
        if (request->watch) {
            bool ask_server = client_watch_prepare(client, request->watch);
            if (request->kind != PDK_OP_ADD_WATCH) {
                /* A read's watch flag follows its path. */
                request->frame.data[FRAME_BODY_AT + WIRE_LENGTH_BYTES + request->path.len] = ask_server;
            }
        }
        buf_put_slice(&link->output, buf_slice(&request->frame));
        request->sent_at_ms = now_ms;
        if (!is_auth) { /* It does not renew the session, so it cannot stand in for a ping. */
            link->sent_at_ms = now_ms;
        }
        move_to(client, request, is_auth ? &client->sent_auth : &client->sent);
    }
}

static void keep_credentials(struct client *client, struct slice frame)
{
    struct slice kept = buf_slice(&client->credentials);
    if (memmem(kept.data, kept.len, frame.data, frame.len) == NULL) {
        buf_put_slice(&client->credentials, frame);
    }
}

/* Brings the client in line with what the server did, even if nobody waits. Returns the code to report. */
static int32_t take_effect(struct client *client, struct request *request, int32_t code)
{
    if (request->kind == PDK_OP_AUTH && code == WIRE_OK) {
        client->credentials.failed = false;
        keep_credentials(client, buf_slice(&request->frame));
        return client->credentials.failed ? WIRE_SYSTEM_ERROR : WIRE_OK;
    }
    if (request->kind != PDK_OP_REMOVE_WATCHES) {
        return code;
    }
    if (code == WIRE_OK || code == WIRE_NO_WATCHER) {
        bool on_server = code == WIRE_OK;
        return client_watch_remove(client, request->path, request->removes, on_server) ? WIRE_OK : code;
    }
    /* This is how servers before 3.9 refuse to remove just the persistent or the recursive watch. */
    return code == WIRE_MARSHALLING_ERROR ? WIRE_UNIMPLEMENTED : code;
}

bool client_request_answer(struct client *client, struct request *request, int32_t code, struct reader *body)
{
    code = take_effect(client, request, code);
    if (request->outcome && client_compound_is_needed(client, request, code, *body)) {
        client_request_set_aside(client, request);
        client_compound_start(client, request);
        return true;
    }
    pdk_result *result = client_result_of_reply(request, code, body);
    if (body->failed) {
        pdk_result_free(result);
        return false;
    }
    if (result == NULL) {
        client_request_fail_sent(client, request, PDK_NO_MEMORY, "out of memory");
        return true;
    }
    client_result_stamp(result, client->session.id, client->session.last_zxid);
    bool missing = code == WIRE_NO_NODE && request->kind == PDK_OP_EXISTS;
    if (request->watch && (code == WIRE_OK || missing)) {
        client_watch_confirm(client, request->watch, missing, request->outcome != NULL);
        request->watch = NULL;
    }
    tell(client, request, result->status, result);
    free_request(client, request);
    return true;
}

void client_request_recall_sent(struct client *client, const char *why)
{
    char cause[2 * FAILURE_BYTES_MAX];
    (void)snprintf(cause, sizeof cause, "the connection was lost before the answer came (%s)", why);
    struct list_link *last_recalled = NULL;
    while (client->sent_auth.first || client->sent.first) {
        struct request *request =
            request_at(client->sent_auth.first ? client->sent_auth.first : client->sent.first);
        if (request->outcome && !client_encode_rules(request->kind)->writes) {
            put_after(client, last_recalled, request);
            last_recalled = &request->link;
        } else {
            client_request_fail_sent(client, request, PDK_OUTCOME_UNKNOWN, cause);
        }
    }
}

void client_request_end_session(struct client *client)
{
    LIST_EACH (link, &client->unsent) {
        struct request *request = request_at(link);
        /* A write may have been meant for a lock that went with the session. */
        if (request->session_id != 0 || client_encode_rules(request->kind)->writes) {
            client_request_fail(client, request, PDK_SESSION_LOST, client_status_explain(PDK_SESSION_LOST));
        }
    }
}

void client_request_fail_unsent(struct client *client, pdk_status status, const char *cause)
{
    while (!list_empty(&client->unsent)) {
        client_request_fail(client, request_at(client->unsent.first), status, cause);
    }
}
