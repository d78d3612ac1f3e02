#include "holder.h"

#include "client.h"
#include "client/extend.h"
#include "plan.h"
#include "wire/turn.h"
#include "witness.h"

#include <inttypes.h>
#include <stdlib.h>

#define REGISTER_PATH "/c"

struct guarded_write {
    uint64_t id;
    int64_t token;
};

struct asked {
    struct world *world;
    struct guarded_write write;
    const uint64_t *connection;
    uint64_t granted_on;
    char *ticket;
};

static void on_written(void *arg, const pdk_result *result)
{
    struct asked *asked = arg;
    struct world *world = asked->world;
    if (result->status != PDK_OK && result->status != PDK_OUTCOME_UNKNOWN) {
        witness_refuse(world, asked->write.id);
    }
    /* On another server its turn may be missing for a moment. */
    struct wire_stat stat;
    const struct state *state = witness_state(world);
    CHECK(world,
          result->status != PDK_NO_NODE || *asked->connection != asked->granted_on ||
              !state_stat(state, slice_of_text(asked->ticket), &stat) || result->part_count == 0 ||
              result->parts[0]->status != PDK_NO_NODE,
          "a holder can write", "the guard of token 0x%" PRIx64 " fails, though its ticket is there",
          asked->write.token);
    world->counters[COUNT_GUARDED_WRITES] += result->status == PDK_OK;
    free(asked->ticket);
    free(asked);
}

void holder_write(struct world *world, const struct ticket *ticket, const uint64_t *connection,
                  uint64_t granted_on)
{
    struct buf data = {0};
    struct guarded_write write = {
        workload_new_write(world, (struct write){.session_id = ticket->session_id}, &data), ticket->token};
    buf_put(&world->plan->guarded_writes, &write, sizeof write);
    char *guard = must_format("%s%s", ticket->path, ticket->by_turn ? TURN_SUFFIX : "");
    pdk_op parts[] = {pdk_op_of(PDK_OP_CHECK, guard), pdk_op_of(PDK_OP_SET, REGISTER_PATH)};
    parts[1].data = data.data;
    parts[1].data_len = data.len;
    pdk_op multi = pdk_op_of(PDK_OP_MULTI, NULL);
    multi.ops = parts;
    multi.op_count = ARRAY_COUNT(parts);
    multi.session_id = ticket->session_id;
    struct asked *asked =
        MUST_NEW(struct asked, world, write, connection, granted_on, must_strdup(ticket->path));
    if (client_urgent_submit(ticket->agent->client, &multi, PDK_FOREVER, on_written, asked) != PDK_OK) {
        on_written(asked, &(pdk_result){.status = PDK_CLOSED});
    }
    free(guard);
    buf_free(&data);
}

/* An earlier holder's write is either seen here, or never applied. */
static void on_read(void *arg, const pdk_result *result)
{
    struct asked *asked = arg;
    struct world *world = asked->world;
    for (struct reader in = reader_of(buf_slice(&world->plan->guarded_writes));
         result->status == PDK_OK && in.left > 0;) {
        struct guarded_write earlier;
        reader_copy(&in, &earlier, sizeof earlier);
        int64_t zxid = witness_write(world, earlier.id)->zxid;
        if (earlier.token < asked->write.token && zxid == 0) {
            witness_forbid(world, earlier.id, result->zxid);
        }
        CHECK(world, earlier.token >= asked->write.token || zxid <= result->zxid,
              "a holder sees its forerunners' writes",
              "the holder of token 0x%" PRIx64 " reads at zxid 0x%" PRIx64
              ", and one before it wrote at 0x%" PRIx64,
              asked->write.token, result->zxid, zxid);
    }
    free(asked);
}

void holder_read(struct world *world, const struct ticket *ticket)
{
    pdk_op read = pdk_op_of(PDK_OP_GET, REGISTER_PATH);
    read.session_id = ticket->session_id;
    struct asked *asked = MUST_NEW(struct asked, world, .write.token = ticket->token);
    if (client_urgent_submit(ticket->agent->client, &read, PDK_FOREVER, on_read, asked) != PDK_OK) {
        free(asked);
    }
}
