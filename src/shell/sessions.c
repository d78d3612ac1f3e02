/* Listing the ensemble's sessions. */
#include "shell/columns.h"
#include "shell/reply.h"
#include "shell/session_locks.h"
#include "shell/verbs.h"

#include <inttypes.h>
#include <stdlib.h>

/* In the order of the verb's usage. Those from BY_TIMEOUT on put the highest first. */
enum order {
    BY_ID,
    BY_SERVER,
    BY_ADDRESS,
    BY_USER,
    BY_TIMEOUT,
    BY_HOLDS,
    BY_WAITS,
    BY_EPHEMERALS,
    BY_WATCHES,
    BY_RATE, /* and one after it for each further figure */
};

static double number_of(const struct locking_session *session, size_t order)
{
    const struct session_row *row = session->row;
    uint64_t counts[BY_RATE] = {[BY_TIMEOUT] = (uint64_t)row->timeout_ms,
                                [BY_HOLDS] = session->holds.count,
                                [BY_WAITS] = session->waits.count,
                                [BY_EPHEMERALS] = row->ephemerals,
                                [BY_WATCHES] = row->watches};
    return order < BY_RATE ? (double)counts[order]
                           : rate_per_second(row->recent, (enum figure)(order - BY_RATE));
}

/* With numbers in their order, as in addresses. An empty one comes last. */
static int compare_texts(struct slice a, struct slice b)
{
    char left[FACTS_USER_BYTES_MAX], right[FACTS_USER_BYTES_MAX];
    (void)snprintf(left, sizeof left, "%.*s", SLICE_ARGS(a));
    (void)snprintf(right, sizeof right, "%.*s", SLICE_ARGS(b));
    return a.len == 0 || b.len == 0 ? (a.len == 0) - (b.len == 0) : strverscmp(left, right);
}

static struct slice first_user(const struct session_row *row)
{
    struct reader in = reader_of(row->users);
    return reader_sized(&in);
}

static int compare_sessions(const void *left, const void *right, void *arg)
{
    size_t order = *(const size_t *)arg;
    const struct session_row *a = ((const struct locking_session *)left)->row;
    const struct session_row *b = ((const struct locking_session *)right)->row;
    double mine = number_of(left, order), theirs = number_of(right, order);
    int sign = order == BY_SERVER    ? (a->server_id > b->server_id) - (a->server_id < b->server_id)
               : order == BY_ADDRESS ? compare_texts(a->address, b->address)
               : order == BY_USER    ? compare_texts(first_user(a), first_user(b))
                                     : (mine < theirs) - (mine > theirs);
    return sign ? sign : ((uint64_t)a->id > (uint64_t)b->id) - ((uint64_t)a->id < (uint64_t)b->id);
}

static json_t *describe_locks(const struct text_list *locks)
{
    json_t *paths = json_array();
    for (size_t i = 0; i < locks->count; i++) {
        json_array_append_new(paths, output_json_text(locks->all[i]));
    }
    return paths;
}

static json_t *describe(const struct call *call, const struct locking_session *session)
{
    const struct session_row *row = session->row;
    bool has_locks = !call_flag(call, "no-locks");
    json_t *item = manage_describe_session(row);
    json_object_update_new(
        item, json_pack("{s:i, s:o?, s:b, s:I, s:o*, s:o*, s:o*, s:b}", "timeout", row->timeout_ms,
                        "expiresIn", row->expires_in_ms ? json_integer((json_int_t)row->expires_in_ms) : NULL,
                        "evicted", row->is_evicted, "ephemerals", (json_int_t)row->ephemerals, "watches",
                        row->address.data ? json_integer((json_int_t)row->watches) : NULL, "holds",
                        has_locks ? describe_locks(&session->holds) : NULL, "waits",
                        has_locks ? describe_locks(&session->waits) : NULL, "partial", session->is_partial));
    return item;
}

static void add_locks(const struct call *call, struct columns *table, const struct locking_session *session,
                      const struct text_list *locks)
{
    struct buf text = {0};
    for (size_t i = 0; call_flag(call, "l") && i < locks->count; i++) {
        buf_printf(&text, "%s%s", i > 0 ? "," : "", locks->all[i]);
    }
    if (text.len == 0) {
        buf_printf(&text, "%zu", locks->count);
    }
    bool is_known = !call_flag(call, "no-locks");
    columns_add(table, "%s%s", is_known ? (const char *)text.data : "-",
                is_known && session->is_partial ? "+" : "");
    buf_free(&text);
}

