/* A packet is a type, a zxid, a buffer and a vector of identities, with no length before it.
 *
 *     we       OBSERVERINFO      ACKEPOCH                                    ACK
 *     leader               LEADERINFO    DIFF or SNAP, transactions, NEWLEADER   transactions, UPTODATE
 *
 * Then each commit comes as an INFORM. After SNAP, and outside any packet, come a snapshot's body and a
 * signature. That snapshot is fuzzy, and exact once the transactions up to UPTODATE are replayed onto it. */
#include "follow/learner.h"

#include "apache/snapshot_body.h"
#include "base/queue.h"
#include "state/import.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

enum packet_type {
    PACKET_REQUEST = 1,
    PACKET_PROPOSAL = 2,
    PACKET_ACK = 3,
    PACKET_COMMIT = 4,
    PACKET_PING = 5,
    PACKET_REVALIDATE = 6,
    PACKET_SYNC = 7,
    PACKET_INFORM = 8,
    PACKET_NEWLEADER = 10,
    PACKET_UPTODATE = 12,
    PACKET_DIFF = 13,
    PACKET_TRUNC = 14,
    PACKET_SNAP = 15,
    PACKET_OBSERVERINFO = 16,
    PACKET_LEADERINFO = 17,
    PACKET_ACKEPOCH = 18,
    PACKET_INFORMANDACTIVATE = 19,
};

enum { PROTOCOL_VERSION = 0x10000, NO_ZXID = -1, NULL_VECTOR = -1, CONFIG_NODE_VERSION = -1 };
enum { OWN_SESSION_MS = 40000 };
#define SIGNATURE SLICE_LITERAL("\0\0\0\12BenWasHere")

enum phase { AWAITS_EPOCH, AWAITS_MODE, IN_SNAPSHOT, AWAITS_NEWLEADER, AWAITS_UPTODATE, UP };

struct learner {
    struct learner_options options;
    struct learner_listener listener;
    enum phase phase;
    struct queue input;
    struct buf output;
    int64_t epoch_zxid;
    int64_t session_id; /* for our syncs; or 0 */
    int64_t last_zxid;  /* of the last transaction, or else of what they start from */
    struct buf proposal, member_lines;
    struct buf held; /* the transactions of a DIFF, each with its length */

    bool was_sent_tree, may_repeat; /* The first transactions after a snapshot may be in it. */
    int64_t snapshot_zxid;
    struct snapshot_body body;
    struct replay copy;
};

struct packet {
    enum packet_type type;
    int64_t zxid;
    struct slice data;
};

/* The packet's data follows in the output. */
static size_t begin_packet(struct learner *learner, enum packet_type type, int64_t zxid)
{
    buf_put_i32(&learner->output, (int32_t)type);
    buf_put_i64(&learner->output, zxid);
    return buf_begin_sized(&learner->output);
}

/* The leader fails on a request whose identities are null, so they are at least an empty vector. */
static void end_packet(struct learner *learner, size_t start, struct slice identities)
{
    buf_end_sized(&learner->output, start);
    int32_t strings = 0;
    for (struct reader in = reader_of(identities); in.left > 0; strings++) {
        (void)reader_sized(&in);
    }
    buf_put_i32(&learner->output, strings / 2);
    buf_put_slice(&learner->output, identities);
}

static void send_packet(struct learner *learner, enum packet_type type, int64_t zxid, struct slice data)
{
    size_t start = begin_packet(learner, type, zxid);
    buf_put_slice(&learner->output, data);
    end_packet(learner, start, SLICE_NULL);
}

/* The zeros, and the -1 in ACKEPOCH, keep us from swaying an election. */
struct learner *learner_new(struct learner_options options, struct learner_listener listener)
{
    struct learner *learner = MUST_NEW(struct learner, options, listener, .last_zxid = options.zxid);
    size_t start = begin_packet(learner, PACKET_OBSERVERINFO, 0);
    buf_put_u64(&learner->output, options.id);
    buf_put_i32(&learner->output, PROTOCOL_VERSION);
    buf_put_i64(&learner->output, 0);
    end_packet(learner, start, SLICE_NULL);
    return learner;
}

void learner_free(struct learner *learner)
{
    if (learner) {
        snapshot_body_free(&learner->body);
        state_trash_add(learner->options.trash, learner->copy.state);
        queue_free(&learner->input);
        buf_free(&learner->output);
        buf_free(&learner->proposal);
        buf_free(&learner->member_lines);
        buf_free(&learner->held);
        free(learner);
    }
}

