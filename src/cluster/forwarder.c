/* A server registers at each start; the index of that entry is its incarnation. It numbers its batches within
 * the incarnation and keeps each until it is applied. The state machine skips any batch but the next, so
 * sending them all again is always safe, and an election need not cost a client its connection. */
#include "cluster/forwarder.h"

#include "base/log.h"

#include <inttypes.h>
#include <stdlib.h>

#define BATCH_BYTES (256 * KIB)
enum { MAY_WAIT_MS = 4 };

/* Commands are encoded straight into the body that goes to the leader. */
struct pending_batch {
    struct list_link link;
    uint64_t sequence;
    size_t commands_start;
    struct buf body;
};

struct forwarder {
    const struct raft_context *context;
    struct peers *peers;
    const struct machine *machine;
    struct proposer *proposer;
    uint64_t nonce, incarnation, last_sequence;
    struct list batches;
    struct pending_batch *open; /* the last of them, until it is sent or full */
    uint64_t open_until_ms;     /* while all its commands may wait; otherwise 0 */
    struct list_link *unsent;
    size_t unapplied_bytes, last_batch_bytes;
    uint32_t attempt;
    uint64_t resend_ms;
};

struct forwarder *forwarder_new(const struct raft_context *context, struct peers *peers,
                                const struct machine *machine, struct proposer *proposer, uint64_t nonce)
{
    return MUST_NEW(struct forwarder, context, peers, machine, proposer, .nonce = nonce);
}

static struct pending_batch *batch_of(struct list_link *link)
{
    return link ? CONTAINER_OF(link, struct pending_batch, link) : NULL;
}

static struct slice commands_of(const struct pending_batch *batch)
{
    return slice_from(buf_slice(&batch->body), batch->commands_start);
}

static void restart_resend_timer(struct forwarder *forwarder)
{
    forwarder->resend_ms = forwarder->context->now_ms + forwarder->context->election_timeout_ms;
}

static void drop_batches_through(struct forwarder *forwarder, uint64_t sequence)
{
    for (struct pending_batch *batch;
         (batch = batch_of(forwarder->batches.first)) && batch->sequence <= sequence;) {
        if (forwarder->unsent == &batch->link) {
            forwarder->unsent = batch->link.next;
        }
        list_remove(&forwarder->batches, &batch->link);
        forwarder->unapplied_bytes -= commands_of(batch).len;
        forwarder->open = forwarder->open == batch ? NULL : forwarder->open;
        buf_free(&batch->body);
        free(batch);
        restart_resend_timer(forwarder);
    }
}

void forwarder_free(struct forwarder *forwarder)
{
    drop_batches_through(forwarder, UINT64_MAX);
    free(forwarder);
}

void forwarder_start_over(struct forwarder *forwarder, uint64_t nonce)
{
    drop_batches_through(forwarder, UINT64_MAX);
    forwarder->nonce = nonce;
    forwarder->incarnation = forwarder->last_sequence = forwarder->resend_ms = 0;
}

uint64_t forwarder_incarnation(const struct forwarder *forwarder)
{
    return forwarder->incarnation;
}

size_t forwarder_unapplied_bytes(const struct forwarder *forwarder)
{
    return forwarder->unapplied_bytes;
}

static void open_batch(struct forwarder *forwarder)
{
    struct pending_batch *batch = forwarder->open =
        MUST_NEW(struct pending_batch, .sequence = ++forwarder->last_sequence);
    (void)buf_grow(&batch->body, forwarder->last_batch_bytes);
    (void)entry_encode_body(&(struct entry){.kind = ENTRY_BATCH}, &batch->body);
    batch->commands_start = batch->body.len;
    if (list_empty(&forwarder->batches)) {
        restart_resend_timer(forwarder);
    }
    list_append(&forwarder->batches, &batch->link);
    forwarder->unsent = forwarder->unsent ? forwarder->unsent : &batch->link;
}

