/* Any bytes as a run of requests, each an opcode in one byte, a length in one byte, and a body. Opcodes that
 * the state does not serve stand for a well-formed random step. Two replicas, one of which makes no replies,
 * must stay equal and sound. */
#include "support/state_rig.h"

enum { REQUESTS_MAX = 32 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_any(struct state_rig *rig, int32_t opcode, struct slice body)
{
    struct reader in = reader_of(body);
    struct wire_request request;
    wire_read_request(&in, opcode, &request);
    if (!in.failed) {
        size_t expected_bytes = state_read_size(rig->state, &rig->caller, &request);
        enum wire_error error = state_rig_call(rig, request);
        /* A masked id can be one byte longer than the stored one. A page's names need not be average. */
        ASSERT(rig->reply.len <= (error != WIRE_OK                   ? 0
                                  : opcode == WIRE_GET_CHILDREN_PAGE ? WIRE_PAGE_BYTES_MAX
                                  : opcode == WIRE_GET_ACL           ? 2 * expected_bytes
                                                                     : expected_bytes));
    }
}

static void write_any(struct state_rig *rig, int32_t opcode, struct slice body, struct buf *reply)
{
    uint64_t digest = state_digest(rig->state);
    enum wire_error error = state_rig_write(rig, opcode, body, reply);
    ASSERT(error == WIRE_OK || state_digest(rig->state) == digest);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct state_rig *rigs[] = {state_rig_new(), state_rig_new()};
    for (size_t i = 0; i < ARRAY_COUNT(rigs); i++) {
        struct state_rig *rig = rigs[i];
        rig->context.rules |= STATE_SASL_SCHEME | STATE_X509_SCHEME;
        state_rig_add_identity(rig, "ip", "10.0.0.1");
        state_rig_add_identity(rig, "digest", "a:b");
        struct reader in = reader_of(slice_of(data, size));
        for (int count = 0; count < REQUESTS_MAX && in.left > 0; count++) {
            int32_t opcode = reader_u8(&in);
            size_t length = reader_u8(&in);
            opcode = wire_carried(opcode, slice_of(in.at, MIN(length, in.left)));
            const struct wire_operation *operation = wire_operation(opcode);
            if (operation == NULL) {
                state_rig_random_step(rig, (uint64_t)opcode << 8 | length);
            } else if (operation->route == WIRE_ROUTE_READ) {
                read_any(rig, opcode, reader_take(&in, MIN(length, in.left)));
            } else {
                write_any(rig, opcode, reader_take(&in, MIN(length, in.left)), i == 0 ? &rig->reply : NULL);
            }
        }
    }
    ASSERT(state_digest(rigs[0]->state) == state_digest(rigs[1]->state));
    state_assert_reloads(rigs[0]->state);
    state_rig_free(rigs[0]);
    state_rig_free(rigs[1]);
    return 0;
}
