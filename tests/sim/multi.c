/* Multis that set two registers, make or delete a node, and check a third register, in any order. The
 * timelines from just before one say which of its parts must fail, if any. */
#include "client.h"
#include "plan.h"
#include "state/inspect.h"
#include "witness.h"

static enum wire_error predict(struct client *client, const struct call *call, const struct part *part,
                               int64_t zxid)
{
    const struct change *node = timeline_node_at(part->node, zxid);
    if (part->opcode == WIRE_CREATE) {
        return node ? WIRE_NODE_EXISTS : WIRE_OK;
    }
    if (node == NULL || part->opcode == WIRE_DELETE) {
        return node ? WIRE_OK : WIRE_NO_NODE;
    }
    unsigned permissions = part->opcode == WIRE_SET_DATA ? WIRE_PERM_WRITE
                           : part->opcode == WIRE_CHECK  ? WIRE_PERM_READ
                                                         : WIRE_PERM_READ | WIRE_PERM_ADMIN;
    if (!access_allows(client, call, part->node, zxid, permissions)) {
        return WIRE_NO_AUTH;
    }
    int64_t found = part->opcode == WIRE_CHECK ? node->version : node->czxid;
    return part->opcode == WIRE_SET_DATA || found == part->expected ? WIRE_OK : WIRE_BAD_VERSION;
}

static bool shows_success(struct client *client, const struct call *call, struct reply *reply)
{
    int64_t zxid = reply->header.zxid;
    bool right = true;
    for (const struct part *part = call->parts; right && part < call->parts + call->part_count; part++) {
        const struct change *change = timeline_at(part->node, zxid);
        bool is_check = part->opcode == WIRE_CHECK || part->opcode == WIRE_CHECK_CZXID;
        right = wire_read_multi_header(&reply->body).opcode == part->opcode &&
                predict(client, call, part, zxid - 1) == WIRE_OK &&
                (is_check || (change && change->zxid == zxid && change->write == part->write));
        if (right && part->opcode == WIRE_SET_DATA) {
            right = wire_read_stat(&reply->body).version == change->version;
        } else if (part->opcode == WIRE_CREATE) {
            right &= slice_equal(reader_sized(&reply->body), timeline_path(part->node));
        }
    }
    return right;
}

static bool shows_failure(struct client *client, const struct call *call, struct reply *reply)
{
    bool right = true;
    bool failed = false;
    for (const struct part *part = call->parts; right && part < call->parts + call->part_count; part++) {
        enum wire_error error =
            failed ? WIRE_RUNTIME_INCONSISTENCY : predict(client, call, part, reply->header.zxid);
        failed |= error != WIRE_OK;
        right = wire_read_multi_header(&reply->body).opcode == WIRE_ERROR &&
                reader_i32(&reply->body) == error &&
                (part->write == 0 || witness_write(client->world, part->write)->zxid == 0);
    }
    return right && failed;
}

static void answered(struct client *client, const struct call *call, struct reply *reply)
{
    struct world *world = client->world;
    if (workload_is_refused_as_read_only(client, reply)) {
        return;
    }
    bool is_refused = reply->header.error == WIRE_UNIMPLEMENTED && call->is_too_new;
    if (!is_refused || !world->plan->follows) { /* A server that follows refuses it by itself. */
        workload_check_timely(client, call, reply);
    }
    if (is_refused) {
        world->counters[COUNT_MULTIS_TOO_NEW]++;
        return;
    }
    struct reader first = reply->body;
    bool done = wire_read_multi_header(&first).opcode != WIRE_ERROR;
    bool right =
        reply->header.error == WIRE_OK && (done ? shows_success : shows_failure)(client, call, reply);
    CHECK(world, right && wire_read_multi_header(&reply->body).done, "all or nothing",
          "the reply to client %zu's multi %d does not fit zxid 0x%" PRIx64, client->end.id, call->xid,
          reply->header.zxid);
    world->counters[done ? COUNT_MULTIS : COUNT_MULTIS_FAILED]++;
    for (size_t i = 0; i < call->part_count; i++) {
        world->counters[COUNT_CZXID_CHECKS] += call->parts[i].opcode == WIRE_CHECK_CZXID;
    }
}

/* Each goes by what the client has seen, which may be out of date. */
static struct part toggle_part(struct client *client)
{
    const struct timeline *node = witness_timeline(client->world, SLICE_LITERAL(TOGGLE_PATH), OF_DATA);
    return (struct part){timeline_node_at(node, client->last_zxid) ? WIRE_DELETE : WIRE_CREATE, .node = node};
}

static struct part check_part(struct client *client, const struct timeline *node, bool must_fail)
{
    const struct change *seen = timeline_node_at(node, client->last_zxid);
    bool of_czxid = world_one_in(client->world, witness_machine(client->world)->version >= VERSION_2 ? 2 : 4);
    struct part part = {of_czxid ? WIRE_CHECK_CZXID : WIRE_CHECK, node, .expected = INT32_MAX};
    if (seen && !must_fail) {
        part.expected = of_czxid ? seen->czxid : seen->version;
    }
    return part;
}

static void put_part(struct client *client, struct part *part, struct write write, struct buf *body)
{
    struct buf data = {0};
    struct wire_request request = {part->opcode,   timeline_path(part->node),   SLICE_LITERAL(""),
                                   STATE_OPEN_ACL, .version = WIRE_ANY_VERSION, .czxid = part->expected};
    if (part->opcode == WIRE_SET_DATA) {
        part->write = workload_new_write(client->world, write, &data);
        request.data = buf_slice(&data);
    } else if (part->opcode == WIRE_CHECK) {
        request.version = (int32_t)part->expected;
    }
    wire_put_multi_header(body, (struct wire_multi_header){part->opcode, false, -1});
    wire_put_request(body, &request);
    buf_free(&data);
}

void multi_ask(struct client *client)
{
    struct world *world = client->world;
    struct call call = {.answered = answered};
    struct write write = {client->last_sure_write, client->session_id, .version = VERSION_1};
    size_t first = world_between(world, 0, REGISTERS - 1);
    struct part parts[PARTS_MAX];
    for (; call.part_count < 2; call.part_count++) {
        parts[call.part_count] = (struct part){
            WIRE_SET_DATA, .node = workload_register(client, (first + call.part_count) % REGISTERS)};
    }
    if (!world_one_in(world, 3)) {
        parts[call.part_count++] = toggle_part(client);
    }
    if (!world_one_in(world, 3)) {
        write.is_refused = world_one_in(world, 4);
        struct part check =
            check_part(client, workload_register(client, (first + 2) % REGISTERS), write.is_refused);
        write.version = check.opcode == WIRE_CHECK_CZXID ? VERSION_2 : VERSION_1;
        parts[call.part_count++] = check;
    }
    const struct cluster *cluster = client->end.socket->server->cluster;
    call.is_too_new =
        write.version > (cluster && cluster_follows(cluster) ? VERSION_1 : witness_machine(world)->version);
    struct buf body = {0};
    for (size_t i = 0, shift = world_between(world, 0, call.part_count - 1); i < call.part_count; i++) {
        call.parts[i] = parts[(i + shift) % call.part_count];
        put_part(client, &call.parts[i], write, &body);
    }
    wire_put_multi_header(&body, WIRE_MULTI_END);
    client_ask(client, &(struct wire_request){WIRE_MULTI, .tail = buf_slice(&body)}, call);
    buf_free(&body);
}