static int take_epoch(struct learner *learner, struct packet packet, struct error *err)
{
    if (packet.zxid <= 0 || packet.zxid >= STATE_ZXID_MAX || (uint32_t)packet.zxid != 0) {
        return error_invalid(err, "it names no epoch");
    }
    if (apache_epoch_of(packet.zxid) < apache_epoch_of(learner->options.zxid)) {
        return error_invalid(err,
                             "it leads epoch %" PRId64 ", and Paddock has zxid 0x%" PRIx64 " from Apache",
                             apache_epoch_of(packet.zxid), (uint64_t)learner->options.zxid);
    }
    learner->epoch_zxid = packet.zxid;
    learner->phase = AWAITS_MODE;
    send_packet(learner, PACKET_ACKEPOCH, learner->options.zxid, SLICE_LITERAL("\377\377\377\377"));
    return 0;
}

static int take_mode(struct learner *learner, struct packet packet, struct error *err)
{
    if (packet.type == PACKET_DIFF && learner->options.zxid != 0) {
        learner->phase = AWAITS_NEWLEADER;
        return 0;
    }
    if (packet.type == PACKET_TRUNC) {
        return error_invalid(err,
                             "it has only zxid 0x%" PRIx64 ", and Paddock has 0x%" PRIx64
                             ". If that lasts, Apache has lost writes",
                             (uint64_t)packet.zxid, (uint64_t)learner->options.zxid);
    }
    if (packet.type != PACKET_SNAP || packet.zxid < 0 ||
        apache_epoch_of(packet.zxid) > apache_epoch_of(learner->epoch_zxid)) {
        return error_invalid(err, "it sent neither its tree nor what Paddock lacks");
    }
    if (learner->options.keeps_tree) {
        learner->copy = replay_new();
        learner->body.replay = &learner->copy;
    }
    learner->last_zxid = learner->snapshot_zxid = packet.zxid;
    learner->was_sent_tree = learner->may_repeat = true;
    learner->phase = IN_SNAPSHOT;
    return 0;
}

static int take_snapshot_record(struct learner *learner, struct reader *in, struct error *err)
{
    if (learner->body.part != BODY_ENDED) {
        return snapshot_body_take(&learner->body, in, err) ? error_wrap(err, "its snapshot") : 0;
    }
    bool is_signed = slice_equal(reader_take(in, SIGNATURE.len), SIGNATURE);
    learner->phase = is_signed ? AWAITS_NEWLEADER : IN_SNAPSHOT;
    return is_signed || in->failed ? 0 : error_invalid(err, "its snapshot does not end as it should");
}

static void pass_on(struct learner *learner, const struct transaction *transaction)
{
    learner->listener.transaction(learner->listener.arg, learner->last_zxid, transaction);
    learner->last_zxid = transaction->zxid;
}

static int take_transaction(struct learner *learner, struct slice payload, struct error *err)
{
    struct transaction transaction;
    if (!transaction_decode(payload, &transaction) ||
        apache_epoch_of(transaction.zxid) > apache_epoch_of(learner->epoch_zxid)) {
        return error_invalid(err, "a transaction is malformed");
    }
    bool repeats = transaction.zxid <= learner->last_zxid;
    if (repeats && !learner->may_repeat) {
        return 0;
    }
    if (!repeats && !apache_zxid_follows(transaction.zxid, learner->last_zxid)) {
        return error_invalid(err, "there is a gap: zxid 0x%" PRIx64 " follows 0x%" PRIx64,
                             (uint64_t)transaction.zxid, (uint64_t)learner->last_zxid);
    }
    if (learner->phase == UP) {
        pass_on(learner, &transaction);
        return 0;
    }
    learner->last_zxid = transaction.zxid;
    learner->may_repeat = false;
    if (learner->was_sent_tree) {
        return learner->copy.state ? replay_apply(&learner->copy, &transaction, err) : 0;
    }
    buf_put_sized(&learner->held, payload);
    return learner->held.len > LEARNER_WAITING_BYTES_MAX ? error_set(err, ENOBUFS, "hold what Paddock lacks")
                                                         : 0;
}

