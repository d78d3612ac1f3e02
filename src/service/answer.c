/* Replies, and the requests that a server answers by itself: reads, and all that concerns watches. */
#include "service/internal.h"

/* The zxid in a reply that belongs to no point in the tree's history. */
enum { NO_ZXID = -1, ERROR_OFFSET = WIRE_LENGTH_BYTES + WIRE_REPLY_HEADER_BYTES - 4 };

size_t answer_begin(struct connection *connection, const struct request *request, int64_t zxid)
{
    int32_t xid = request->opcode == WIRE_PING ? WIRE_XID_PING : request->xid;
    connection->last_opcode = request->opcode;
    connection->last_xid = xid >= 0 ? xid : connection->last_xid;
    connection->last_zxid = zxid;
    connection->traffic.packets_sent++;
    connection->service->metrics.traffic.packets_sent++;
    return wire_begin_reply(&connection->output, (struct wire_reply_header){xid, zxid, WIRE_OK});
}

void answer_end(struct connection *connection, size_t start, enum wire_error error)
{
    if (error != WIRE_OK) {
        connection->output.len = start + ERROR_OFFSET;
        buf_put_i32(&connection->output, error);
    }
    buf_end_sized(&connection->output, start);
}

static int64_t current_zxid(const struct connection *connection)
{
    return state_zxid(service_state(connection->service));
}

void answer_with(struct connection *connection, const struct request *request, enum wire_error error,
                 struct slice body)
{
    size_t start = answer_begin(connection, request, current_zxid(connection));
    buf_put_slice(&connection->output, body);
    answer_end(connection, start, error);
}

static enum wire_error read_tree(struct connection *connection, const struct wire_request *fields)
{
    const struct service *service = connection->service;
    enum wire_error error =
        state_read(service_state(service), service->rules, &connection->caller, fields, &connection->output);
    if (fields->watch && (error == WIRE_OK || (error == WIRE_NO_NODE && fields->opcode == WIRE_EXISTS))) {
        bool of_data = fields->opcode == WIRE_EXISTS || fields->opcode == WIRE_GET_DATA;
        watch_add(connection, fields->path, of_data ? WATCH_DATA : WATCH_CHILDREN);
    }
    if (connection->findings.len > 0) {
        buf_put_slice(&connection->output, buf_slice(&connection->findings));
        whereabouts_end(connection);
    }
    return error;
}

static enum wire_error add_watch(struct connection *connection, const struct wire_request *fields)
{
    if (fields->path.data == NULL ||
        (fields->kind != WIRE_ADD_PERSISTENT && fields->kind != WIRE_ADD_RECURSIVE)) {
        return WIRE_MARSHALLING_ERROR;
    }
    watch_add(connection, fields->path,
              fields->kind == WIRE_ADD_PERSISTENT ? WATCH_PERSISTENT : WATCH_RECURSIVE);
    buf_put_i32(&connection->output, WIRE_OK);
    return WIRE_OK;
}

static enum wire_error check_or_remove_watches(struct connection *connection,
                                               const struct wire_request *fields)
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
    bool found =
        watch_find(connection, fields->path, kinds[fields->kind], fields->opcode == WIRE_REMOVE_WATCHES);
    return found ? WIRE_OK : WIRE_NO_WATCHER;
}

/* The lists of setWatches2, in order; setWatches has the first three. */
enum watch_list { LIST_DATA, LIST_EXIST, LIST_CHILDREN, LIST_PERSISTENT, LIST_RECURSIVE, WATCH_LISTS };

/* Sets the watch again, or sends the event that the client missed while it was away. */
static void restore_watch(struct connection *connection, enum watch_list list, struct slice path,
                          int64_t seen_zxid)
{
    static const enum watch_kind kinds[] = {WATCH_DATA, WATCH_DATA, WATCH_CHILDREN, WATCH_PERSISTENT,
                                            WATCH_RECURSIVE};
    struct wire_stat stat;
    bool exists = state_stat(service_state(connection->service), path, &stat);
    if ((list == LIST_DATA || list == LIST_CHILDREN) && !exists) {
        watch_send_event(connection, NO_ZXID, WIRE_NODE_DELETED, path);
    } else if (list == LIST_DATA && stat.mzxid > seen_zxid) {
        watch_send_event(connection, NO_ZXID, WIRE_NODE_DATA_CHANGED, path);
    } else if (list == LIST_CHILDREN && stat.pzxid > seen_zxid) {
        watch_send_event(connection, NO_ZXID, WIRE_NODE_CHILDREN_CHANGED, path);
    } else if (list == LIST_EXIST && exists) {
        watch_send_event(connection, NO_ZXID, WIRE_NODE_CREATED, path);
    } else {
        watch_add(connection, path, kinds[list]);
    }
}

