/* Any bytes as what Apache's leader sends, in pieces, and then as the state machine applies them. The first
 * byte chooses the pieces' size and what the learner has asked for. */
#include "follow/learner.h"
#include "follow/refusal.h"
#include "state/import.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct follower {
    struct state *state;
    int64_t zxid;
    bool is_up;
};

static void on_copied(void *arg, int64_t zxid, const struct replay *copy)
{
    struct follower *follower = arg;
    ASSERT(zxid >= follower->zxid);
    follower->zxid = zxid;
    if (copy) {
        ASSERT(copy->own_digest == apache_tree_digest(copy->state, SLICE_LITERAL("/")));
        state_free(follower->state);
        follower->state = copy->state;
    }
}

static void on_change(void *arg, const struct state_change *change)
{
    ASSERT(change->path.len > 0 &&
           state_zxid(((struct follower *)arg)->state) == ((struct follower *)arg)->zxid);
}

static void on_transaction(void *arg, int64_t previous, const struct transaction *transaction)
{
    struct follower *follower = arg;
    struct buf reply = {0};
    ASSERT(previous == follower->zxid && transaction->zxid > previous);
    follower->zxid = transaction->zxid;
    state_import_zxid(follower->state, transaction->zxid);
    struct replay replay = {follower->state, .reply = &reply,
                            .live = &(struct state_context){.observer = on_change, .observer_arg = follower}};
    (void)replay_apply(&replay, transaction, &(struct error){0});
    (void)refusal_of(transaction->type, transaction->body, transaction->xid & 1);
    buf_free(&reply);
}

static void on_up_to_date(void *arg)
{
    ((struct follower *)arg)->is_up = true;
}

static void on_revalidated(void *arg, bool valid)
{
    (void)valid;
    ASSERT(((struct follower *)arg)->is_up);
}

static void on_synced(void *arg, int64_t zxid)
{
    ASSERT(((struct follower *)arg)->is_up && zxid == ((struct follower *)arg)->zxid);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader in = reader_of(slice_of(data, size));
    uint8_t choice = reader_u8(&in);
    struct follower follower = {state_new(), .zxid = choice & 1 ? INT64_C(1) << 32 : 0};
    struct learner *learner =
        learner_new((struct learner_options){1001, follower.zxid, .keeps_tree = choice & 2},
                    (struct learner_listener){&follower, on_copied, on_transaction, on_up_to_date,
                                              on_revalidated, on_synced});
    struct error err;
    size_t piece_bytes = 1 + (size_t)(choice >> 2) * (choice >> 2);
    while (in.left > 0 && learner_receive(learner, reader_take(&in, MIN(in.left, piece_bytes)), &err) == 0) {
    }
    ASSERT(state_check(follower.state, &err) == 0);
    learner_free(learner);
    state_free(follower.state);
    return 0;
}
