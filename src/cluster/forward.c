/* Getting this server's commands into the log exactly once.
 *
 * A server registers at each start; the index of that entry is its incarnation. It numbers its batches within
 * the incarnation and keeps each until it is applied. The machine skips any batch but the next, so sending
 * them all again is always safe, and an election need not cost a client its connection. */
#include "cluster/internal.h"

#include <stdlib.h>

#define BATCH_BYTES (256 * KIB)
#define UNAPPLIED_BYTES_MAX (4 * MIB)

struct batch {
    struct list_link link;
    uint64_t sequence;
    size_t size;
    uint8_t commands[];
};

static struct batch *batch_of(struct list_link *link)
{
    return link ? CONTAINER_OF(link, struct batch, link) : NULL;
}

static void drop_batches_through(struct forwarder *forwarder, uint64_t sequence)
{
    for (struct batch *batch; (batch = batch_of(forwarder->batches.first)) && batch->sequence <= sequence;) {
        if (forwarder->unsent == &batch->link) {
            forwarder->unsent = batch->link.next;
        }
        list_remove(&forwarder->batches, &batch->link);
        forwarder->bytes -= batch->size;
        free(batch);
    }
}

void forward_free(struct cluster *cluster)
{
    drop_batches_through(&cluster->forwarder, UINT64_MAX);
    buf_free(&cluster->forwarder.open);
}

void forward_start_over(struct cluster *cluster)
{
    forward_free(cluster);
    cluster->forwarder = (struct forwarder){.nonce = cluster_random_id(cluster)};
    cluster->listener.reset(cluster->listener.machine.arg);
}

void forward_resend(struct cluster *cluster)
{
    struct forwarder *forwarder = &cluster->forwarder;
    forwarder->attempt++;
    forwarder->unsent = forwarder->batches.first;
    forwarder->resend_ms = 0;
}

static void restart_resend_timer(struct cluster *cluster)
{
    cluster->forwarder.resend_ms = cluster->now_ms + cluster->options.election_timeout_ms;
}

struct slice forward_next_batch(const struct cluster *cluster)
{
    const struct batch *batch = batch_of(cluster->forwarder.batches.first);
    return batch ? slice_of(batch->commands, batch->size) : SLICE_NULL;
}

void forward_applied(struct cluster *cluster, const struct apply_context *context)
{
    struct forwarder *forwarder = &cluster->forwarder;
    const struct origin *origin = machine_origin(cluster->machine, own_id(cluster));
    if (origin == NULL || origin->nonce != forwarder->nonce) {
        if (forwarder->incarnation != 0) {
            log_warn("a late registration from before this server's start has replaced its own; registering "
                     "again");
            forward_start_over(cluster);
        }
        return;
    }
    if (forwarder->incarnation == 0) {
        log_info("caught up at zxid 0x%" PRIx64, (uint64_t)state_zxid(cluster->machine->state));
    }
    forwarder->incarnation = origin->incarnation;
    size_t bytes_before = forwarder->bytes;
    drop_batches_through(forwarder, origin->sequence);
    if (forwarder->bytes < bytes_before) {
        restart_resend_timer(cluster);
    }
    /* Skips of an earlier attempt are already answered by the present one. */
    if (context->skipped_ours && context->skipped_attempt == forwarder->attempt) {
        forward_resend(cluster);
    }
}

static void seal(struct cluster *cluster)
{
    struct forwarder *forwarder = &cluster->forwarder;
    struct batch *batch = must_alloc(sizeof *batch + forwarder->open.len);
    batch->sequence = ++forwarder->last_sequence;
    batch->size = forwarder->open.len;
    memcpy(batch->commands, forwarder->open.data, batch->size);
    forwarder->open.len = 0;
    if (list_empty(&forwarder->batches)) {
        restart_resend_timer(cluster);
    }
    list_append(&forwarder->batches, &batch->link);
    forwarder->bytes += batch->size;
    forwarder->unsent = forwarder->unsent ? forwarder->unsent : &batch->link;
}

bool cluster_registered(const struct cluster *cluster)
{
    return cluster->forwarder.incarnation != 0 && cluster->meta.phase == PHASE_MEMBER && !cluster->failed &&
           !seeding_is_awaited(cluster);
}

bool cluster_congested(const struct cluster *cluster)
{
    return cluster->forwarder.bytes >= UNAPPLIED_BYTES_MAX;
}

void cluster_propose(struct cluster *cluster, const struct client_command *command)
{
    ASSERT(cluster->forwarder.incarnation != 0);
    command_encode(command, &cluster->forwarder.open);
    if (cluster->forwarder.open.len >= BATCH_BYTES) {
        seal(cluster);
    }
}

static void send_to_leader(struct cluster *cluster, enum entry_kind kind)
{
    struct slice body = buf_slice(&cluster->scratch);
    if (is_leader(cluster)) {
        proposals_accept(cluster, &cluster->proposals.own, kind, body);
    } else {
        peer_send(cluster, cluster->leader, (struct message){MESSAGE_FORWARD, .number = kind, .body = body});
    }
}

static void send_registration(struct cluster *cluster)
{
    cluster->scratch.len = 0;
    buf_put_u64(&cluster->scratch, own_id(cluster));
    buf_put_u64(&cluster->scratch, cluster->forwarder.nonce);
    send_to_leader(cluster, ENTRY_REGISTER);
}

static void send_batch(struct cluster *cluster, const struct batch *batch)
{
    const struct forwarder *forwarder = &cluster->forwarder;
    cluster->scratch.len = 0;
    batch_header_encode(
        (struct batch_header){own_id(cluster), forwarder->incarnation, batch->sequence, forwarder->attempt},
        &cluster->scratch);
    buf_put(&cluster->scratch, batch->commands, batch->size);
    send_to_leader(cluster, ENTRY_BATCH);
}

void forward_run(struct cluster *cluster)
{
    struct forwarder *forwarder = &cluster->forwarder;
    if (forwarder->open.len > 0) {
        seal(cluster);
    }
    if (cluster->leader == NO_SERVER || !cluster_has_history(cluster)) {
        return;
    }
    bool waiting = forwarder->incarnation == 0 || !list_empty(&forwarder->batches);
    if (waiting && cluster->now_ms >= forwarder->resend_ms) {
        forward_resend(cluster);
        restart_resend_timer(cluster);
        if (forwarder->incarnation == 0) {
            send_registration(cluster);
        }
    }
    for (; forwarder->unsent; forwarder->unsent = forwarder->unsent->next) {
        send_batch(cluster, batch_of(forwarder->unsent));
    }
}
