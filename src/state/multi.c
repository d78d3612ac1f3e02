#include "state/multi.h"

static bool is_create(int32_t opcode)
{
    return opcode == WIRE_CREATE || opcode == WIRE_CREATE2 || opcode == WIRE_CREATE_CONTAINER ||
           opcode == WIRE_CREATE_TTL;
}

static bool is_own(int32_t opcode)
{
    return opcode == WIRE_CHECK_CZXID || opcode == WIRE_RAISE_COUNTER;
}

static bool belongs(int32_t part, int32_t opcode)
{
    if (opcode == WIRE_MULTI_READ) {
        return part == WIRE_GET_DATA || part == WIRE_GET_CHILDREN;
    }
    return is_create(part) || part == WIRE_DELETE || part == WIRE_SET_DATA || part == WIRE_CHECK ||
           is_own(part);
}

/* Inside a multi the flags decide what a create makes, where alone the opcode does. */
static void settle_create(struct reader *in, struct wire_request *part)
{
    struct reader acl = reader_of(part->acl);
    bool known_mode = part->flags >= WIRE_PERSISTENT && part->flags <= WIRE_TTL_SEQUENTIAL;
    if (part->opcode != WIRE_CREATE_TTL && (!known_mode || reader_i32(&acl) == -1)) {
        reader_fail(in);
    } else if (part->flags == WIRE_CONTAINER) {
        part->opcode = WIRE_CREATE_CONTAINER;
    } else if (part->opcode != WIRE_CREATE) {
        part->opcode = WIRE_CREATE2;
    }
}

bool multi_next_part(struct reader *in, int32_t opcode, struct wire_request *part)
{
    struct wire_multi_header header = wire_read_multi_header(in);
    if (header.done) {
        return false;
    }
    if (!belongs(header.opcode, opcode)) {
        reader_fail(in);
        return false;
    }
    wire_read_request(in, header.opcode, part);
    if (is_create(part->opcode)) {
        settle_create(in, part);
    }
    return !in->failed;
}

bool multi_has_own_part(struct slice body)
{
    struct reader in = reader_of(body);
    for (struct wire_request part; multi_next_part(&in, WIRE_MULTI, &part);) {
        if (is_own(part.opcode)) {
            return true;
        }
    }
    return false;
}

void multi_put_error(struct buf *reply, enum wire_error error)
{
    wire_put_multi_header(reply, (struct wire_multi_header){WIRE_ERROR, false, error});
    buf_put_i32(reply, error);
}
