/* Taking a backup, as `paddock backup` does, between a client's other requests. It must load, be a state that
 * the witness had, and hold all that was acknowledged before the client connected or that it has seen. */
#include "client.h"
#include "cluster/backup.h"
#include "fsm/snapshot.h"
#include "plan.h"
#include "socket.h"
#include "witness.h"

#include <stdlib.h>

struct download {
    struct snapshot_loader loaded;
    struct buf chunk;
    int64_t zxid_min;
    uint64_t ask_us;
    bool is_allowed;
};

void backups_abandon(struct client *client)
{
    if (client->download) {
        snapshot_loader_free(&client->download->loaded);
        buf_free(&client->download->chunk);
        free(client->download);
        client->download = NULL;
    }
}

static void check_whole(struct client *client)
{
    struct world *world = client->world;
    struct snapshot_loader *loaded = &client->download->loaded;
    uint64_t index = loaded->machine->applied;
    struct error err;
    CHECK(world, snapshot_loader_finish(loaded, index, &err) == 0, "sound backup", "%s", err.text);
    const struct state *state = loaded->machine->state;
    CHECK(world, state_zxid(state) >= client->download->zxid_min, "sound backup",
          "client %zu's ends at zxid 0x%" PRIx64 ", before 0x%" PRIx64, client->end.id, state_zxid(state),
          client->download->zxid_min);
    /* The last reply can arrive after a new bootstrap, when the witness has forgotten that log. */
    uint64_t digest;
    CHECK(world,
          loaded->machine->ensemble_id != witness_machine(world)->ensemble_id ||
              (witness_digest(world, index, &digest) && digest == state_digest(state)),
          "sound backup", "client %zu's is not the state after entry %" PRIu64, client->end.id, index);
    world->counters[COUNT_BACKUPS]++;
}

static void answered(struct client *client, const struct call *call, struct reply *reply);

static void ask(struct client *client, enum backup_request request, struct slice key)
{
    client_ask(client, &(struct wire_request){WIRE_BACKUP, .data = key, .version = (int32_t)request},
               (struct call){.answered = answered, .version = (int32_t)request});
}

static void ask_again(struct world *world, const struct event *event)
{
    struct client *client = event->subject;
    if (client->download && client->download->ask_us == world->now_us && !client->closing) {
        client->download->ask_us = NEVER;
        ask(client, BACKUP_NEXT, SLICE_NULL);
        client_flush(client);
    }
}

static void answered(struct client *client, const struct call *call, struct reply *reply)
{
    struct world *world = client->world;
    struct download *download = client->download;
    struct reader in = reader_of(reader_sized(&reply->body));
    enum backup_step step = reader_u8(&in);
    struct slice bytes = reader_rest(&in);
    if (step == BACKUP_FAILED) {
        CHECK(world,
              !download->is_allowed || !world->plan->is_drill ||
                  client->end.socket->server == world->plan->victim,
              "sound backup", "a healthy server fails client %zu's: %.*s", client->end.id, SLICE_ARGS(bytes));
        world->counters[COUNT_BACKUPS_FAILED]++;
        backups_abandon(client);
        return;
    }
    CHECK(world, download->is_allowed, "ACLs hold", "client %zu is sent a backup", client->end.id);
    if (call->version == BACKUP_BEGIN) {
        download->zxid_min = MAX(client->zxid_at_dial, reply->header.zxid);
    }
    buf_put_slice(&download->chunk, bytes);
    if (step == BACKUP_CHUNK || step == BACKUP_END) {
        struct error err;
        CHECK(world, snapshot_loader_feed(&download->loaded, buf_slice(&download->chunk), &err) == 0,
              "sound backup", "%s", err.text);
        download->chunk.len = 0;
    }
    if (step == BACKUP_END) {
        check_whole(client);
        backups_abandon(client);
    } else {
        download->ask_us =
            world->now_us + world_spread(world, 2 * MS, step == BACKUP_WAIT ? 200 * MS : 20 * MS);
        world_at(world, download->ask_us, (struct event){ask_again, .subject = client});
    }
}

void backups_begin(struct client *client)
{
    if (client->download) {
        return;
    }
    bool has_key = !world_one_in(client->world, 3);
    if (!has_key && world_one_in(client->world, 2)) {
        access_authenticate(client, USER_SUPER);
    }
    client->download = must_zalloc(sizeof *client->download);
    client->download->is_allowed = (has_key || client->users >> USER_SUPER & 1) && !client->read_only;
    ask(client, BACKUP_BEGIN, has_key ? SLICE_LITERAL(BACKUP_KEY) : SLICE_LITERAL("another key"));
}
