/* A request passes through three queues. On the leader it waits until the leader has applied what the sender
 * had, and then for a heartbeat round. Back on the sender it waits for the commit index to be applied. */
#include "raft/read_index.h"

#include <stdlib.h>

/* Past these, requests are dropped, and later ones stand for them. */
enum { ON_LEADER_MAX = 1024, ANSWERED_MAX = 256 };

struct request {
    struct list_link link;
    uint64_t from, nonce;
    struct read_index_id id;
    uint64_t index; /* to be applied before its next step */
    uint64_t round;
    struct buf payload; /* the request's, and then the answer's */
};

struct queue_of_requests {
    struct list list;
    size_t count;
};

struct read_index {
    const struct raft_context *context;
    const struct storage *storage;
    struct peers *peers;
    uint64_t nonce;
    struct read_index_listener listener;
    struct queue_of_requests arrived, confirming, answered;
    uint64_t round, rounds_confirmed[PEERS_MAX];
};

#define REQUEST_OF(pointer) CONTAINER_OF(pointer, struct request, link)

struct read_index *read_index_new(const struct raft_context *context, const struct storage *storage,
                                  struct peers *peers, uint64_t nonce)
{
    return MUST_NEW(struct read_index, context, storage, peers, .nonce = nonce);
}

size_t read_index_pending(const struct read_index *reads)
{
    return reads->arrived.count + reads->confirming.count;
}

void read_index_listen(struct read_index *reads, struct read_index_listener listener)
{
    reads->listener = listener;
}

static void enqueue(struct queue_of_requests *queue, uint64_t from, const struct read_index_message *message)
{
    struct request *request = MUST_NEW(struct request, .from = from, message->nonce,
                                       {message->serial, message->sent_ms}, message->index);
    buf_put_slice(&request->payload, message->payload);
    list_append(&queue->list, &request->link);
    queue->count++;
}

static void discard(struct queue_of_requests *queue, struct request *request)
{
    list_remove(&queue->list, &request->link);
    queue->count--;
    buf_free(&request->payload);
    free(request);
}

static void discard_all(struct queue_of_requests *queue)
{
    LIST_EACH (link, &queue->list) {
        discard(queue, REQUEST_OF(link));
    }
}

void read_index_leader_changed(struct read_index *reads)
{
    discard_all(&reads->arrived);
    discard_all(&reads->confirming);
}

void read_index_free(struct read_index *reads)
{
    read_index_leader_changed(reads);
    discard_all(&reads->answered);
    free(reads);
}

void read_index_forget(struct read_index *reads)
{
    reads->nonce++;
}

void read_index_link_changed(struct read_index *reads, const struct peer *peer)
{
    reads->rounds_confirmed[peer->slot] = 0;
}

static void deliver(struct read_index *reads, uint64_t from, const struct message *message)
{
    const struct read_index_message *read = &message->read_index;
    if (message->type == MESSAGE_READ_INDEX) {
        /* One from a server that has applied more than our log holds would wait here for ever. */
        if (read->index <= storage_log(reads->storage)->last && read_index_pending(reads) < ON_LEADER_MAX) {
            enqueue(&reads->arrived, from, read);
        }
    } else if (read->nonce == reads->nonce && reads->answered.count < ANSWERED_MAX) {
        enqueue(&reads->answered, from, read);
    }
}

static void send_or_deliver(struct read_index *reads, uint64_t to, struct message message)
{
    if (to == reads->context->id) {
        deliver(reads, to, &message);
    } else {
        peers_send(reads->peers, to, message);
    }
}

void read_index_request(struct read_index *reads, uint64_t leader, uint64_t applied, struct read_index_id id,
                        struct slice payload)
{
    struct read_index_message request = {applied, id.serial, id.sent_ms, reads->nonce, payload};
    send_or_deliver(reads, leader, (struct message){MESSAGE_READ_INDEX, .read_index = request});
}

void read_index_receive(struct read_index *reads, const struct peer *peer, const struct message *message)
{
    const struct hard_state *hard_state = storage_hard_state(reads->storage);
    bool same_term = message->term == hard_state->term;
    if (message->type == MESSAGE_HEARTBEAT_ROUND) {
        /* A joining server may have forgotten a vote in a later term. */
        if (same_term && hard_state->phase == PHASE_MEMBER) {
            peers_send(reads->peers, peer->id,
                       (struct message){MESSAGE_HEARTBEAT_ROUND_RESULT, message->term,
                                        .heartbeat_round = message->heartbeat_round});
        }
    } else if (message->type != MESSAGE_HEARTBEAT_ROUND_RESULT) {
        deliver(reads, peer->id, message);
    } else if (same_term && message->heartbeat_round <= reads->round) {
        uint64_t *confirmed = &reads->rounds_confirmed[peer->slot];
        *confirmed = MAX(*confirmed, message->heartbeat_round);
    }
}

static void start_round(struct read_index *reads)
{
    struct message round = {MESSAGE_HEARTBEAT_ROUND, storage_hard_state(reads->storage)->term,
                            .heartbeat_round = ++reads->round};
    CONFIGURATION_EACH (member, raft_log_configuration(storage_log(reads->storage))) {
        if (member->votes) {
            peers_send(reads->peers, member->id, round);
        }
    }
}

static void take_arrived(struct read_index *reads, uint64_t applied, uint64_t commit_index)
{
    size_t before = reads->confirming.count;
    LIST_EACH (link, &reads->arrived.list) {
        struct request *request = REQUEST_OF(link);
        if (request->index > applied) {
            continue;
        }
        struct buf answer = {0};
        reads->listener.reached_leader(reads->listener.arg, buf_slice(&request->payload), &answer);
        buf_free(&request->payload);
        request->payload = answer;
        request->index = commit_index;
        request->round = reads->round + 1;
        list_remove(&reads->arrived.list, link);
        list_append(&reads->confirming.list, link);
        reads->arrived.count--;
        reads->confirming.count++;
    }
    if (reads->confirming.count > before) {
        start_round(reads);
    }
}

static bool majority_confirmed(const struct read_index *reads, uint64_t round)
{
    const struct configuration *configuration = raft_log_configuration(storage_log(reads->storage));
    size_t confirmed = configuration_votes(configuration, reads->context->id);
    PEERS_EACH (peer, reads->peers) {
        confirmed +=
            reads->rounds_confirmed[peer->slot] >= round && configuration_votes(configuration, peer->id);
    }
    return confirmed >= configuration_majority(configuration);
}

static void answer_confirmed(struct read_index *reads)
{
    LIST_EACH (link, &reads->confirming.list) {
        struct request *request = REQUEST_OF(link);
        if (!majority_confirmed(reads, request->round)) {
            return;
        }
        struct read_index_message result = {request->index, request->id.serial, request->id.sent_ms,
                                            request->nonce, buf_slice(&request->payload)};
        send_or_deliver(reads, request->from,
                        (struct message){MESSAGE_READ_INDEX_RESULT, .read_index = result});
        discard(&reads->confirming, request);
    }
}

void read_index_run(struct read_index *reads, uint64_t applied, uint64_t commit_index)
{
    if (commit_index != 0) {
        take_arrived(reads, applied, commit_index);
        answer_confirmed(reads);
    }
    LIST_EACH (link, &reads->answered.list) {
        struct request *request = REQUEST_OF(link);
        const struct peer *leader = peers_find(reads->peers, request->from);
        if (leader && leader->diverged) {
            discard(&reads->answered, request);
        } else if (request->index <= applied) {
            reads->listener.done(reads->listener.arg, request->id, buf_slice(&request->payload));
            discard(&reads->answered, request);
        }
    }
}
