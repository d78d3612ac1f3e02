#include "service/whereabouts.h"

#include "state/identities.h"
#include "state/inspect.h"
#include "wire/lock_name.h"
#include "wire/path.h"

struct answer {
    struct whereabouts_sources from;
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

static void put_connection(struct answer *answer, const struct endpoint *endpoint)
{
    uint64_t now_ms = answer->from.context->now_ms;
    struct buf address = {0};
    member_format_address(endpoint->view.address, endpoint->view.port, &address);
    put(answer,
        (struct fact){FACT_CONNECTION, (uint64_t)endpoint->caller.session_id, .text = buf_slice(&address),
                      .connection = {.age_ms = now_ms - endpoint->opened_ms,
                                     .silent_ms = now_ms - endpoint->heard_ms,
                                     .watches = endpoint->view.watches,
                                     .requests = endpoint->view.traffic.packets_received,
                                     .resume_count = endpoint->caller.resume_count,
                                     .timeout_ms = endpoint->view.timeout_ms,
                                     .last_opcode = endpoint->view.last_opcode}});
    buf_free(&address);
}

static void put_client(struct answer *answer, const struct endpoint *endpoint)
{
    struct buf users = {0};
    identities_put_users(endpoint->view.identities, FACTS_USER_BYTES_MAX, &users);
    put(answer, (struct fact){FACT_CLIENT, (uint64_t)endpoint->caller.session_id, .text = buf_slice(&users),
                              .client = {endpoint->usage, endpoint_recent_usage(endpoint),
                                         endpoint->context->options.shows_clients}});
    buf_free(&users);
}

static void put_watch(void *arg, struct slice path, int64_t session_id, unsigned kinds)
{
    struct answer *answer = arg;
    if (answer->count++ < FACTS_WATCHES_MAX && answer->facts->len + path.len < INQUIRY_BYTES_MAX / 2) {
        put(answer, (struct fact){FACT_WATCH, (uint64_t)session_id, .text = path, .watch_kinds = kinds});
    }
}

static void put_session(struct answer *answer, int64_t session_id, const struct question *question)
{
    uint64_t deadline_ms = expiry_deadline_ms(answer->from.expiry, session_id);
    if (deadline_ms != 0) {
        put(answer,
            (struct fact){FACT_EXPIRY, (uint64_t)session_id,
                          .expires_in_ms = deadline_ms - MIN(deadline_ms, answer->from.context->now_ms)});
    }
    const struct endpoint *endpoint = tracker_find(answer->from.tracker, session_id);
    if (endpoint) {
        put_connection(answer, endpoint);
    }
    if (endpoint && question->topic == TOPIC_CLIENTS) {
        put_client(answer, endpoint);
    }
    if (endpoint && question->wants_watches) {
        answer->count = 0;
        connection_each_watch(endpoint->connection, put_watch, answer);
        put(answer, (struct fact){FACT_WATCH_COUNT, (uint64_t)session_id, .count = answer->count});
    }
}

/* A lock's waiter has a one-shot data watch. A cache's is persistent, and our own holder's is on children. */
static void put_waiter(void *arg, struct slice path, int64_t session_id, unsigned kinds)
{
    (void)path;
    struct answer *answer = arg;
    const struct endpoint *endpoint = tracker_find(answer->from.tracker, session_id);
    if (endpoint && (kinds & WATCH_DATA) && session_id != answer->holder_id &&
        answer->count++ < FACTS_WAITERS_MAX) {
        put(answer, (struct fact){FACT_WAITER, answer->key, .waiter_session_id = (uint64_t)session_id});
        put_connection(answer, endpoint);
    }
}

static void put_node(struct answer *answer, uint64_t index, struct slice path)
{
    struct grant grant = grants_find(answer->from.grants, path);
    struct state_node node;
    if (grant.granted_ms != 0) {
        put(answer, (struct fact){FACT_GRANT, index, .grant = grant});
    } else if (state_inspect(cluster_state(answer->from.context->cluster), path, &node) &&
               node.stat.ephemeral_owner != 0) {
        answer->key = index;
        answer->count = 0;
        /* Another library's holder may watch its node's data. Ours never does, so such a watch from its
         * session is another thread that waits. */
        answer->holder_id = lock_has_mark(node.data) ? 0 : node.stat.ephemeral_owner;
        watches_each_on(answer->from.watches, path, put_waiter, answer);
        put(answer, (struct fact){FACT_WAITER_COUNT, index, .count = answer->count});
    }
}

bool whereabouts_answer(struct whereabouts_sources from, const struct question *question, struct buf *facts)
{
    struct answer answer = {from, facts, .whole = true};
    struct reader subjects = reader_of(question->subjects);
    for (uint64_t index = 0; subjects.left > 0 && answer.whole; index++) {
        struct subject subject = subject_read(&subjects);
        if (subject.session_id != 0) {
            put_session(&answer, subject.session_id, question);
        }
        if (wire_path_valid(subject.path)) {
            put_node(&answer, index, subject.path);
        }
    }
    return answer.whole;
}
