/* The commands that read or write one node. */
#include "shell/data.h"
#include "shell/past.h"
#include "shell/pipeline.h"
#include "shell/reply.h"
#include "shell/verbs.h"
#include "wire/path.h"
#include "wire/protocol.h"

#include <inttypes.h>
#include <stdlib.h>

static bool take_create_mode(struct call *call, pdk_op *op)
{
    op->flags = (call_flag(call, "e") ? PDK_EPHEMERAL : 0U) | (call_flag(call, "s") ? PDK_SEQUENTIAL : 0U) |
                (call_flag(call, "c") ? PDK_CONTAINER : 0U) | (call_flag(call, "p") ? PDK_PARENTS : 0U);
    if ((op->flags & PDK_CONTAINER) && (op->flags & (PDK_EPHEMERAL | PDK_SEQUENTIAL))) {
        return reply_refuse(
            call, "-c cannot be combined with -s or -e. Containers cannot be ephemeral or sequential.");
    }
    const char *ttl = call_flag(call, "t");
    if (!ttl) {
        return true;
    }
    char *end;
    op->ttl_ms = strtoll(ttl, &end, 10);
    if (end == ttl || *end) {
        return reply_refuse(call, "-t argument must be a long value");
    }
    if (op->flags & (PDK_EPHEMERAL | PDK_CONTAINER)) {
        return reply_refuse(call, "TTLs cannot be used with %s znodes",
                            op->flags & PDK_EPHEMERAL ? "Ephemeral" : "Container");
    }
    return (op->ttl_ms > 0 && op->ttl_ms <= WIRE_TTL_MS_MAX) ||
           reply_refuse(call, "ttl must be positive and cannot be larger than: %" PRId64, WIRE_TTL_MS_MAX);
}

static bool create(struct call *call, const pdk_op *op)
{
    pdk_status status = call_try(call, op);
    if (status == PDK_NO_NODE) {
        char *parent = must_format("%.*s (the parent of %s; create -p makes it)",
                                   SLICE_ARGS(wire_path_parent(slice_of_text(op->path))), op->path);
        return reply_fail(call, status, text_list_add(&call->kept, parent));
    }
    if (status == PDK_BAD_ARGUMENTS && (op->flags & PDK_SEQUENTIAL)) {
        reply_note(call, "%s", pdk_error());
    }
    if (status == PDK_INVALID_ACL) {
        reply_note(call, "KeeperErrorCode = InvalidACL for %s", op->path);
    }
    if (status != PDK_OK) {
        return reply_fail(call, status, op->path);
    }
    reply_text(call, "Created %s\n", call->result->path);
    reply_field(call, "path", output_json_text(call->result->path));
    return true;
}

/* The operand after the data, which with -f is the one after the path. */
static size_t index_after_data(const struct call *call)
{
    return call_flag(call, "f") ? 1 : 2;
}

bool verb_create(struct call *call)
{
    size_t acl_index = index_after_data(call);
    if (call->operands[acl_index + 1]) {
        return call_refuse_surplus(call);
    }
    pdk_op op = pdk_op_of(PDK_OP_CREATE, call->operands[0]);
    return take_create_mode(call, &op) && call_check_path(call, op.path, op.flags & PDK_SEQUENTIAL) &&
           (!call->operands[acl_index] || acl_take(call, call->operands[acl_index], &op)) &&
           data_take(call, call->operands[1], &op) && create(call, &op);
}

bool verb_set(struct call *call)
{
    size_t version_index = index_after_data(call);
    if (call->operand_count < version_index) {
        return reply_usage(call);
    }
    if (call->operands[version_index + 1]) {
        return call_refuse_surplus(call);
    }
    pdk_op op = pdk_op_of(PDK_OP_SET, call->operands[0]);
    return call_version(call, version_index, &op.version) && data_take(call, call->operands[1], &op) &&
           call_do(call, &op) && call_end(call);
}

bool verb_delete(struct call *call)
{
    pdk_op op = pdk_op_of(PDK_OP_DELETE, call->operands[0]);
    return call_version(call, 1, &op.version) && call_do(call, &op);
}

/* -w, or one of the words that people put after the path for 3.4, which took any word at all. */
static bool take_watch(struct call *call, pdk_watcher **watcher)
{
    const char *word = call->operands[1];
    if (word && strcasecmp(word, "watch") != 0 && strcasecmp(word, "true") != 0 && strcmp(word, "1") != 0) {
        return call_refuse_surplus(call);
    }
    *watcher = word || call_flag(call, "w") ? call->shell->events.watcher : NULL;
    return true;
}

