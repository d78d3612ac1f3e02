/* Sending a snapshot to a follower that the log no longer reaches, a few chunks ahead of its disk. It ends
 * when the follower acknowledges the snapshot's index like any other, which moves its feed on. */
#include "cluster/internal.h"

enum { CHUNKS_AHEAD_MAX = 4, RETRY_MS = 500 };

static void give_up(struct cluster *cluster, struct peer *peer, const char *why)
{
    if (log_limit_allows(&cluster->log_limit, cluster->now_ms)) {
        log_warn("the snapshot for server %" PRIu64 " will be sent again: %s", peer->id, why);
    }
    peer->feed.transfer = (struct transfer){0};
    peer->feed.pause_until_ms = cluster->now_ms + RETRY_MS;
}

void transfer_run(struct cluster *cluster, struct peer *peer)
{
    struct transfer *transfer = &peer->feed.transfer;
    if (transfer->index == 0) {
        if (cluster->now_ms < peer->feed.pause_until_ms) {
            return;
        }
        *transfer = (struct transfer){.index = cluster->journal.snapshot_index,
                                      .serial = ++cluster->last_serial,
                                      .deadline_ms = cluster->now_ms + cluster->options.catch_up_timeout_ms};
        cluster->metrics.snapshots_sent++;
        log_info("server %" PRIu64 " is further behind than the log reaches; sending it a snapshot",
                 peer->id);
    }
    if (cluster->now_ms >= transfer->deadline_ms) {
        give_up(cluster, peer, "it made no progress for initLimit ticks");
    } else if (!transfer->reading && !transfer->read_all &&
               transfer->chunks_sent < transfer->chunks_stored + CHUNKS_AHEAD_MAX) {
        struct store_job *job = store_job_new(STORE_READ_CHUNK);
        job->index = transfer->index;
        job->offset = transfer->offset;
        job->tag = peer->id;
        job->tag2 = transfer->serial;
        transfer->reading = true;
        disk_submit(cluster, job);
    }
}

void transfer_chunk_read(struct cluster *cluster, const struct store_job *job)
{
    struct peer *peer = peer_find(cluster, job->tag);
    if (peer == NULL || peer->feed.transfer.serial != job->tag2) {
        return;
    }
    if (job->error) {
        give_up(cluster, peer, job->error->text);
        cluster->snapshotter.unreadable = true;
        return;
    }
    struct transfer *transfer = &peer->feed.transfer;
    transfer->reading = false;
    transfer->read_all = job->last;
    transfer->offset = job->offset;
    peer_send(cluster, peer->id,
              (struct message){MESSAGE_CHUNK, job->last ? FLAG_LAST : 0, .term = cluster->meta.term,
                               .index = transfer->index, .serial = transfer->serial,
                               .number = transfer->chunks_sent++, .body = buf_slice(&job->bytes)});
}

void transfer_hear_result(struct cluster *cluster, struct peer *peer, const struct message *result)
{
    struct transfer *transfer = &peer->feed.transfer;
    if (transfer->index == 0 || result->term != cluster->meta.term || result->serial != transfer->serial) {
        return;
    }
    if (result->flags & FLAG_REFUSED) {
        give_up(cluster, peer, "it could not take it in");
    } else if (result->number > transfer->chunks_stored && result->number <= transfer->chunks_sent) {
        transfer->chunks_stored = result->number;
        transfer->deadline_ms = cluster->now_ms + cluster->options.catch_up_timeout_ms;
    }
}
