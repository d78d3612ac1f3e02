#include "service/responder.h"

#include "service/backups.h"
#include "service/management.h"
#include "service/readings.h"
#include "wire/path.h"

/* The zxid in a reply that belongs to no point in the tree's history. */
enum { NO_ZXID = -1 };

struct responder {
    struct endpoint *endpoint;
    struct auth *auth;
    struct watcher *watcher;
    struct inquiries *inquiries;
    struct turns *turns;
    struct backup_client backup;
    struct management *management; /* NULL unless its next request is a manage */
    struct inquiry *inquiry;       /* NULL unless its next request waits for the members' answers */
    struct buf findings;           /* those, until that request is answered */
};

struct responder *responder_new(struct endpoint *endpoint, struct auth *auth, struct watcher *watcher,
                                struct inquiries *inquiries, struct turns *turns)
{
    return MUST_NEW(struct responder, endpoint, auth, watcher, inquiries, .turns = turns);
}

void responder_free(struct responder *responder)
{
    backups_end(&responder->backup);
    readings_drop(responder->endpoint->context, responder->endpoint);
    management_free(responder->management);
    if (responder->inquiry) {
        inquiry_cancel(responder->inquiry);
    }
    buf_free(&responder->findings);
    free(responder);
}

static const struct state *state_of(const struct responder *responder)
{
    return cluster_state(responder->endpoint->context->cluster);
}

static enum wire_error read_state(const struct responder *responder, const struct wire_request *fields,
                                  struct buf *out)
{
    const struct endpoint *endpoint = responder->endpoint;
    return state_read(state_of(responder), endpoint->context->rules, &endpoint->caller, fields, out);
}

static enum wire_error read_tree(struct responder *responder, const struct wire_request *fields)
{
    struct buf *out = &responder->endpoint->output;
    size_t start = out->len;
    enum wire_error error = read_state(responder, fields, out);
    struct wire_stat stat;
    if (error == WIRE_NO_NODE && fields->opcode == WIRE_EXISTS &&
        (error = turns_exists(responder->turns, &responder->endpoint->caller, fields->path, &stat)) ==
            WIRE_OK) {
        wire_put_stat(out, &stat);
    }
    if (error == WIRE_OK) {
        namespaces_count_read(&responder->endpoint->context->metrics.namespaces, fields,
                              slice_from(buf_slice(out), start));
    }
    if (fields->watch && (error == WIRE_OK || (error == WIRE_NO_NODE && fields->opcode == WIRE_EXISTS))) {
        bool of_data = fields->opcode == WIRE_EXISTS || fields->opcode == WIRE_GET_DATA;
        watcher_add(responder->watcher, fields->path, of_data ? WATCH_DATA : WATCH_CHILDREN);
    }
    if (responder->findings.len > 0) {
        buf_put_slice(out, buf_slice(&responder->findings));
        buf_free(&responder->findings);
    }
    return error;
}

static enum wire_error add_watch(struct responder *responder, const struct wire_request *fields)
{
    if (fields->path.data == NULL ||
        (fields->kind != WIRE_ADD_PERSISTENT && fields->kind != WIRE_ADD_RECURSIVE)) {
        return WIRE_MARSHALLING_ERROR;
    }
    watcher_add(responder->watcher, fields->path,
                fields->kind == WIRE_ADD_PERSISTENT ? WATCH_PERSISTENT : WATCH_RECURSIVE);
    buf_put_i32(&responder->endpoint->output, WIRE_OK);
    return WIRE_OK;
}

static enum wire_error check_or_remove_watches(struct responder *responder, const struct wire_request *fields)
{
    static const unsigned kinds[] = {
        [WIRE_WATCH_CHILDREN] = WATCH_CHILDREN,
        [WIRE_WATCH_DATA] = WATCH_DATA,
        [WIRE_WATCH_ANY] = WATCH_CHILDREN | WATCH_DATA | WATCH_PERSISTENT | WATCH_RECURSIVE,
        [WIRE_WATCH_PERSISTENT] = WATCH_PERSISTENT,
        [WIRE_WATCH_RECURSIVE] = WATCH_RECURSIVE,
    };
    if (fields->path.data == NULL || fields->kind < WIRE_WATCH_CHILDREN ||
        fields->kind > WIRE_WATCH_RECURSIVE) {
        return WIRE_MARSHALLING_ERROR;
    }
    bool found = watcher_find(responder->watcher, fields->path, kinds[fields->kind],
                              fields->opcode == WIRE_REMOVE_WATCHES);
    return found ? WIRE_OK : WIRE_NO_WATCHER;
}

/* The lists of setWatches2, in order; setWatches has the first three. */
enum watch_list { LIST_DATA, LIST_EXIST, LIST_CHILDREN, LIST_PERSISTENT, LIST_RECURSIVE, WATCH_LISTS };

