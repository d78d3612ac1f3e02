/* Auth and ACLs. Clients keep changing the ACL of one register, and gain identities in mid-pipeline. Each
 * request must be judged by the ACL at its zxid, and by the identities that were sent before it. */
#include "client.h"
#include "witness.h"

static const struct {
    const char *scheme, *id, *credentials;
} users[] = {
    [USER_ANYONE] = {"world", "anyone", NULL},
    [USER_ANN] = {"digest", "ann:i9V/d2HTT0sehGWzvQcFNipywIQ=", "ann:a"},
    [USER_BOB] = {"digest", "bob:LcrmCNs/wfVD+i5a5yaz89GyjIM=", "bob:b"},
    [USER_SUPER] = {"digest", SUPER_DIGEST, "super:s"},
};

struct grants access_grants_of(struct slice acl)
{
    struct grants grants = {0};
    struct reader in = reader_of(acl);
    for (int32_t count = reader_i32(&in); count > 0; count--) {
        struct wire_acl entry = wire_read_acl(&in);
        for (enum user user = 0; user < USER_SUPER; user++) {
            /* Without ADMIN, getACL hides the hashes. */
            if (entry.id.len >= 3 && memcmp(entry.id.data, users[user].id, 3) == 0) {
                grants.of[user] = (uint8_t)entry.perms;
            }
        }
    }
    return grants;
}

static struct change acl_at(struct client *client, const struct timeline *node, int64_t zxid)
{
    const struct change *set =
        timeline_at(witness_timeline(client->world, timeline_path(node), OF_ACL), zxid);
    return set ? *set : (struct change){.grants.of[USER_ANYONE] = WIRE_PERM_ALL};
}

bool access_allows(struct client *client, const struct call *call, const struct timeline *node, int64_t zxid,
                   unsigned any_of_permissions)
{
    struct grants grants = acl_at(client, node, zxid).grants;
    bool allowed = call->users >> USER_SUPER & 1;
    for (enum user user = 0; user < USER_SUPER; user++) {
        allowed |= (call->users >> user & 1) && (grants.of[user] & any_of_permissions);
    }
    return allowed;
}

bool access_check(struct client *client, const struct call *call, const struct reply *reply, int64_t zxid,
                  unsigned any_of_permissions)
{
    bool allowed = access_allows(client, call, call->node, zxid, any_of_permissions);
    CHECK(client->world, allowed == (reply->header.error != WIRE_NO_AUTH), "ACLs hold",
          "client %zu is told %s of request %d, which it %s make", client->end.id,
          wire_error_name(reply->header.error), call->xid, allowed ? "may" : "may not");
    client->world->counters[COUNT_DENIED] += !allowed;
    return allowed;
}

static void auth_answered(struct client *client, const struct call *call, struct reply *reply)
{
    (void)call;
    CHECK(client->world, reply->header.error == WIRE_OK, "ACLs hold", "client %zu's auth gives %s",
          client->end.id, wire_error_name(reply->header.error));
    client->world->counters[COUNT_AUTHS]++;
}

void access_authenticate(struct client *client, enum user user)
{
    client_ask(client,
               &(struct wire_request){WIRE_AUTH, .scheme = slice_of_text(users[user].scheme),
                                      .data = slice_of_text(users[user].credentials)},
               (struct call){WIRE_XID_AUTH, .answered = auth_answered});
    client->users |= 1U << user;
}

static bool grants_equal(struct grants a, struct grants b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

static void set_answered(struct client *client, const struct call *call, struct reply *reply)
{
    if (workload_is_refused_as_read_only(client, reply)) {
        return;
    }
    int64_t zxid = reply->header.zxid;
    bool done = reply->header.error == WIRE_OK;
    struct change before = acl_at(client, call->node, zxid - done);
    struct change after = acl_at(client, call->node, zxid);
    if (access_check(client, call, reply, zxid - done, WIRE_PERM_ADMIN)) {
        bool fits = call->version == WIRE_ANY_VERSION || call->version == before.version;
        bool right = done ? fits && after.zxid == zxid && grants_equal(after.grants, call->grants) &&
                                wire_read_stat(&reply->body).aversion == before.version + 1
                          : !fits && reply->header.error == WIRE_BAD_VERSION;
        CHECK(client->world, right, "linearizability", "client %zu is told %s of a setACL at zxid 0x%" PRIx64,
              client->end.id, wire_error_name(reply->header.error), zxid);
    }
    client->world->counters[COUNT_ACLS_SET] += done;
    workload_check_timely(client, call, reply);
}

static void set_acl(struct client *client, const struct timeline *node)
{
    struct world *world = client->world;
    struct call call = {.answered = set_answered, .node = node, .version = WIRE_ANY_VERSION};
    if (world_one_in(world, 3)) {
        call.version = acl_at(client, node, client->last_zxid).version;
    }
    struct buf acl = {0};
    buf_put_i32(&acl, USER_SUPER);
    for (enum user user = 0; user < USER_SUPER; user++) {
        /* Ann can always change it again. */
        call.grants.of[user] =
            (uint8_t)(world_between(world, 0, WIRE_PERM_ALL) | (user == USER_ANN ? WIRE_PERM_ADMIN : 0));
        wire_put_acl(&acl, &(struct wire_acl){call.grants.of[user], slice_of_text(users[user].scheme),
                                              slice_of_text(users[user].id)});
    }
    client_ask(client,
               &(struct wire_request){WIRE_SET_ACL, timeline_path(node), .acl = buf_slice(&acl),
                                      .version = call.version},
               call);
    buf_free(&acl);
}

static void get_answered(struct client *client, const struct call *call, struct reply *reply)
{
    int64_t zxid = reply->header.zxid;
    bool right = reply->header.error == WIRE_NO_NODE;
    if (timeline_node_at(call->node, zxid)) {
        if (!access_check(client, call, reply, zxid, WIRE_PERM_READ | WIRE_PERM_ADMIN)) {
            return;
        }
        struct change acl = acl_at(client, call->node, zxid);
        right = grants_equal(access_grants_of(wire_read_acl_vector(&reply->body)), acl.grants) &&
                wire_read_stat(&reply->body).aversion == acl.version;
    }
    CHECK(client->world, right, "linearizability",
          "client %zu reads an ACL that was not there at zxid 0x%" PRIx64, client->end.id, zxid);
}

void access_ask_something(struct client *client)
{
    struct world *world = client->world;
    const struct timeline *node = workload_register(client, GUARDED_REGISTER);
    enum user user = (enum user)world_between(world, USER_ANN, USER_BOB);
    if (!(client->users >> user & 1) && world_one_in(world, 2)) {
        access_authenticate(client, user);
    }
    if (world_one_in(world, 4)) {
        client_ask(client, &(struct wire_request){WIRE_GET_ACL, .path = timeline_path(node)},
                   (struct call){.answered = get_answered, .node = node});
    } else {
        set_acl(client, node);
    }
}