static void add_row(struct call *call, struct columns *table, const struct locking_session *session)
{
    const struct session_row *row = session->row;
    columns_add(table, "0x%" PRIx64, (uint64_t)row->id);
    if (row->address.data) {
        columns_add(table, "%" PRIu64, row->server_id);
        columns_add(table, "%.*s", SLICE_ARGS(row->address));
    } else {
        columns_add(table, "-");
        columns_add(table, "-");
    }
    columns_add(table, "%s", manage_users(call, row));
    columns_add(table, "%gs", row->timeout_ms / 1000.0);
    add_locks(call, table, session, &session->holds);
    add_locks(call, table, session, &session->waits);
    columns_add(table, "%" PRIu64, row->ephemerals);
    columns_add(table, "%" PRIu64, row->watches);
    manage_add_rates(table, row);
    const char *state = row->is_evicted ? "evicted" : presence_name(row->presence);
    if (row->expires_in_ms != 0 &&
        (row->is_evicted || row->presence == PRESENCE_SILENT || row->presence == PRESENCE_DISCONNECTED)) {
        columns_add(table, "%s, expires in %" PRIu64 " s", state, row->expires_in_ms / 1000);
    } else {
        columns_add(table, "%s", state);
    }
}

static void show(struct call *call, const struct locking_session *sessions, size_t count, int64_t server_id,
                 int64_t limit)
{
    struct columns table = columns_begin(call_flag(call, "l") ? "lrllrllrrrrrl" : "lrllrrrrrrrrl",
                                         "SESSION\tSERVER\tADDRESS\tUSER\tTIMEOUT\tHOLDS\tWAITS\tEPHEMERALS\t"
                                         "WATCHES\tREQ/S\tIN/S\tOUT/S\tSTATE");
    int64_t matches = 0;
    reply_item(call, "sessions", NULL);
    for (const struct locking_session *session = sessions; session < sessions + count; session++) {
        const struct session_row *row = session->row;
        if ((server_id >= 0 && (row->address.data == NULL || row->server_id != (uint64_t)server_id)) ||
            (call->operands[0] && !session_row_matches(row, call->operands[0])) || ++matches > limit) {
            continue;
        }
        if (call->json) {
            reply_item(call, "sessions", describe(call, session));
        } else {
            add_row(call, &table, session);
        }
    }
    columns_print(&table, call);
    reply_field(call, "total", json_integer(matches));
    if (matches > limit) {
        reply_text(call, "and %" PRId64 " more\n", matches - limit);
    }
}

bool verb_sessions(struct call *call)
{
    int64_t server_id = -1, limit = INT64_MAX;
    size_t order = BY_ID;
    struct session_list list = {0};
    json_t *missing = json_array();
    bool ok = call_number(call, "The server's id", call_flag(call, "on"), 0, INT64_MAX, &server_id) &&
              call_number(call, "The limit", call_flag(call, "limit"), 1, INT32_MAX, &limit) &&
              call_choice(call, "sort", &order) && manage_list_sessions(call, false, &list, missing);
    struct locking_session *sessions = must_alloc((list.count + 1) * sizeof *sessions);
    for (size_t i = 0; i < list.count; i++) {
        sessions[i] = (struct locking_session){&list.rows[i], .is_partial = list.rows[i].is_partial};
    }
    qsort_r(sessions, list.count, sizeof *sessions, compare_sessions, &(size_t){BY_ID});
    ok = ok && (call_flag(call, "no-locks") || session_locks_find(call, sessions, list.count));
    if (ok) {
        qsort_r(sessions, list.count, sizeof *sessions, compare_sessions, &order);
        show(call, sessions, list.count, server_id, limit);
        manage_reply_gaps(call, list.hidden, json_incref(missing));
    }
    for (size_t i = 0; i < list.count; i++) {
        text_list_free(&sessions[i].holds);
        text_list_free(&sessions[i].waits);
    }
    free(sessions);
    json_decref(missing);
    session_list_free(&list);
    return ok;
}
