/* Receiving the leader's snapshot. Each chunk goes to disk and into a new machine as it comes. libraft hears
 * of the snapshot only when it is whole and durable, so the install itself is one step. Storing it early is
 * safe: it holds only what is committed, and recovery drops a log that does not lead up to it. */
#include "cluster/internal.h"

#include <errno.h>

/* A sound leader stays a few chunks ahead. */
enum { JOBS_MAX = 64 };

static void submit(struct cluster *cluster, struct store_job *job)
{
    job->draft = STORE_DRAFT_RECEIVED;
    job->index = cluster->receiver.index;
    job->tag = cluster->receiver.draft;
    job->tag2 = cluster->receiver.chunks;
    cluster->receiver.jobs++;
    disk_submit(cluster, job);
}

static void end(struct cluster *cluster)
{
    cluster->receiver.active = false;
    cluster->receiver.draft++;
    checkpoint_free(&cluster->receiver.checkpoint);
}

static void refuse(struct cluster *cluster, uint64_t from, uint64_t term, uint64_t serial)
{
    peer_send(cluster, from,
              (struct message){MESSAGE_CHUNK_RESULT, FLAG_REFUSED, .term = term, .serial = serial});
}

static void abandon(struct cluster *cluster, const char *why)
{
    struct receiver *receiver = &cluster->receiver;
    if (log_limit_allows(&cluster->log_limit, cluster->now_ms)) {
        log_warn("dropped the snapshot from server %" PRIu64 ": %s", receiver->from, why);
    }
    refuse(cluster, receiver->from, receiver->term, receiver->serial);
    submit(cluster, store_job_new(STORE_DROP_DRAFT));
    end(cluster);
}

static void begin(struct cluster *cluster, const struct peer *peer, const struct message *chunk)
{
    struct receiver *receiver = &cluster->receiver;
    end(cluster);
    snapshot_abandon(cluster);
    receiver->active = true;
    receiver->from = peer->id;
    receiver->term = chunk->term;
    receiver->serial = chunk->serial;
    receiver->index = chunk->index;
    receiver->chunks = 0;
    log_info("receiving a snapshot from server %" PRIu64, peer->id);
}

static int take_chunk(struct cluster *cluster, const struct message *chunk, struct error *err)
{
    struct receiver *receiver = &cluster->receiver;
    struct checkpoint *checkpoint = &receiver->checkpoint;
    bool last = chunk->flags & FLAG_LAST;
    if (chunk->number != receiver->chunks || receiver->jobs >= JOBS_MAX) {
        return error_invalid(err, "a chunk came out of turn");
    }
    if (checkpoint_feed(checkpoint, chunk->body, err) ||
        (last && checkpoint_finish(checkpoint, receiver->index, err))) {
        return err->code;
    }
    if (checkpoint->term > receiver->term || checkpoint->machine->ensemble_id != cluster->meta.ensemble_id) {
        return error_invalid(err, "it is not from this ensemble's past");
    }
    struct store_job *job = store_job_new(STORE_WRITE_CHUNK);
    job->first = receiver->chunks++ == 0;
    buf_put_slice(&job->bytes, chunk->body);
    submit(cluster, job);
    if (last) {
        submit(cluster, store_job_new(STORE_COMMIT_DRAFT));
    }
    receiver->deadline_ms = cluster->now_ms + cluster->options.catch_up_timeout_ms;
    return 0;
}

void install_hear_chunk(struct cluster *cluster, struct peer *peer, const struct message *chunk)
{
    struct receiver *receiver = &cluster->receiver;
    bool known = receiver->active && receiver->term == chunk->term && receiver->serial == chunk->serial;
    if (peer->id != cluster->leader || chunk->term != cluster->meta.term || (!known && chunk->number != 0) ||
        chunk->index <= cluster->journal.snapshot_index) {
        refuse(cluster, peer->id, chunk->term, chunk->serial);
        return;
    }
    if (!known) {
        begin(cluster, peer, chunk);
    } else if (chunk->number < receiver->chunks || receiver->checkpoint.loader == NULL) {
        return;
    }
    struct error err;
    int rc = take_chunk(cluster, chunk, &err);
    if (rc == ENOTSUP) {
        cluster_fail(cluster, "server %" PRIu64 " leads, and %s", peer->id, err.text);
    } else if (rc != 0) {
        abandon(cluster, err.text);
    }
}

static void replace_history(struct cluster *cluster, uint64_t bytes)
{
    struct receiver *receiver = &cluster->receiver;
    struct checkpoint *checkpoint = &receiver->checkpoint;
    forward_start_over(cluster);
    machine_free(cluster->machine);
    cluster->machine = checkpoint->machine;
    checkpoint->machine = NULL;
    journal_reset(&cluster->journal, receiver->index, checkpoint->term, &checkpoint->roster);
    cluster->committed = receiver->index;
    disk_submit_simple(cluster, STORE_RESET_LOG, receiver->index + 1);
    disk_submit_simple(cluster, STORE_PRUNE, receiver->index);
    snapshot_start_from(cluster, bytes);
    retention_start_from(cluster, NULL, 0);
    engine_installed(cluster);
    apply_ensemble_changed(cluster);
    log_info("installed the snapshot at zxid 0x%" PRIx64, (uint64_t)state_zxid(cluster->machine->state));
}

static void install(struct cluster *cluster, uint64_t bytes)
{
    const struct receiver *receiver = &cluster->receiver;
    if (journal_term(&cluster->journal, receiver->index) == receiver->checkpoint.term) {
        engine_commit(cluster, receiver->index); /* Our log has it after all, and libraft will only say so. */
    } else if (receiver->index <= cluster->committed) {
        abandon(cluster, "it contradicts what is committed");
        return;
    }
    if (engine_offer_snapshot(cluster, receiver)) {
        replace_history(cluster, bytes);
    }
    end(cluster);
}

void install_job_done(struct cluster *cluster, const struct store_job *job)
{
    struct receiver *receiver = &cluster->receiver;
    receiver->jobs--;
    if (!receiver->active || job->tag != receiver->draft) {
        return;
    }
    if (job->error) {
        abandon(cluster, job->error->text);
    } else if (job->kind == STORE_COMMIT_DRAFT) {
        install(cluster, job->size);
    } else {
        peer_send(cluster, receiver->from,
                  (struct message){MESSAGE_CHUNK_RESULT, .term = receiver->term, .serial = receiver->serial,
                                   .number = job->tag2});
    }
}

void install_run(struct cluster *cluster)
{
    const struct receiver *receiver = &cluster->receiver;
    if (receiver->active && receiver->term != cluster->meta.term) {
        abandon(cluster, "it no longer leads");
    } else if (receiver->active && cluster->now_ms >= receiver->deadline_ms) {
        abandon(cluster, "it made no progress for initLimit ticks");
    }
}
