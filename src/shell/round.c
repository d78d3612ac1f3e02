#include "shell/round.h"

#include "client/extend.h"
#include "shell/pipeline.h"
#include "subtree/acl.h"

#include <stdlib.h>

enum { MULTI_HEADER_BYTES = 9, ONE_ENTRY_BYTES = 27 /* an ACL for world:anyone */ };
#define MULTI_BYTES_MAX (128 * KIB)
#define ROUND_BYTES_MAX (4 * MIB)

size_t round_request_bytes_max(const struct site *site)
{
    int32_t given = site->call->shell->connect.request_bytes_max;
    return given ? (size_t)given : WIRE_FRAME_BYTES_DEFAULT_MAX;
}

struct round *round_new(const struct site *site)
{
    struct round *round = must_zalloc(sizeof *round);
    round->site = site;
    return round;
}

void round_clear(struct round *round)
{
    text_list_free(&round->kept);
    round->kept = (struct text_list){0};
    round->part_count = round->request_count = round->bytes = round->multi_room_bytes = 0;
}

void round_free(struct round *round)
{
    round_clear(round);
    free(round->path);
    free(round->error);
    free(round);
}

static const char *keep(struct round *round, struct slice text)
{
    return text_list_add(&round->kept, must_format("%.*s", SLICE_ARGS(text)));
}

void round_give_acl(struct round *round, pdk_op *op, struct slice acl)
{
    struct buf all = {0};
    for (struct reader entries = subtree_acl_entries(acl); entries.left > 0; op->acl_count++) {
        struct wire_acl entry = wire_read_acl(&entries);
        pdk_acl made = {entry.perms, keep(round, entry.scheme), keep(round, entry.id)};
        buf_put(&all, &made, sizeof made);
    }
    op->acl = (const void *)text_list_add(&round->kept, (char *)all.data);
}

static pdk_op_kind kind_of(int32_t opcode)
{
    return opcode == WIRE_DELETE          ? PDK_OP_DELETE
           : opcode == WIRE_SET_DATA      ? PDK_OP_SET
           : opcode == WIRE_SET_ACL       ? PDK_OP_SET_ACL
           : opcode == WIRE_CHECK_CZXID   ? CLIENT_OP_CHECK_CZXID
           : opcode == WIRE_RAISE_COUNTER ? CLIENT_OP_RAISE_COUNTER
                                          : PDK_OP_CREATE;
}

size_t round_make_ops(struct round *round, const struct subtree_write *write,
                      pdk_op ops[SUBTREE_REQUESTS_MAX])
{
    const char *path = text_list_add(&round->kept, subtree_write_target(round->site->path, write));
    struct wire_request requests[SUBTREE_REQUESTS_MAX];
    size_t count = subtree_requests(write, slice_of_text(path), requests);
    for (size_t i = 0; i < count; i++) {
        pdk_op *op = &ops[i];
        *op = pdk_op_of(kind_of(requests[i].opcode), path);
        op->version = requests[i].version;
        op->config_version = requests[i].czxid;
        op->data = requests[i].data.data;
        op->data_len = requests[i].data.len;
        op->flags = requests[i].flags == WIRE_CONTAINER ? PDK_CONTAINER : 0;
        op->ttl_ms = requests[i].ttl_ms;
        if (requests[i].acl.data) {
            round_give_acl(round, op, requests[i].acl);
        }
    }
    return count;
}

size_t round_request_bytes(const struct round *round, const pdk_op *ops, size_t count, struct slice acl)
{
    size_t bytes = WIRE_REQUEST_HEADER_BYTES + (count > 1 ? (count + 1) * MULTI_HEADER_BYTES : 0);
    for (const pdk_op *op = ops; op < ops + count; op++) {
        bytes +=
            WIRE_LENGTH_BYTES + client_prefix(round->site->client).len + strlen(op->path) + sizeof(int32_t) +
            (op->kind == PDK_OP_CREATE || op->kind == PDK_OP_SET ? WIRE_LENGTH_BYTES + op->data_len : 0) +
            (op->acl ? MAX(acl.len, ONE_ENTRY_BYTES) : 0) + (op->ttl_ms ? sizeof op->ttl_ms : 0) +
            (op->kind == CLIENT_OP_CHECK_CZXID ? sizeof(int32_t) : 0);
    }
    return bytes;
}

/* A multi keeps well under the limit, since what a server makes of it is longer. */
void round_add(struct round *round, const pdk_op *ops, size_t count, size_t bytes, bool goes_alone)
{
    if (goes_alone || bytes > round->multi_room_bytes ||
        round->requests[round->request_count - 1].op_count + count > MULTI_PARTS_MAX) {
        pdk_op *multi = &round->requests[round->request_count++];
        *multi = pdk_op_of(PDK_OP_MULTI, NULL);
        multi->ops = &round->parts[round->part_count];
        round->multi_room_bytes =
            goes_alone ? 0 : MIN(round_request_bytes_max(round->site) / 2, MULTI_BYTES_MAX);
    }
    memcpy(&round->parts[round->part_count], ops, count * sizeof *ops);
    round->part_count += count;
    round->requests[round->request_count - 1].op_count += count;
    round->multi_room_bytes -= MIN(bytes, round->multi_room_bytes);
    round->bytes += bytes;
}

bool round_is_full(const struct round *round)
{
    return round->part_count + SUBTREE_REQUESTS_MAX > ROUND_PARTS_MAX || round->bytes >= ROUND_BYTES_MAX;
}

static void take(void *arg, size_t index, const pdk_result *result)
{
    struct round *round = arg;
    round->has_written |= result->status == PDK_OK || result->status == PDK_OUTCOME_UNKNOWN;
    if (result->status == PDK_OK || round->error) {
        return;
    }
    const pdk_op *op = &round->requests[index];
    size_t part = 0;
    while (part + 1 < result->part_count && result->parts[part]->status != result->status) {
        part++;
    }
    round->status = result->status;
    round->path = must_strdup(op->kind == PDK_OP_MULTI ? op->ops[part].path : op->path);
    round->error = must_strdup(result->error);
}

bool round_send(struct round *round)
{
    for (pdk_op *request = round->requests; request < round->requests + round->request_count; request++) {
        bool is_plain = request->op_count == 1 && request->ops->kind != CLIENT_OP_RAISE_COUNTER;
        *request = is_plain ? request->ops[0] : *request;
    }
    pipeline_run(round->site->client, round->requests, round->request_count, call_deadline(round->site->call),
                 take, round);
    round_clear(round);
    return round->error == NULL;
}
