/* What this server tells the members of its clients, and how a client asks all of them about a lock.
 *
 * A client asks with more bytes at the end of an `exists`, and gets the findings after the Stat. A server
 * that knows nothing of this ignores those bytes, whereas it would close the connection over a new opcode. */
#include "service/internal.h"
#include "state/inspect.h"
#include "wire/lock_name.h"
#include "wire/path.h"

#include <stdlib.h>

struct answer {
    const struct service *service;
    struct buf *facts;
    bool whole;
    /* For the visitors of watches. */
    uint64_t key, count;
    int64_t holder_id;
};

static void put(struct answer *answer, struct fact fact)
{
    size_t before = answer->facts->len;
    fact_put(answer->facts, &fact);
    if (answer->facts->len > INQUIRY_BYTES_MAX) {
        answer->facts->len = before;
        answer->whole = false;
    }
}

/* Replaces what `text` holds. A NUL follows. */
static const char *format_address(const struct connection *connection, struct buf *text)
{
    text->len = 0;
    member_format_address(connection_address(connection), connection->port, text);
    return (const char *)text->data;
}

static void put_connection(struct answer *answer, const struct connection *connection)
{
    uint64_t now_ms = answer->service->now_ms;
    struct buf address = {0};
    put(answer, (struct fact){FACT_CONNECTION, (uint64_t)connection->caller.session_id,
                              .text = slice_of_text(format_address(connection, &address)),
                              .connection = {.age_ms = now_ms - connection->opened_ms,
                                             .silent_ms = now_ms - connection->heard_ms,
                                             .watches = connection->watch_count,
                                             .requests = connection->traffic.packets_received,
                                             .resume_count = connection->caller.resume_count,
                                             .timeout_ms = connection->timeout_ms,
                                             .last_opcode = connection->last_opcode}});
    buf_free(&address);
}

static void put_watch(void *arg, struct slice path, int64_t session_id, unsigned kinds)
{
    struct answer *answer = arg;
    if (answer->count++ < FACTS_WATCHES_MAX && answer->facts->len + path.len < INQUIRY_BYTES_MAX / 2) {
        put(answer, (struct fact){FACT_WATCH, (uint64_t)session_id, .text = path, .watch_kinds = kinds});
    }
}

static void put_session(struct answer *answer, int64_t session_id, bool with_watches)
{
    const struct service *service = answer->service;
    uint64_t deadline_ms;
    if (service_session_deadline(service, session_id, &deadline_ms)) {
        put(answer, (struct fact){FACT_EXPIRY, (uint64_t)session_id,
                                  .expires_in_ms = deadline_ms - MIN(deadline_ms, service->now_ms)});
    }
    const struct connection *connection = session_connection(service, session_id);
    if (connection) {
        put_connection(answer, connection);
    }
    if (connection && with_watches) {
        answer->count = 0;
        connection_each_watch(connection, put_watch, answer);
        put(answer, (struct fact){FACT_WATCH_COUNT, (uint64_t)session_id, .count = answer->count});
    }
}

/* A cache's watches are persistent, and a holder of ours watches the node's children. */
static void put_waiter(void *arg, struct slice path, int64_t session_id, unsigned kinds)
{
    (void)path;
    struct answer *answer = arg;
    const struct connection *connection = session_connection(answer->service, session_id);
    if (connection && (kinds & WATCH_DATA) && session_id != answer->holder_id &&
        answer->count++ < FACTS_WAITERS_MAX) {
        put(answer, (struct fact){FACT_WAITER, answer->key, .waiter_session_id = (uint64_t)session_id});
        put_connection(answer, connection);
    }
}

static void put_node(struct answer *answer, uint64_t index, struct slice path)
{
    const struct service *service = answer->service;
    struct grant grant = grants_find(&service->grants, path);
    struct state_node node;
    if (grant.granted_ms != 0) {
        put(answer, (struct fact){FACT_GRANT, index, .grant = grant});
    } else if (state_inspect(service_state(service), path, &node) && node.stat.ephemeral_owner != 0) {
        answer->key = index;
        answer->count = 0;
        /* Another library's holder may watch its node's data. With ours, that is another thread waiting. */
        answer->holder_id = lock_has_mark(node.data) ? 0 : node.stat.ephemeral_owner;
        watches_each_on(service, path, put_waiter, answer);
        put(answer, (struct fact){FACT_WAITER_COUNT, index, .count = answer->count});
    }
}