/* Sets the watch again, or sends the event that the client missed while it was away. */
static void restore_watch(struct responder *responder, enum watch_list list, struct slice path,
                          int64_t seen_zxid)
{
    static const enum watch_kind kinds[] = {WATCH_DATA, WATCH_DATA, WATCH_CHILDREN, WATCH_PERSISTENT,
                                            WATCH_RECURSIVE};
    struct wire_stat stat;
    bool exists = state_stat(state_of(responder), path, &stat) ||
                  turns_exists(responder->turns, &responder->endpoint->caller, path, &stat) == WIRE_OK;
    if (list == LIST_DATA && turns_ticket_czxid(responder->turns, path, 0) != 0) {
        /* A turn that was given ahead of the log may be missing here, and yet it is not lost. */
        watcher_add(responder->watcher, path, WATCH_DATA);
    } else if ((list == LIST_DATA || list == LIST_CHILDREN) && !exists) {
        watcher_send_event(responder->watcher, NO_ZXID, WIRE_NODE_DELETED, path);
    } else if (list == LIST_DATA && stat.mzxid > seen_zxid) {
        watcher_send_event(responder->watcher, NO_ZXID, WIRE_NODE_DATA_CHANGED, path);
    } else if (list == LIST_CHILDREN && stat.pzxid > seen_zxid) {
        watcher_send_event(responder->watcher, NO_ZXID, WIRE_NODE_CHILDREN_CHANGED, path);
    } else if (list == LIST_EXIST && exists) {
        watcher_send_event(responder->watcher, NO_ZXID, WIRE_NODE_CREATED, path);
    } else {
        watcher_add(responder->watcher, path, kinds[list]);
    }
}

/* With a NULL responder it only checks that the request is well formed. */
static bool restore_watches(struct responder *responder, const struct wire_request *fields)
{
    struct reader in = reader_of(fields->tail);
    int64_t seen_zxid = reader_i64(&in);
    enum watch_list lists = fields->opcode == WIRE_SET_WATCHES ? LIST_PERSISTENT : WATCH_LISTS;
    for (enum watch_list list = LIST_DATA; list < lists; list++) {
        int32_t count = wire_read_count(&in, WIRE_LENGTH_BYTES);
        for (; count > 0; count--) {
            struct slice path = reader_sized(&in);
            if (path.data == NULL) {
                return false;
            }
            if (responder) {
                restore_watch(responder, list, path, seen_zxid);
            }
        }
        if (count < 0) {
            return false;
        }
    }
    return !in.failed;
}

/* Appends the reply's body to the output. */
static enum wire_error perform(struct responder *responder, const struct wire_request *fields)
{
    switch (fields->opcode) {
    case WIRE_PING:
    case WIRE_SET_WATCHES:
    case WIRE_SET_WATCHES2:
        return WIRE_OK;
    case WIRE_SYNC:
        wire_put_echoed_string(&responder->endpoint->output, fields->path);
        return responder->endpoint->read_only ? WIRE_NOT_READ_ONLY : WIRE_OK;
    case WIRE_WHO_AM_I:
        auth_list_identities(responder->auth, &responder->endpoint->output);
        return WIRE_OK;
    case WIRE_BACKUP:
        backups_answer(responder->endpoint, responder->auth, fields, &responder->backup);
        return WIRE_OK;
    case WIRE_MANAGE:
        wire_put_echoed_string(&responder->endpoint->output, fields->path);
        management_put_reply(responder->management, &responder->endpoint->output);
        management_free(responder->management);
        responder->management = NULL;
        return WIRE_OK;
    case WIRE_ADD_WATCH:
        return add_watch(responder, fields);
    case WIRE_CHECK_WATCHES:
    case WIRE_REMOVE_WATCHES:
        return check_or_remove_watches(responder, fields);
    case WIRE_CLOSE_SESSION: /* Writes get here only from a read-only session. */
        endpoint_finish(responder->endpoint);
        return WIRE_OK;
    default:
        return wire_operation(fields->opcode)->route == WIRE_ROUTE_READ ? read_tree(responder, fields)
                                                                        : WIRE_NOT_READ_ONLY;
    }
}

static void refuse_and_finish(struct endpoint *endpoint, const struct request *request, enum wire_error error)
{
    endpoint_end_reply(endpoint, endpoint_begin_reply(endpoint, request, NO_ZXID), error);
    endpoint_finish(endpoint);
}

