#include "cluster/router.h"

#define UNAPPLIED_BYTES_MAX (4 * MIB)

static bool relays(const struct router *router)
{
    return router->relay.run && router->parts.machine->followed.stage != FOLLOW_CUT_OVER;
}

bool router_awaits_apaches_tree(const struct router *router)
{
    return router->relay.run && router->parts.machine->followed.stage == FOLLOW_NEVER;
}

bool router_follows(const struct router *router)
{
    return router->parts.machine->followed.stage == FOLLOW_FOLLOWING || relays(router);
}

void router_advance(struct router *router)
{
    if (router->undecided_ms == 0 || router_follows(router) || !router->parts.machine->seeded_from.present) {
        router->undecided_ms = router->parts.raft->context->now_ms;
    }
}

void router_run(struct router *router)
{
    const struct relay_parts *parts = &router->parts;
    bool is_caught_up = forwarder_incarnation(parts->forwarder) != 0;
    if (is_caught_up && router_follows(router) && router->relay.run == NULL) {
        raft_fail(
            parts->raft->context,
            "the ensemble follows Apache ZooKeeper, so until the cut-over this server needs a follow line");
    } else if (is_caught_up && router_awaits_apaches_tree(router) && !machine_is_unused(parts->machine)) {
        raft_fail(parts->raft->context,
                  "the ensemble has data of its own, so it cannot follow Apache ZooKeeper. "
                  "Remove the follow line, or start all servers with empty folders");
    } else if (router->relay.run) {
        heartbeat_want_version(router->heartbeat, is_caught_up ? VERSION_2 : VERSION_1);
        router->relay.run(router->relay.arg);
    }
}

/* A restart begins the wait again, since no clock that outlasts one can be trusted. */
uint64_t router_left_over_until_ms(const struct router *router, const struct state_session *session)
{
    uint64_t until_ms = router->undecided_ms + router->left_over_ms;
    bool may_be_there = router->left_over_ms != 0 && router->parts.raft->context->now_ms < until_ms &&
                        apache_password_fits(session->id, slice_of(session->password, WIRE_PASSWORD_BYTES));
    return may_be_there ? until_ms : 0;
}

bool router_congested(const struct router *router)
{
    return relays(router) ? router->relay.congested(router->relay.arg)
                          : forwarder_unapplied_bytes(router->parts.forwarder) >= UNAPPLIED_BYTES_MAX;
}

enum wire_error router_refusal(const struct router *router, int32_t opcode, struct slice body)
{
    return relays(router) ? router->relay.refusal(router->relay.arg, opcode, body) : WIRE_OK;
}

void router_propose(struct router *router, const struct client_command *command)
{
    if (relays(router)) {
        router->relay.propose(router->relay.arg, command);
    } else {
        forwarder_add(router->parts.forwarder, command);
    }
}

void router_request_read_index(struct router *router, struct read_index_id id, struct slice payload)
{
    const struct raft_parts *raft = router->parts.raft;
    if (relays(router)) {
        router->relay.request_read_index(router->relay.arg, id, payload);
    } else {
        read_index_request(raft->read_index, election_leader(raft->election), router->parts.machine->applied,
                           id, payload);
    }
}
