/* `history` with a path: who changed it, when, and to what. */
#include "shell/columns.h"
#include "shell/past.h"
#include "shell/past_row.h"
#include "shell/reply.h"
#include "shell/verbs.h"

enum { CHANGES_SHOWN = 100, VALUE_BYTES_SHOWN = 60 };

static void show(struct call *call, const struct past_asking *asking)
{
    struct columns table = columns_begin("llllllll", PAST_ROW_TITLES);
    bool hides_authors = false;
    reply_item(call, "changes", NULL);
    for (struct reader in = reader_of(buf_slice(&asking->rows)); in.left > 0;) {
        struct past_row row = past_row_read(&in);
        row.path = shell_own_path(call->shell, row.path);
        row.top = row.top.data ? shell_own_path(call->shell, row.top) : SLICE_NULL;
        hides_authors |= !row.is_administered;
        if (call->json) {
            reply_item(call, "changes", past_row_json(&row));
            continue;
        }
        struct text_list cells = past_row_cells(&row, call_flag(call, "l") ? SIZE_MAX : VALUE_BYTES_SHOWN);
        for (size_t i = 0; i < cells.count; i++) {
            columns_add(&table, "%s", cells.all[i]);
        }
        text_list_free(&cells);
    }
    columns_print(&table, call);
    if (hides_authors && !call->json) {
        reply_note(call, "A ? is hidden from you: seeing who changed a node takes ADMIN on it.");
    }
}

static void show_span(struct call *call, const struct past_span *span)
{
    reply_field(call, "more", json_boolean(span->has_more));
    reply_field(call, "reach",
                json_pack("{s:I, s:o?, s:o?}", "time", (json_int_t)span->reach_ms, "zxid",
                          span->reach_zxid ? output_json_hex(span->reach_zxid) : NULL, "further",
                          span->further_id ? json_integer((json_int_t)span->further_id) : NULL));
    if (span->has_more && !call->json) {
        reply_note(call, "There are earlier changes. Give -until, or a higher -limit.");
    } else if (span->is_cut && !call->json) {
        reply_note(call, "%s", past_reach_text(call, span));
    }
}

bool verb_node_history(struct call *call)
{
    struct past_asking asking = {.path = call->operands[0], .request.kind = MANAGE_HISTORY};
    struct past_question *question = &asking.request.past;
    int64_t limit = CHANGES_SHOWN;
    if (!past_take_moment(call, "since", &question->from) ||
        !past_take_moment(call, "until", &question->until) ||
        !call_number(call, "The limit", call_flag(call, "limit"), 1, INT32_MAX, &limit) ||
        !call_connect(call)) {
        return false;
    }
    question->depth = call_flag(call, "R") ? PAST_SUBTREE : PAST_NODE;
    asking.request.amount = (uint32_t)limit;
    asking.client = call->shell->session.client;
    bool ok = past_ask(call, &asking);
    if (ok) {
        show(call, &asking);
        show_span(call, &asking.span);
    }
    buf_free(&asking.rows);
    return ok;
}