/* The leader shows clients this zxid, and its own member lines, with no transaction for either. */
static void pass_on_epoch(struct learner *learner)
{
    if (learner->last_zxid >= learner->epoch_zxid) {
        return;
    }
    struct buf payload = {0};
    struct transaction transaction = {.zxid = learner->epoch_zxid,
                                      .time_ms = learner->options.time_ms,
                                      .type = learner_leader_is_old(learner) ? WIRE_ERROR : WIRE_RECONFIG};
    transaction_put_header(&payload, &transaction);
    if (transaction.type == WIRE_RECONFIG) {
        buf_put_sized(&payload, SLICE_LITERAL("/zookeeper/config"));
        buf_put_sized(&payload, buf_slice(&learner->member_lines));
    }
    buf_put_i32(&payload, transaction.type == WIRE_RECONFIG ? CONFIG_NODE_VERSION : WIRE_OK);
    (void)transaction_decode(buf_slice(&payload), &transaction);
    pass_on(learner, &transaction);
    buf_free(&payload);
}

static int release_copy(struct learner *learner, struct error *err)
{
    struct replay *copy = &learner->copy;
    int64_t zxid = MAX(MAX(learner->last_zxid, learner->snapshot_zxid), learner->epoch_zxid);
    if (zxid < learner->options.zxid) {
        return error_invalid(err,
                             "its tree ends at zxid 0x%" PRIx64 ", and Paddock has 0x%" PRIx64 " from Apache",
                             (uint64_t)zxid, (uint64_t)learner->options.zxid);
    }
    if (copy->state) {
        (void)replay_finish(copy, zxid, NULL);
        state_import_zxid(copy->state, zxid);
    }
    learner->last_zxid = zxid;
    learner->listener.copied(learner->listener.arg, zxid, copy->state ? copy : NULL);
    copy->state = NULL;
    return 0;
}

static void release_held(struct learner *learner)
{
    struct transaction transaction;
    learner->last_zxid = learner->options.zxid;
    for (struct reader in = reader_of(buf_slice(&learner->held));
         transaction_decode(reader_sized(&in), &transaction);) {
        if (transaction.zxid > learner->epoch_zxid) {
            pass_on_epoch(learner);
        }
        pass_on(learner, &transaction);
    }
    pass_on_epoch(learner);
    buf_free(&learner->held);
}

static int take_up_to_date(struct learner *learner, struct error *err)
{
    if (!learner->was_sent_tree) {
        release_held(learner);
    } else if (release_copy(learner, err)) {
        return err->code;
    }
    learner->phase = UP;
    learner->may_repeat = false;
    /* Release 3.4 logs a line for each sync that has no session. */
    if (learner_leader_is_old(learner)) {
        uint32_t timeout = htobe32(OWN_SESSION_MS);
        learner->session_id = learner->options.spare_session_id;
        learner_request(learner, learner->session_id, 0, WIRE_CREATE_SESSION,
                        slice_of(&timeout, sizeof timeout), SLICE_NULL);
    }
    learner->listener.up_to_date(learner->listener.arg);
    return 0;
}

static int take_commit(struct learner *learner, int64_t zxid, struct error *err)
{
    struct transaction proposed;
    bool was_proposed = transaction_decode(buf_slice(&learner->proposal), &proposed) && proposed.zxid == zxid;
    return was_proposed ? take_transaction(learner, proposed.payload, err)
                        : error_invalid(err, "it commits zxid 0x%" PRIx64 " out of turn", (uint64_t)zxid);
}