void forwarder_add(struct forwarder *forwarder, const struct client_command *command)
{
    ASSERT(forwarder->incarnation != 0);
    if (forwarder->open == NULL || forwarder->open->body.len >= BATCH_BYTES) {
        open_batch(forwarder);
        forwarder->open_until_ms = forwarder->context->now_ms + MAY_WAIT_MS;
    }
    forwarder->open_until_ms = command->may_wait ? forwarder->open_until_ms : 0;
    struct buf *body = &forwarder->open->body;
    size_t before = body->len;
    command_encode(command, body);
    forwarder->unapplied_bytes += body->len - before;
    forwarder->last_batch_bytes = MIN(body->len, BATCH_BYTES);
}

void forwarder_resend(struct forwarder *forwarder)
{
    forwarder->attempt++;
    forwarder->unsent = forwarder->batches.first;
    forwarder->resend_ms = 0;
}

/* `body` ends with the entry's commands, if it has any. Its fixed fields are written before them. */
static void send_entry(struct forwarder *forwarder, uint64_t leader, struct entry entry, struct buf *body)
{
    if (leader == forwarder->context->id) {
        proposer_accept(forwarder->proposer, NULL, entry);
        return;
    }
    body->len = 0;
    size_t commands_bytes = entry_encode_body(&entry, body).len;
    body->len += commands_bytes;
    peers_send(forwarder->peers, leader,
               (struct message){MESSAGE_FORWARD, .forward = {entry.kind, buf_slice(body)}});
}

uint64_t forwarder_run(struct forwarder *forwarder, uint64_t leader)
{
    uint64_t id = forwarder->context->id;
    if (leader == NO_SERVER || forwarder->machine->ensemble_id == 0) {
        return NEVER;
    }
    bool waiting = forwarder->incarnation == 0 || !list_empty(&forwarder->batches);
    if (waiting && forwarder->context->now_ms >= forwarder->resend_ms) {
        forwarder_resend(forwarder);
        restart_resend_timer(forwarder);
        if (forwarder->incarnation == 0) {
            struct buf body = {0};
            send_entry(forwarder, leader,
                       (struct entry){ENTRY_REGISTER, .registration = {id, forwarder->nonce}}, &body);
            buf_free(&body);
        }
    }
    forwarder->open = forwarder->context->now_ms < forwarder->open_until_ms ? forwarder->open : NULL;
    for (struct pending_batch *batch; (batch = batch_of(forwarder->unsent)) && batch != forwarder->open;
         forwarder->unsent = batch->link.next) {
        struct batch fields = {id, forwarder->incarnation, batch->sequence, forwarder->attempt,
                               commands_of(batch)};
        send_entry(forwarder, leader, (struct entry){ENTRY_BATCH, .batch = fields}, &batch->body);
    }
    return forwarder->open ? forwarder->open_until_ms : NEVER;
}

struct apply_context forwarder_apply_context(const struct forwarder *forwarder)
{
    const struct pending_batch *next = batch_of(forwarder->batches.first);
    return (struct apply_context){.server_id = forwarder->context->id,
                                  .incarnation = forwarder->incarnation,
                                  .next_batch = next ? commands_of(next) : SLICE_NULL};
}

bool forwarder_entry_applied(struct forwarder *forwarder, const struct apply_context *context)
{
    const struct origin *origin = machine_origin(forwarder->machine, forwarder->context->id);
    if (origin == NULL || origin->nonce != forwarder->nonce) {
        return forwarder->incarnation == 0;
    }
    if (forwarder->incarnation == 0) {
        log_info("caught up at zxid 0x%" PRIx64, (uint64_t)state_zxid(forwarder->machine->state));
    }
    forwarder->incarnation = origin->incarnation;
    drop_batches_through(forwarder, origin->sequence);
    /* Skips of an earlier attempt are already answered by the present one. */
    if (context->skipped_ours && context->skipped_attempt == forwarder->attempt) {
        forwarder_resend(forwarder);
    }
    return true;
}
