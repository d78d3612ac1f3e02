#include "follow/refusal.h"

#include "state/multi.h"

static enum wire_error refusal_of_opcode(int32_t opcode, bool is_old)
{
    switch (opcode) {
    case WIRE_CREATE:
    case WIRE_CREATE2:
    case WIRE_DELETE:
    case WIRE_SET_DATA:
    case WIRE_SET_ACL:
    case WIRE_CHECK:
    case WIRE_MULTI:
    case WIRE_CLOSE_SESSION:
        return WIRE_OK;
    case WIRE_CREATE_CONTAINER:
    case WIRE_CREATE_TTL:
        return is_old ? WIRE_UNIMPLEMENTED : WIRE_OK;
    case WIRE_RECONFIG: /* Its client could mean either ensemble. */
        return WIRE_RECONFIG_DISABLED;
    default:
        return WIRE_UNIMPLEMENTED;
    }
}

static enum wire_error refusal_of_multi(struct reader in, bool is_old)
{
    for (;;) {
        struct reader ahead = in;
        int32_t sent_opcode = wire_read_multi_header(&ahead).opcode;
        struct wire_request part;
        if (!multi_next_part(&in, WIRE_MULTI, &part)) {
            return in.failed ? WIRE_MARSHALLING_ERROR : WIRE_OK;
        }
        if (refusal_of_opcode(sent_opcode, is_old) != WIRE_OK ||
            (is_old && (part.opcode == WIRE_CREATE2 || part.opcode == WIRE_CREATE_CONTAINER))) {
            return WIRE_UNIMPLEMENTED;
        }
        /* The leader works out what kind of create it is before it has begun a transaction. */
        bool wants_ttl = part.flags == WIRE_TTL || part.flags == WIRE_TTL_SEQUENTIAL;
        struct reader acl = reader_of(part.acl);
        if (part.path.data == NULL || wants_ttl != (sent_opcode == WIRE_CREATE_TTL) || reader_i32(&acl) < 0) {
            return WIRE_MARSHALLING_ERROR;
        }
    }
}

enum wire_error refusal_of(int32_t opcode, struct slice body, bool is_old)
{
    enum wire_error refusal = refusal_of_opcode(opcode, is_old);
    struct reader in = reader_of(body);
    if (refusal != WIRE_OK || opcode == WIRE_CLOSE_SESSION) {
        return refusal;
    }
    if (opcode == WIRE_MULTI) {
        return refusal_of_multi(in, is_old);
    }
    struct wire_request request;
    wire_read_request(&in, opcode, &request);
    return in.failed || request.path.data == NULL ? WIRE_MARSHALLING_ERROR : WIRE_OK;
}