static int take_packet(struct learner *learner, struct packet packet, struct error *err)
{
    enum phase phase = learner->phase;
    struct reader data = reader_of(packet.data);
    if (phase == AWAITS_EPOCH) {
        return packet.type == PACKET_LEADERINFO
                   ? take_epoch(learner, packet, err)
                   : error_invalid(err, "it does not answer as ZooKeeper's leader");
    }
    if (phase == AWAITS_MODE) {
        return take_mode(learner, packet, err);
    }
    if (packet.type == PACKET_INFORM || packet.type == PACKET_INFORMANDACTIVATE) {
        (void)reader_take(&data, packet.type == PACKET_INFORM ? 0 : sizeof(uint64_t)); /* the next leader */
        return take_transaction(learner, reader_rest(&data), err);
    }
    if (packet.type == PACKET_COMMIT) {
        return take_commit(learner, packet.zxid, err);
    }
    if (packet.type == PACKET_UPTODATE && phase == AWAITS_UPTODATE) {
        return take_up_to_date(learner, err);
    }
    if (packet.type == PACKET_PROPOSAL) {
        learner->proposal.len = 0;
        buf_put_slice(&learner->proposal, packet.data);
    } else if (packet.type == PACKET_NEWLEADER && phase == AWAITS_NEWLEADER) {
        buf_put_slice(&learner->member_lines, packet.data);
        send_packet(learner, PACKET_ACK, packet.zxid, SLICE_NULL);
        learner->phase = AWAITS_UPTODATE;
    } else if (packet.type == PACKET_PING) {
        if (phase != AWAITS_NEWLEADER) { /* The leader hangs up unless the ACK comes first. */
            learner_touch(learner, SLICE_NULL);
        }
    } else if (packet.type == PACKET_REVALIDATE && phase == UP) {
        (void)reader_i64(&data);
        learner->listener.revalidated(learner->listener.arg, reader_bool(&data));
    } else if (packet.type == PACKET_SYNC && phase == UP) {
        learner->listener.synced(learner->listener.arg, learner->last_zxid);
    } else {
        return error_invalid(err, "it sent an unexpected packet of type %d", (int)packet.type);
    }
    return 0;
}

static int read_packet(struct learner *learner, struct reader *in, struct error *err)
{
    struct packet packet = {.type = (enum packet_type)reader_u32(in)};
    packet.zxid = reader_i64(in);
    struct reader ahead = *in;
    int32_t length = reader_i32(&ahead);
    if (length < -1 || length > (int32_t)APACHE_RECORD_BYTES_MAX) {
        return error_invalid(err, "a packet has the length %" PRId32 "; it may expect TLS", length);
    }
    packet.data = reader_sized(in);
    int32_t identities = reader_i32(in);
    if (identities != NULL_VECTOR && identities != 0) {
        return error_invalid(err, "a packet is malformed");
    }
    return in->failed ? 0 : take_packet(learner, packet, err);
}

int learner_receive(struct learner *learner, struct slice bytes, struct error *err)
{
    buf_put_slice(&learner->input.buf, bytes);
    struct reader rest = reader_of(queue_peek(&learner->input));
    for (struct reader in = rest; !in.failed; rest = in.failed ? rest : in) {
        if ((learner->phase == IN_SNAPSHOT ? take_snapshot_record : read_packet)(learner, &in, err)) {
            return err->code;
        }
    }
    queue_drop(&learner->input, queue_length(&learner->input) - rest.left);
    return rest.left > APACHE_RECORD_BYTES_MAX + KIB
               ? error_invalid(err, "a length in its snapshot is damaged")
               : 0;
}

struct buf *learner_output(struct learner *learner)
{
    return &learner->output;
}

bool learner_is_up(const struct learner *learner)
{
    return learner && learner->phase == UP;
}

bool learner_was_sent_tree(const struct learner *learner)
{
    return learner->was_sent_tree;
}

bool learner_leader_is_old(const struct learner *learner)
{
    return learner->member_lines.len == 0;
}

void learner_request(struct learner *learner, int64_t session_id, int32_t xid, int32_t opcode,
                     struct slice body, struct slice identities)
{
    size_t start = begin_packet(learner, PACKET_REQUEST, NO_ZXID);
    buf_put_i64(&learner->output, session_id);
    buf_put_i32(&learner->output, xid);
    buf_put_i32(&learner->output, opcode);
    buf_put_slice(&learner->output, body);
    end_packet(learner, start, identities);
}

void learner_touch(struct learner *learner, struct slice sessions)
{
    size_t start = begin_packet(learner, PACKET_PING, learner->last_zxid);
    buf_put_slice(&learner->output, sessions);
    if (learner->session_id != 0) {
        buf_put_i64(&learner->output, learner->session_id);
        buf_put_i32(&learner->output, OWN_SESSION_MS);
    }
    end_packet(learner, start, SLICE_NULL);
}

void learner_revalidate(struct learner *learner, int64_t session_id, int32_t timeout_ms)
{
    size_t start = begin_packet(learner, PACKET_REVALIDATE, NO_ZXID);
    buf_put_i64(&learner->output, session_id);
    buf_put_i32(&learner->output, timeout_ms);
    end_packet(learner, start, SLICE_NULL);
}

void learner_sync(struct learner *learner)
{
    learner_request(learner, learner->session_id, 0, WIRE_SYNC, SLICE_LITERAL("\0\0\0\1/"), SLICE_NULL);
}
