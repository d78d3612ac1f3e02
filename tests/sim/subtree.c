/* A small subtree that clients grow node by node, list in pages, and delete whole. Where a server deletes it
 * in parts, no reply may show that. */
#include "client.h"
#include "plan.h"
#include "state/inspect.h"
#include "wire/path.h"

/* In the order of their paths. Only Ann may delete what is below SHUT. */
static const char *const paths[] = {"/t", "/t/a", "/t/a/x", "/t/a/y", "/t/e", "/t/shut", "/t/shut/z"};
enum { TOP, EPHEMERAL = 4, SHUT, BELOW_SHUT, NODES };

#define SHUT_ACL                                                                                             \
    SLICE_LITERAL("\0\0\0\2\0\0\0\5\0\0\0\5world\0\0\0\6anyone"                                              \
                  "\0\0\0\10\0\0\0\6digest\0\0\0\40ann:i9V/d2HTT0sehGWzvQcFNipywIQ=")

static const struct timeline *timeline_of(const struct client *client, size_t node)
{
    return witness_timeline(client->world, slice_of_text(paths[node]), OF_DATA);
}

static bool exists(const struct client *client, size_t node, int64_t zxid)
{
    return timeline_node_at(timeline_of(client, node), zxid) != NULL;
}

static void grow(struct client *client)
{
    for (size_t node = TOP; node < NODES; node++) {
        if (!world_one_in(client->world, 4)) {
            client_ask(client,
                       &(struct wire_request){WIRE_CREATE, slice_of_text(paths[node]), SLICE_LITERAL(""),
                                              node == SHUT ? SHUT_ACL : STATE_OPEN_ACL,
                                              .flags = node == EPHEMERAL ? WIRE_EPHEMERAL : WIRE_PERSISTENT},
                       (struct call){0});
        }
    }
}

static void ask_by_carrier(struct client *client, const struct wire_request *request, struct call call)
{
    size_t opcode_at = client->output.len + WIRE_LENGTH_BYTES + sizeof call.xid;
    client_ask(client, request, call);
    buf_patch_u32(&client->output, opcode_at, (uint32_t)wire_carrier(request->opcode));
}

static void delete_answered(struct client *client, const struct call *call, struct reply *reply)
{
    struct world *world = client->world;
    if (workload_is_refused_as_read_only(client, reply)) {
        return;
    }
    enum wire_error error = reply->header.error;
    int64_t zxid = reply->header.zxid, before = zxid - (error == WIRE_OK);
    CHECK(world, error != WIRE_UNIMPLEMENTED, "versions can mix",
          "client %zu's deleteSubtree is in the log before version 2 is active", client->end.id);
    if (error == WIRE_NOT_EMPTY && call->is_too_new) {
        world->counters[COUNT_SUBTREES_TOO_NEW]++;
        return;
    }
    bool is_denied =
        exists(client, BELOW_SHUT, before) && !(call->users & (1U << USER_ANN | 1U << USER_SUPER));
    CHECK(world, is_denied == (error == WIRE_NO_AUTH), "ACLs hold",
          "client %zu is told %s of a subtree that it %s delete", client->end.id, wire_error_name(error),
          is_denied ? "may not" : "may");
    bool right = is_denied || error == (exists(client, TOP, before) ? WIRE_OK : WIRE_NO_NODE);
    for (size_t node = TOP; node < NODES && error == WIRE_OK; node++) {
        right &= !exists(client, node, zxid);
    }
    CHECK(world, right, "all or nothing", "client %zu is told %s of a deleteSubtree at zxid 0x%" PRIx64,
          client->end.id, wire_error_name(error), zxid);
    world->counters[COUNT_SUBTREES] += error == WIRE_OK;
    world->counters[COUNT_SUBTREES_DENIED] += is_denied;
}

/* It makes version 2 active, and may wait for that, which would count as a pause in a drill. */
static void delete_whole(struct client *client)
{
    const struct plan *plan = client->world->plan;
    bool is_too_new = witness_machine(client->world)->version < VERSION_2;
    if (is_too_new && (!plan->version_is_wanted || plan->is_drill)) {
        return;
    }
    /* Its server may not have applied the entry that raised the version. */
    const struct cluster *cluster = client->end.socket->server->cluster;
    is_too_new |= cluster && cluster_version(cluster) < VERSION_2;
    ask_by_carrier(
        client,
        &(struct wire_request){WIRE_DELETE_SUBTREE, slice_of_text(paths[TOP]), .version = WIRE_ANY_VERSION},
        (struct call){.answered = delete_answered, .is_too_new = is_too_new});
}

/* Of one name, after that of the call's node. */
static void page_answered(struct client *client, const struct call *call, struct reply *reply)
{
    int64_t zxid = reply->header.zxid;
    size_t count = 0, first = 0;
    for (size_t node = NODES - 1; timeline_of(client, node) != call->node; node--) {
        if (exists(client, node, zxid) &&
            slice_is(wire_path_parent(slice_of_text(paths[node])), paths[TOP])) {
            count++;
            first = node;
        }
    }
    bool right = reply->header.error == (exists(client, TOP, zxid) ? WIRE_OK : WIRE_NO_NODE);
    if (right && reply->header.error == WIRE_OK) {
        right = reader_i32(&reply->body) == (count > 0) &&
                (count == 0 ||
                 slice_equal(reader_sized(&reply->body), wire_path_name(slice_of_text(paths[first]))));
        (void)wire_read_stat(&reply->body);
        right = right && wire_read_page_end(&reply->body).has_more == (count > 1);
        client->world->counters[COUNT_PAGES]++;
    }
    CHECK(client->world, right, "linearizability",
          "client %zu gets a page that was not there at zxid 0x%" PRIx64, client->end.id, zxid);
}

static void read_page(struct client *client)
{
    size_t after = world_one_in(client->world, 2) ? TOP : EPHEMERAL;
    struct buf range = {0};
    wire_put_page_range(
        &range, (struct wire_page_range){
                    after == TOP ? SLICE_NULL : wire_path_name(slice_of_text(paths[after])), .limit = 1});
    ask_by_carrier(
        client,
        &(struct wire_request){WIRE_GET_CHILDREN_PAGE, slice_of_text(paths[TOP]), .tail = buf_slice(&range)},
        (struct call){.answered = page_answered, .node = timeline_of(client, after)});
    buf_free(&range);
}

void subtree_ask_something(struct client *client)
{
    if (!exists(client, TOP, client->last_zxid) && client->pending_count < PENDING_MAX / 2) {
        grow(client);
    } else if (world_one_in(client->world, 2)) {
        delete_whole(client);
    }
    read_page(client);
}
