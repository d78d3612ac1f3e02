/* Which writes must be refused while memory is short. */
#include "state/core.h"
#include "state/multi.h"
#include "state/tree.h"

static bool grows(const struct state *state, const struct wire_request *request)
{
    const struct node *node = tree_find(state, request->path);
    switch (request->opcode) {
    case WIRE_CREATE:
    case WIRE_CREATE2:
    case WIRE_CREATE_CONTAINER:
    case WIRE_CREATE_TTL:
        /* Clients make sure of a path by creating it, and expect NodeExists. */
        return node == NULL || request->flags == WIRE_PERSISTENT_SEQUENTIAL ||
               request->flags == WIRE_EPHEMERAL_SEQUENTIAL || request->flags == WIRE_TTL_SEQUENTIAL;
    case WIRE_SET_DATA:
        return node && request->data.len > node->data_bytes;
    case WIRE_SET_ACL: /* A short one may be what lets the node's children be deleted. */
        return node && request->acl.len > MAX(node->acl->size, KIB / 4);
    default:
        return false;
    }
}

bool state_write_grows(const struct state *state, int32_t opcode, struct slice body)
{
    struct reader in = reader_of(body);
    struct wire_request request;
    if (opcode != WIRE_MULTI) {
        wire_read_request(&in, opcode, &request);
        return !in.failed && grows(state, &request);
    }
    /* Every create counts, since an earlier part may delete its node. Only those have an ACL. */
    while (multi_next_part(&in, WIRE_MULTI, &request)) {
        if (request.acl.data || grows(state, &request)) {
            return true;
        }
    }
    return false;
}
