#include "shell/manage.h"

#include "client/extend.h"
#include "client/status.h"
#include "shell/reply.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

enum { INTERRUPT_CHECK_MS = 50 };

pdk_status manage_try(const struct shell *shell, const char *path, struct manage_request request,
                      pdk_deadline deadline, pdk_result **result, struct manage_reply *reply)
{
    return manage_try_on(shell, shell->session.client, path, request, deadline, result, reply);
}

pdk_status manage_try_on(const struct shell *shell, pdk_client *client, const char *path,
                         struct manage_request request, pdk_deadline deadline, pdk_result **result,
                         struct manage_reply *reply)
{
    struct buf body = {0};
    request.key = client == shell->session.client ? slice_of(shell->key.data, shell->key.len) : SLICE_NULL;
    manage_request_put(&body, &request);
    pdk_op op = pdk_op_of(CLIENT_OP_MANAGE, path);
    op.data = body.data;
    op.data_len = body.len;
    pdk_result_free(*result);
    pdk_status status = pdk_call(client, &op, deadline, result);
    buf_free(&body);
    *reply = (struct manage_reply){0};
    return status != PDK_OK ||
                   manage_reply_decode(slice_of((*result)->data, (*result)->data_len), request.kind, reply)
               ? status
               : PDK_UNIMPLEMENTED;
}

bool manage_check(struct call *call, pdk_status status, const char *path, const struct manage_reply *reply)
{
    if (status == PDK_UNIMPLEMENTED) {
        return reply_refuse_as(call, status,
                               "%s needs Paddock, and this server is ZooKeeper or an older Paddock",
                               call->verb->name);
    }
    if (status != PDK_OK || reply->error == WIRE_OK) {
        return status == PDK_OK || reply_fail(call, status, NULL);
    }
    status = reply->error == WIRE_OPERATION_TIMEOUT ? PDK_TIMEOUT
             : reply->error == WIRE_TOO_LARGE       ? PDK_TOO_LARGE
                                                    : client_status_of_code(reply->error);
    return reply->reason.data ? reply_refuse_as(call, status, "%.*s", SLICE_ARGS(reply->reason))
                              : reply_fail_with(call, status, path, wire_error_name(reply->error));
}

bool manage_ask(struct call *call, struct manage_request request, struct manage_reply *reply)
{
    pdk_status status = manage_try(call->shell, "/", request, call_deadline(call), &call->result, reply);
    return manage_check(call, status, NULL, reply);
}

void manage_note_missing(const struct manage_reply *reply, json_t *missing)
{
    for (struct reader in = reader_of(reply->members); in.left > 0;) {
        struct member_row member = member_row_read(&in);
        bool is_news = member.is_missing;
        for (size_t i = 0; i < json_array_size(missing); i++) {
            is_news &= json_integer_value(json_array_get(missing, i)) != (json_int_t)member.id;
        }
        if (is_news) {
            json_array_append_new(missing, json_integer((json_int_t)member.id));
        }
    }
}

bool manage_list_sessions(struct call *call, bool is_brief, struct session_list *list, json_t *missing)
{
    struct manage_reply page = {0};
    do {
        struct manage_request request = {MANAGE_SESSIONS, .is_brief = is_brief, .cursor = page.next};
        if (!manage_ask(call, request, &page)) {
            return false;
        }
        session_list_add(list, &page);
        manage_note_missing(&page, missing);
    } while (page.next.data && call_goes_on(call));
    return page.next.data == NULL;
}

void manage_reply_gaps(struct call *call, uint64_t hidden, json_t *missing)
{
    if (hidden > 0) {
        reply_note(call,
                   "%" PRIu64 " more %s hidden from you. The super user sees all, as does --config on a "
                   "server's own machine.",
                   hidden, hidden == 1 ? "session is" : "sessions are");
    }
    for (size_t i = 0; i < json_array_size(missing); i++) {
        reply_note(call, "Server %" JSON_INTEGER_FORMAT " gave no full answer, so its clients are unknown.",
                   json_integer_value(json_array_get(missing, i)));
    }
    reply_field(call, "hidden", json_integer((json_int_t)hidden));
    reply_field(call, "missing", missing);
}

static json_t *describe_rate(const struct session_row *row, enum figure figure)
{
    return session_row_hides(row, figure) ? json_null() : json_real(rate_per_second(row->recent, figure));
}

void manage_add_rates(struct columns *table, const struct session_row *row)
{
    for (enum figure figure = 0; figure < FIGURES; figure++) {
        if (session_row_hides(row, figure)) {
            columns_add(table, "?");
        } else {
            columns_add_rate(table, rate_per_second(row->recent, figure));
        }
    }
}

json_t *manage_describe_session(const struct session_row *row)
{
    json_t *item = json_pack("{s:o, s:s}", "session", output_json_hex(row->id), "connection",
                             presence_name(row->presence));
    if (row->address.data == NULL) {
        return item;
    }
    json_t *users = row->users.data ? output_json_sized(row->users) : json_null();
    json_object_update_new(
        item, json_pack("{s:I, s:o, s:o, s:o, s:o, s:o}", "server", (json_int_t)row->server_id, "client",
                        output_json_slice(row->address), "users", users, "requests",
                        describe_rate(row, FIGURE_REQUESTS), "bytesIn", describe_rate(row, FIGURE_BYTES_IN),
                        "bytesOut", describe_rate(row, FIGURE_BYTES_OUT)));
    return item;
}

const char *manage_users(struct call *call, const struct session_row *row)
{
    struct buf text = {0};
    for (struct reader in = reader_of(row->users); in.left > 0;) {
        struct slice user = reader_sized(&in);
        buf_printf(&text, "%s%.*s", text.len > 0 ? "," : "", SLICE_ARGS(user));
    }
    return text.data ? text_list_add(&call->kept, (char *)text.data) : "-";
}

bool manage_pause(const struct call *call, int64_t ms)
{
    pdk_deadline until = pdk_after_ms(ms);
    for (int64_t left; !shell_interrupted(call->shell) && (left = until - pdk_after_ms(0)) > 0;) {
        (void)poll(NULL, 0, (int)MIN(left, INTERRUPT_CHECK_MS));
    }
    return !shell_interrupted(call->shell);
}
