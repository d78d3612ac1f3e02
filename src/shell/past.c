#include "shell/past.h"

#include "client/extend.h"
#include "cmdline/moment.h"
#include "shell/manage.h"
#include "shell/reply.h"
#include "subtree/acl.h"
#include "subtree/undo.h"

#include <inttypes.h>
#include <stdlib.h>

bool past_take_moment(struct call *call, const char *flag, struct moment *moment)
{
    const char *text = call_flag(call, flag);
    struct error err;
    *moment = (struct moment){0};
    return !text || moment_parse(text, moment, &err) == 0 || reply_refuse(call, "-%s: %s", flag, err.text);
}

bool past_take_at(struct call *call, struct moment *moment)
{
    bool is_before = call_flag(call, "before");
    if (is_before && call_flag(call, "at")) {
        return reply_refuse(call, "-at cannot be combined with -before");
    }
    bool ok = past_take_moment(call, is_before ? "before" : "at", moment);
    moment->value -= is_before && moment->kind != MOMENT_AGE && moment->value > 0;
    return ok;
}

struct slice past_whole_path(struct call *call, const pdk_client *client, const char *path)
{
    struct slice chroot = client_prefix(client);
    return slice_of_text(text_list_add(
        &call->kept, must_format("%.*s%s", SLICE_ARGS(chroot), chroot.len > 0 && !path[1] ? "" : path)));
}

const char *past_reach_text(struct call *call, const struct past_span *span)
{
    struct buf text = {0};
    buf_printf(&text, "This server's history reaches back to %s", moment_format(span->reach_ms).text);
    if (span->reach_zxid != 0) {
        buf_printf(&text, " (zxid 0x%" PRIx64 ")", (uint64_t)span->reach_zxid);
    }
    if (span->further_id != 0) {
        buf_printf(&text, ", and that of server %" PRIu64 " to %s", span->further_id,
                   moment_format(span->further_ms).text);
    }
    buf_printf(&text, ".");
    return text_list_add(&call->kept, (char *)text.data);
}

static void report(struct call *call, pdk_status status, const char *path, const struct manage_reply *reply)
{
    if (status == PDK_UNIMPLEMENTED) {
        (void)reply_refuse_as(call, status,
                              "This server has no history: it is ZooKeeper or an older Paddock");
    } else if (reply->error == WIRE_BAD_ARGUMENTS && reply->span.is_cut) {
        (void)reply_refuse_as(call, PDK_BAD_ARGUMENTS, "That is too long ago. %s",
                              past_reach_text(call, &reply->span));
    } else {
        (void)manage_check(call, status, path, reply);
    }
}

/* A server answers from what it has applied, so it must catch up first. One that is cut off need not. */
bool past_ask(struct call *call, struct past_asking *asking)
{
    pdk_op sync = pdk_op_of(PDK_OP_SYNC, asking->path);
    pdk_status status = pdk_call(asking->client, &sync, call_deadline(call), NULL);
    status = status == PDK_READ_ONLY ? PDK_OK : status;
    struct manage_reply page = {0};
    for (bool more = true; status == PDK_OK && more; more = page.next.data != NULL) {
        if (!call_goes_on(call)) {
            return false;
        }
        asking->request.cursor = page.next;
        status = manage_try_on(call->shell, asking->client, asking->path, asking->request,
                               call_deadline(call), &call->result, &page);
        buf_put_slice(&asking->rows, page.rows);
    }
    asking->span = page.span;
    bool ok = status == PDK_OK && (page.error == WIRE_OK || page.error == WIRE_NO_NODE);
    if (!ok && !asking->is_quiet) {
        report(call, status, asking->path, &page);
    }
    return ok;
}

bool past_read_subtree(struct call *call, struct past_asking *asking, struct subtree *tree)
{
    struct slice top = past_whole_path(call, asking->client, asking->path);
    *tree = subtree_new(asking->path);
    asking->request.kind = MANAGE_PAST;
    bool ok = past_ask(call, asking);
    for (struct reader in = reader_of(buf_slice(&asking->rows)); ok && in.left > 0;) {
        struct past_row row = past_row_read(&in);
        (void)subtree_add_row(tree, top, &row);
    }
    buf_free(&asking->rows);
    subtree_sort(tree);
    return ok;
}

static const char *keep(struct call *call, struct slice bytes)
{
    struct slice copy = SLICE_NULL;
    subtree_set(&copy, bytes);
    return text_list_add(&call->kept, (char *)copy.data);
}

static pdk_result *result_of(struct call *call, const struct subtree *tree, enum past_depth depth)
{
    const struct subtree_node *top = tree->nodes;
    pdk_result *result = MUST_NEW(pdk_result, .data = keep(call, top->data), .data_len = top->data.len,
                                  .stat = STAT_AS(pdk_stat, top->stat), .name_count = tree->count - 1);
    for (struct reader entries = subtree_acl_entries(top->acl); entries.left > 0; result->acl_count++) {
        struct wire_acl entry = wire_read_acl(&entries);
        buf_put(&call->acl, &(pdk_acl){entry.perms, keep(call, entry.scheme), keep(call, entry.id)},
                sizeof(pdk_acl));
    }
    for (const struct subtree_node *node = top + 1; node < top + tree->count; node++) {
        const char *name =
            text_list_add(&call->kept, subtree_path(depth == PAST_SUBTREE ? tree->top : "", node));
        buf_put(&call->data, &(const char *){name + (depth == PAST_CHILDREN && *name)}, sizeof name);
    }
    result->acl = (const void *)call->acl.data;
    result->names = (const void *)call->data.data;
    return result;
}

bool past_read_node(struct call *call, struct moment moment, enum past_depth depth)
{
    struct past_asking asking = {
        call->shell->session.client, call->operands[0],
        .request = {.is_brief = depth != PAST_NODE, .past = {moment, .depth = depth}}};
    struct subtree tree;
    bool ok = past_read_subtree(call, &asking, &tree) &&
              (tree.count > 0 || reply_fail(call, PDK_NO_NODE, asking.path));
    if (ok) {
        pdk_result_free(call->result);
        call->result = result_of(call, &tree, depth);
        reply_field(call, "zxid", output_json_hex(asking.span.zxid));
    }
    for (size_t i = 1; ok && depth == PAST_SUBTREE && i < tree.count; i++) {
        if (tree.nodes[i].is_unreadable) {
            reply_note(call, "You may not list %s", call->result->names[i - 1]);
        }
    }
    subtree_free(&tree);
    return ok;
}