static bool take_watch_or_moment(struct call *call, pdk_watcher **watcher, struct moment *at)
{
    return take_watch(call, watcher) && past_take_at(call, at) &&
           (!*watcher || at->kind == MOMENT_NONE || reply_refuse(call, "The past cannot be watched"));
}

static bool read_node(struct call *call, pdk_op_kind kind)
{
    pdk_op op = pdk_op_of(kind, call->operands[0]);
    struct moment at;
    return take_watch_or_moment(call, &op.watcher, &at) &&
           (at.kind == MOMENT_NONE ? call_do(call, &op) : past_read_node(call, at, PAST_NODE));
}

bool verb_get(struct call *call)
{
    if (call_flag(call, "b") && call_flag(call, "x")) {
        return reply_usage(call);
    }
    if (!read_node(call, PDK_OP_GET)) {
        return false;
    }
    data_print(call);
    return call_end(call);
}

bool verb_stat(struct call *call)
{
    if (!read_node(call, PDK_OP_EXISTS)) {
        return false;
    }
    reply_stat(call, &call->result->stat);
    return true;
}

static bool list_past(struct call *call, struct moment at, const char *after, size_t wanted)
{
    bool is_recursive = call_flag(call, "R");
    if (!past_read_node(call, at, is_recursive ? PAST_SUBTREE : PAST_CHILDREN)) {
        return false;
    }
    const char *const *names = call->result->names;
    size_t count = call->result->name_count;
    for (size_t i = 0; is_recursive && i <= count; i++) {
        reply_path(call, i == 0 ? call->operands[0] : names[i - 1]);
    }
    for (; after && count > 0 && strcmp(*names, after) <= 0; count--) {
        names++;
    }
    if (!is_recursive) {
        reply_names(call, "children", names, MIN(count, wanted));
    }
    if (call_flag(call, "limit")) {
        reply_field(call, "more", json_boolean(count > wanted));
    }
    return is_recursive || call_end(call);
}

bool verb_ls(struct call *call)
{
    pdk_op page = pipeline_page(call->operands[0]);
    page.after = call_flag(call, "after");
    const char *limit = call_flag(call, "limit");
    int64_t wanted = INT32_MAX;
    struct moment at;
    if (!take_watch_or_moment(call, &page.watcher, &at) ||
        !call_number(call, "The limit", limit, 1, INT32_MAX, &wanted)) {
        return false;
    }
    if (call_flag(call, "R") && (page.after || limit)) {
        return reply_refuse(call, "-R cannot be combined with -after or -limit");
    }
    if (at.kind != MOMENT_NONE) {
        return list_past(call, at, page.after, (size_t)wanted);
    }
    if (call_flag(call, "R")) {
        return verb_ls_recursive(call, page.watcher);
    }
    const struct session *session = &call->shell->session;
    struct text_list names = {0};
    pdk_status status = pipeline_list(session->client, page, session->request_timeout_ms, (size_t)wanted,
                                      &names, &call->result);
    if (status == PDK_OK) {
        reply_names(call, "children", (const char *const *)names.all, MIN(names.count, (size_t)wanted));
    }
    if (status == PDK_OK && limit) {
        reply_field(call, "more", json_boolean(call->result->has_more || names.count > (size_t)wanted));
    }
    text_list_free(&names);
    return status == PDK_OK ? call_end(call) : reply_fail(call, status, page.path);
}

bool verb_ls2(struct call *call)
{
    call->flags[call->flag_count++] = (struct call_flag){SLICE_LITERAL("s"), ""};
    return verb_ls(call);
}

bool verb_sync(struct call *call)
{
    if (!call_plain(call, PDK_OP_SYNC, call->operands[0])) {
        return false;
    }
    reply_text(call, "Sync is OK\n");
    return true;
}

bool verb_get_ephemerals(struct call *call)
{
    if (!call_plain(call, PDK_OP_EPHEMERALS, call->operands[0] ? call->operands[0] : "/")) {
        return false;
    }
    reply_names(call, "paths", call->result->names, call->result->name_count);
    return true;
}

bool verb_count_descendants(struct call *call)
{
    if (!call_plain(call, PDK_OP_COUNT_DESCENDANTS, call->operands[0])) {
        return false;
    }
    reply_text(call, "%" PRId64 "\n", call->result->number);
    reply_field(call, "count", json_integer(call->result->number));
    return true;
}