void responder_answer(struct responder *responder, const struct request *request)
{
    const struct wire_operation *operation = wire_operation(request->opcode);
    if (operation == NULL || operation->route == WIRE_ROUTE_MULTI_ONLY) {
        refuse_and_finish(responder->endpoint, request, WIRE_UNIMPLEMENTED);
        return;
    }
    struct reader in = reader_of(request->body);
    struct wire_request fields;
    wire_read_request(&in, request->opcode, &fields);
    bool sets_watches = request->opcode == WIRE_SET_WATCHES || request->opcode == WIRE_SET_WATCHES2;
    /* The backup key stands in for any identity, but only for the backup and the pings that keep it going. */
    bool is_for_backup =
        request->opcode == WIRE_BACKUP ||
        (request->opcode == WIRE_PING && (responder->backup.running || responder->backup.sent));
    if (request->opcode == WIRE_AUTH && !in.failed) {
        auth_answer(responder->auth, request, &fields);
    } else if (request->opcode == WIRE_SASL && !in.failed) {
        auth_answer_sasl(responder->auth, request, fields.data);
    } else if (!auth_suffices(responder->auth) && !is_for_backup) {
        auth_note_failure(responder->auth,
                          "it sent a request without the authentication that the server requires");
        refuse_and_finish(responder->endpoint, request, WIRE_SESSION_CLOSED_REQUIRE_AUTH);
    } else if (in.failed || (sets_watches && !restore_watches(NULL, &fields))) {
        endpoint_reply(responder->endpoint, request, WIRE_MARSHALLING_ERROR, SLICE_NULL);
    } else {
        if (sets_watches) {
            (void)restore_watches(responder, &fields); /* Its events come before its reply. */
        }
        size_t start = endpoint_begin_reply(responder->endpoint, request, state_zxid(state_of(responder)));
        endpoint_end_reply(responder->endpoint, start, perform(responder, &fields));
    }
}

bool responder_manage(struct responder *responder, const struct request *request)
{
    struct reader in = reader_of(request->body);
    struct wire_request fields;
    wire_read_request(&in, WIRE_MANAGE, &fields);
    if (in.failed || !auth_suffices(responder->auth)) {
        return true; /* The reply is a refusal. */
    }
    if (responder->management == NULL) {
        responder->management = management_new(responder->endpoint, responder->auth, responder->inquiries);
    }
    return management_run(responder->management, &fields);
}

bool responder_outlasts(const struct responder *responder, const struct request *request, int64_t session_id)
{
    struct reader in = reader_of(request->body);
    struct wire_request fields = {.opcode = request->opcode, .path = reader_sized(&in)};
    return request->opcode == WIRE_PING || state_read_outlasts(state_of(responder), session_id, &fields);
}

size_t responder_reply_size(const struct responder *responder, const struct request *request)
{
    const struct wire_operation *operation = wire_operation(request->opcode);
    if (operation == NULL) {
        return 0;
    }
    struct reader in = reader_of(request->body);
    struct wire_request fields;
    wire_read_request(&in, request->opcode, &fields);
    bool reads_tree = !in.failed && operation->route == WIRE_ROUTE_READ;
    const struct state_caller *caller = &responder->endpoint->caller;
    size_t body_bytes =
        reads_tree ? state_read_size(state_of(responder), caller, &fields) : request->body.len;
    return WIRE_LENGTH_BYTES + WIRE_REPLY_HEADER_BYTES + body_bytes;
}

/* A client asks all members about a lock with more bytes at the end of an `exists`, and gets the findings
 * after the Stat. A server that knows nothing of this ignores those bytes, whereas it would close the
 * connection over a new opcode. */

/* A node that the client may not read is no subject, and so it learns nothing of that node's owner. */
static void put_readable_subject(const struct responder *responder, struct slice path, struct buf *subjects)
{
    struct buf stat = {0};
    struct wire_request exists = {.opcode = WIRE_EXISTS, .path = path};
    bool readable = wire_path_valid(path) && read_state(responder, &exists, &stat) == WIRE_OK;
    struct reader in = reader_of(buf_slice(&stat));
    subject_put(subjects,
                readable ? (struct subject){wire_read_stat(&in).ephemeral_owner, path} : (struct subject){0});
    buf_free(&stat);
}

static void on_findings(void *arg, struct slice findings)
{
    struct responder *responder = arg;
    responder->inquiry = NULL;
    buf_put_slice(&responder->findings, findings);
    if (responder->endpoint->blocked) {
        endpoint_wait(responder->endpoint, WAIT_TURN);
    }
}

/* It asks nothing if the question is over a limit. */
static void ask(struct responder *responder, struct slice lock, struct reader endings)
{
    struct buf subjects = {0}, path = {0};
    for (size_t count = 0; endings.left > 0; count++) {
        path.len = 0;
        buf_put(&path, lock.data, lock.len > 1 ? lock.len : 0);
        buf_put_slice(&path, reader_sized(&endings));
        put_readable_subject(responder, buf_slice(&path), &subjects);
        if (count == QUESTION_NODES_MAX || subjects.len > INQUIRY_BYTES_MAX) {
            reader_fail(&endings);
        }
    }
    if (!endings.failed) {
        struct question question = {.subjects = buf_slice(&subjects)};
        responder->inquiry = inquiry_start(responder->inquiries, &question, on_findings, responder);
    }
    buf_free(&path);
    buf_free(&subjects);
}

bool responder_awaits_members(struct responder *responder, const struct request *request, bool is_next)
{
    struct reader in = reader_of(request->body);
    struct slice path = reader_sized(&in);
    (void)reader_bool(&in);
    if (reader_u32(&in) != QUESTION_MAGIC || !auth_suffices(responder->auth)) {
        return false;
    }
    if (is_next && responder->inquiry == NULL && responder->findings.len == 0) {
        ask(responder, path, in);
    }
    return !is_next || responder->inquiry != NULL;
}