static int compare_sessions(const void *left, const void *right)
{
    uint64_t a = (uint64_t)(*(const struct connection *const *)left)->caller.session_id;
    uint64_t b = (uint64_t)(*(const struct connection *const *)right)->caller.session_id;
    return (a > b) - (a < b);
}

/* Those with the lowest ids, so that the members' lists together hold the lowest of all. */
static void put_matches(struct answer *answer, const struct question *question)
{
    const struct table *by_session = &answer->service->by_session;
    const struct connection **matches = must_alloc((by_session->count + 1) * sizeof(struct connection *));
    size_t count = 0, by_address = 0;
    struct buf address = {0};
    TABLE_EACH (link, by_session) {
        const struct connection *connection = CONTAINER_OF(link, struct connection, session_link);
        bool by_id = question_matches_id(question, connection->caller.session_id);
        if (by_id || question_matches_text(question, format_address(connection, &address))) {
            matches[count++] = connection;
            by_address += !by_id;
        }
    }
    qsort(matches, count, sizeof(struct connection *), compare_sessions);
    put(answer, (struct fact){FACT_MATCH_COUNT, .count = by_address});
    for (size_t i = 0; i < MIN(count, FACTS_MATCHES_MAX); i++) {
        put_connection(answer, matches[i]);
    }
    buf_free(&address);
    free(matches);
}

bool whereabouts_answer(void *arg, const struct question *question, struct buf *facts)
{
    service_read_clock(arg);
    struct answer answer = {arg, facts, .whole = true};
    struct reader subjects = reader_of(question->subjects);
    for (uint64_t index = 0; subjects.left > 0 && answer.whole; index++) {
        struct subject subject = subject_read(&subjects);
        if (subject.session_id != 0) {
            put_session(&answer, subject.session_id, question->wants_watches);
        }
        if (wire_path_valid(subject.path)) {
            put_node(&answer, index, subject.path);
        }
    }
    if (question->filter.data) {
        put_matches(&answer, question);
    }
    return answer.whole;
}

/* A client's question. */

/* A node that the client may not read is no subject, and so it learns nothing of that node's owner. */
static void put_readable_subject(const struct connection *connection, struct slice path, struct buf *subjects)
{
    const struct service *service = connection->service;
    struct buf stat = {0};
    struct subject subject = {0};
    if (wire_path_valid(path) &&
        state_read(service_state(service), service->rules, &connection->caller,
                   &(struct wire_request){.opcode = WIRE_EXISTS, .path = path}, &stat) == WIRE_OK) {
        struct reader in = reader_of(buf_slice(&stat));
        subject = (struct subject){wire_read_stat(&in).ephemeral_owner, path};
    }
    subject_put(subjects, subject);
    buf_free(&stat);
}

static void on_findings(void *arg, struct slice findings)
{
    struct connection *connection = arg;
    connection->inquiry = NULL;
    buf_put_slice(&connection->findings, findings);
    if (connection->blocked) {
        connection_wait_in(connection, &connection->service->ready);
    }
}

/* It asks nothing if the question is over a limit. */
static void ask(struct connection *connection, struct slice lock, struct reader endings)
{
    struct buf subjects = {0}, path = {0};
    for (size_t count = 0; endings.left > 0; count++) {
        path.len = 0;
        buf_put(&path, lock.data, lock.len > 1 ? lock.len : 0);
        buf_put_slice(&path, reader_sized(&endings));
        put_readable_subject(connection, buf_slice(&path), &subjects);
        if (count == QUESTION_NODES_MAX || subjects.len > INQUIRY_BYTES_MAX) {
            reader_fail(&endings);
        }
    }
    if (!endings.failed) {
        connection->inquiry =
            inquiry_start(connection->service->inquiries,
                          &(struct question){.subjects = buf_slice(&subjects)}, on_findings, connection);
    }
    buf_free(&path);
    buf_free(&subjects);
}

bool whereabouts_are_awaited(struct connection *connection, const struct request *request)
{
    struct reader in = reader_of(request->body);
    struct slice path = reader_sized(&in);
    (void)reader_bool(&in);
    if (reader_u32(&in) != QUESTION_MAGIC || !auth_suffices(connection)) {
        return false;
    }
    if (connection->waiting_count > 0) {
        return true;
    }
    if (connection->inquiry == NULL && connection->findings.len == 0) {
        ask(connection, path, in);
    }
    return connection->inquiry != NULL;
}

void whereabouts_end(struct connection *connection)
{
    if (connection->inquiry) {
        inquiry_cancel(connection->inquiry);
        connection->inquiry = NULL;
    }
    buf_free(&connection->findings);
}