/* With a NULL connection it only checks that the request is well formed. */
static bool restore_watches(struct connection *connection, const struct wire_request *fields)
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
            if (connection) {
                restore_watch(connection, list, path, seen_zxid);
            }
        }
        if (count < 0) {
            return false;
        }
    }
    return !in.failed;
}

/* Appends the reply's body to the connection's output. */
static enum wire_error perform(struct connection *connection, const struct wire_request *fields)
{
    switch (fields->opcode) {
    case WIRE_PING:
    case WIRE_SET_WATCHES:
    case WIRE_SET_WATCHES2:
        return WIRE_OK;
    case WIRE_SYNC:
        wire_put_echoed_string(&connection->output, fields->path);
        return connection->read_only ? WIRE_NOT_READ_ONLY : WIRE_OK;
    case WIRE_WHO_AM_I:
        auth_list_identities(connection, &connection->output);
        return WIRE_OK;
    case WIRE_BACKUP:
        backups_answer(connection, fields);
        return WIRE_OK;
    case WIRE_ADD_WATCH:
        return add_watch(connection, fields);
    case WIRE_CHECK_WATCHES:
    case WIRE_REMOVE_WATCHES:
        return check_or_remove_watches(connection, fields);
    case WIRE_CLOSE_SESSION: /* Only a read-only session's gets here, as do its writes. */
        connection_finish(connection);
        return WIRE_OK;
    default:
        return wire_operation(fields->opcode)->route == WIRE_ROUTE_READ ? read_tree(connection, fields)
                                                                        : WIRE_NOT_READ_ONLY;
    }
}

static void refuse_and_finish(struct connection *connection, const struct request *request,
                              enum wire_error error)
{
    answer_end(connection, answer_begin(connection, request, NO_ZXID), error);
    connection_finish(connection);
}

void answer_locally(struct connection *connection, const struct request *request)
{
    const struct wire_operation *operation = wire_operation(request->opcode);
    if (operation == NULL || operation->route == WIRE_ROUTE_MULTI_ONLY) {
        refuse_and_finish(connection, request, WIRE_UNIMPLEMENTED);
        return;
    }
    struct reader in = reader_of(request->body);
    struct wire_request fields;
    wire_read_request(&in, request->opcode, &fields);
    bool sets_watches = request->opcode == WIRE_SET_WATCHES || request->opcode == WIRE_SET_WATCHES2;
    if (request->opcode == WIRE_AUTH && !in.failed) {
        auth_answer(connection, request, &fields);
    } else if (request->opcode == WIRE_SASL && !in.failed) {
        auth_answer_sasl(connection, request, fields.data);
    } else if (!auth_suffices(connection) && !backups_excuse_auth(connection, request)) {
        auth_note_failure(connection,
                          "it sent a request without the authentication that the server requires");
        refuse_and_finish(connection, request, WIRE_SESSION_CLOSED_REQUIRE_AUTH);
    } else if (in.failed || (sets_watches && !restore_watches(NULL, &fields))) {
        answer_with(connection, request, WIRE_MARSHALLING_ERROR, SLICE_NULL);
    } else {
        if (sets_watches) {
            (void)restore_watches(connection, &fields); /* Its events come before its reply. */
        }
        size_t start = answer_begin(connection, request, current_zxid(connection));
        answer_end(connection, start, perform(connection, &fields));
    }
}

size_t answer_size(const struct connection *connection, const struct request *request)
{
    struct reader in = reader_of(request->body);
    struct wire_request fields;
    wire_read_request(&in, request->opcode, &fields);
    bool reads_tree = !in.failed && wire_operation(request->opcode)->route == WIRE_ROUTE_READ;
    return WIRE_LENGTH_BYTES + WIRE_REPLY_HEADER_BYTES +
           (reads_tree ? state_read_size(service_state(connection->service), &connection->caller, &fields)
                       : request->body.len);
}
