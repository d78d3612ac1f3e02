/* Barriers: proof that the leader still led after a given moment.
 *
 * A server sends one to the leader, with its service's report. The leader notes its commit index and asks the
 * voters whether its term is still theirs. Once a majority says so it answers, and the barrier passes when
 * the sender has applied that index. No clock is trusted: fast failover can elect a successor at any time. */
#include "cluster/internal.h"

#include <stdlib.h>

/* Past these, barriers are dropped, and later ones stand for them. */
enum { LEADER_BARRIERS_MAX = 1024, PASSING_BARRIERS_MAX = 256 };

struct waiting_barrier {
    struct list_link link;
    uint64_t from, nonce;
    struct barrier barrier;
    uint64_t index; /* to be applied before its next step */
    uint64_t round;
    struct buf body; /* the report, and once judged the verdict */
};

static struct waiting_barrier *waiting_of(struct list_link *link)
{
    return CONTAINER_OF(link, struct waiting_barrier, link);
}

static void enqueue(struct list *list, size_t *count, size_t count_max, uint64_t from,
                    const struct message *message)
{
    if (*count < count_max) {
        struct waiting_barrier *waiting = must_alloc(sizeof *waiting);
        *waiting = (struct waiting_barrier){.from = from,
                                            .nonce = message->nonce,
                                            .barrier = {message->serial, message->number},
                                            .index = message->index};
        buf_put_slice(&waiting->body, message->body);
        list_append(list, &waiting->link);
        ++*count;
    }
}

static void discard(struct list *list, size_t *count, struct list_link *link)
{
    list_remove(list, link);
    buf_free(&waiting_of(link)->body);
    free(waiting_of(link));
    --*count;
}

static void deliver(struct cluster *cluster, uint64_t from, const struct message *message)
{
    struct barriers *barriers = &cluster->barriers;
    /* One from a server that has applied more than our log holds would wait here for ever. */
    if (message->type == MESSAGE_BARRIER && is_leader(cluster) && message->index <= cluster->journal.last) {
        enqueue(&barriers->judging, &barriers->leader_count, LEADER_BARRIERS_MAX, from, message);
    } else if (message->type == MESSAGE_BARRIER_PASSED && message->nonce == cluster->forwarder.nonce) {
        enqueue(&barriers->passing, &barriers->passing_count, PASSING_BARRIERS_MAX, from, message);
    }
}

static void send_or_deliver(struct cluster *cluster, uint64_t to, struct message message)
{
    if (to == own_id(cluster)) {
        deliver(cluster, to, &message);
    } else {
        peer_send(cluster, to, message);
    }
}

void cluster_send_barrier(struct cluster *cluster, struct barrier barrier, struct slice report)
{
    send_or_deliver(cluster, cluster->leader,
                    (struct message){MESSAGE_BARRIER, .index = cluster->machine->applied,
                                     .serial = barrier.serial, .number = barrier.sent_ms,
                                     .nonce = cluster->forwarder.nonce, .body = report});
}

void barrier_receive(struct cluster *cluster, struct peer *peer, const struct message *message)
{
    bool same_term = message->term == cluster->meta.term;
    if (message->type == MESSAGE_ROUND) {
        /* A joining server may have forgotten a vote in a later term. */
        if (same_term && cluster->meta.phase == PHASE_MEMBER) {
            peer_send(
                cluster, peer->id,
                (struct message){MESSAGE_ROUND_RESULT, .term = message->term, .serial = message->serial});
        }
    } else if (message->type == MESSAGE_ROUND_RESULT) {
        if (same_term && message->serial <= cluster->barriers.round) {
            peer->round_confirmed = MAX(peer->round_confirmed, message->serial);
        }
    } else if (message->type == MESSAGE_BARRIER_PASSED || cluster->now_ms < peer->feed.until_ms) {
        deliver(cluster, peer->id, message);
    }
}

void barrier_leader_changed(struct cluster *cluster)
{
    struct barriers *barriers = &cluster->barriers;
    LIST_EACH (link, &barriers->judging) {
        discard(&barriers->judging, &barriers->leader_count, link);
    }
    LIST_EACH (link, &barriers->confirming) {
        discard(&barriers->confirming, &barriers->leader_count, link);
    }
}

void barrier_free(struct cluster *cluster)
{
    barrier_leader_changed(cluster);
    LIST_EACH (link, &cluster->barriers.passing) {
        discard(&cluster->barriers.passing, &cluster->barriers.passing_count, link);
    }
}

/* Returns whether any now needs a round. */
static bool judge_reports(struct cluster *cluster)
{
    struct barriers *barriers = &cluster->barriers;
    bool judged = false;
    LIST_EACH (link, &barriers->judging) {
        struct waiting_barrier *waiting = waiting_of(link);
        if (waiting->index > cluster->machine->applied) {
            continue;
        }
        struct buf verdict = {0};
        cluster->listener.judge_report(cluster->listener.machine.arg, buf_slice(&waiting->body), &verdict);
        buf_free(&waiting->body);
        waiting->body = verdict;
        waiting->index = cluster->committed;
        waiting->round = barriers->round + 1;
        list_remove(&barriers->judging, link);
        list_append(&barriers->confirming, link);
        judged = true;
    }
    return judged;
}

static void start_round(struct cluster *cluster)
{
    const struct roster *roster = current_roster(cluster);
    struct message round = {MESSAGE_ROUND, .term = cluster->meta.term, .serial = ++cluster->barriers.round};
    for (size_t i = 0; i < roster->count; i++) {
        if (roster->seats[i].votes) {
            peer_send(cluster, roster->seats[i].id, round);
        }
    }
}

static bool majority_confirmed(const struct cluster *cluster, uint64_t round)
{
    const struct roster *roster = current_roster(cluster);
    size_t confirmed = roster_votes(roster, own_id(cluster));
    for (size_t i = 0; i < cluster->peer_count; i++) {
        confirmed += cluster->peers[i].round_confirmed >= round && roster_votes(roster, cluster->peers[i].id);
    }
    return confirmed >= roster_majority(roster);
}

static void answer_confirmed(struct cluster *cluster)
{
    struct barriers *barriers = &cluster->barriers;
    LIST_EACH (link, &barriers->confirming) {
        struct waiting_barrier *waiting = waiting_of(link);
        if (!majority_confirmed(cluster, waiting->round)) {
            return;
        }
        send_or_deliver(cluster, waiting->from,
                        (struct message){MESSAGE_BARRIER_PASSED, .index = waiting->index,
                                         .serial = waiting->barrier.serial,
                                         .number = waiting->barrier.sent_ms, .nonce = waiting->nonce,
                                         .body = buf_slice(&waiting->body)});
        discard(&barriers->confirming, &barriers->leader_count, link);
    }
}

void barrier_run(struct cluster *cluster)
{
    struct barriers *barriers = &cluster->barriers;
    if (cluster->leading) {
        if (judge_reports(cluster)) {
            start_round(cluster);
        }
        answer_confirmed(cluster);
    }
    LIST_EACH (link, &barriers->passing) {
        struct waiting_barrier *waiting = waiting_of(link);
        if (divergence_from(cluster, waiting->from)) {
            discard(&barriers->passing, &barriers->passing_count, link);
        } else if (waiting->index <= cluster->machine->applied) {
            cluster->listener.barrier_passed(cluster->listener.machine.arg, waiting->barrier,
                                             buf_slice(&waiting->body));
            discard(&barriers->passing, &barriers->passing_count, link);
        }
    }
}
