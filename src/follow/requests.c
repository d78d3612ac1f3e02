/* Apache's leader sends no replies. A write comes back as a transaction with its session and our xid, in the
 * order sent, and the state machine builds the reply as it applies that.
 *
 * All else waits for a sync. The leader answers one after every earlier commit, so once this server has
 * applied that far, it has all that the leader had, and the leader has had all that was sent before:
 *
 *     ReadIndex    touches, sync; then Raft's own ReadIndex, which would bring news of a cut-over
 *     resume       REVALIDATE, sync; then the session is looked up here */
#include "follow/requests.h"

#include "wire/grace.h"

#define WRITES_BYTES_MAX (4 * MIB)
/* Apache's own servers stop reading from their clients at about this many. */
enum { WRITES_MAX = 1000, SYNCS_MAX = 1024 };

struct sync {
    uint64_t writes_before;
    int64_t session_id; /* of a resume; 0 for a ReadIndex */
    bool password_fits;
    struct read_index_id read_index;
};

void requests_forget(struct requests *requests)
{
    const struct cluster_host *host = cluster_host(requests->parts->cluster);
    queue_free(&requests->writes);
    queue_free(&requests->syncs);
    queue_free(&requests->synced);
    queue_free(&requests->verdicts);
    buf_free(&requests->claimed);
    requests->writes_applied = requests->writes_sent;
    requests->xid = (uint32_t)host_random_id(host);
}

static size_t count_syncs(const struct requests *requests)
{
    return queue_length(&requests->syncs) / sizeof(struct sync);
}

bool requests_are_many(const struct requests *requests)
{
    return requests->writes_sent - requests->writes_applied >= WRITES_MAX ||
           queue_length(&requests->writes) >= WRITES_BYTES_MAX || count_syncs(requests) >= SYNCS_MAX;
}

static void send_sync(struct requests *requests, struct learner *learner, struct sync sync)
{
    sync.writes_before = requests->writes_sent;
    buf_put(&requests->syncs.buf, &sync, sizeof sync);
    learner_sync(learner);
}

/* The leader takes a timeout as given, so Paddock's margin holds there too. */
static int32_t with_grace(int32_t timeout_ms)
{
    return (int32_t)MIN((uint64_t)timeout_ms + grace_ms(timeout_ms), INT32_MAX);
}

void requests_read_index(struct requests *requests, struct learner *learner, struct read_index_id id,
                         struct slice touches)
{
    if (count_syncs(requests) >= 2 * (size_t)SYNCS_MAX) {
        return;
    }
    struct buf sessions = {0};
    for (struct reader in = reader_of(touches); in.left > 0; (void)reader_u32(&in)) {
        const struct state_session *session =
            state_find_session(requests->parts->machine->state, reader_i64(&in));
        if (session) {
            buf_put_i64(&sessions, session->id);
            buf_put_i32(&sessions, with_grace(session->timeout_ms));
        }
    }
    if (sessions.len > 0) {
        learner_touch(learner, buf_slice(&sessions));
    }
    buf_free(&sessions);
    send_sync(requests, learner, (struct sync){.read_index = id});
}

/* The leader never sees the password, and would give the session to anyone. */
static void resume(struct requests *requests, struct learner *learner, const struct client_command *command)
{
    int64_t id = command->caller.session_id;
    const struct state_session *known = state_find_session(requests->parts->machine->state, id);
    bool password_fits = apache_password_fits(id, command->password);
    if (password_fits) {
        learner_revalidate(learner, id, with_grace(known ? known->timeout_ms : command->timeout_ms));
    }
    send_sync(requests, learner, (struct sync){.session_id = id, .password_fits = password_fits});
}

/* The leader would not refuse an id that is in use. These have few enough bits to stay below those that
 * Paddock takes from the clock later. */
int64_t requests_new_session_id(const struct requests *requests)
{
    const struct relay_parts *parts = requests->parts;
    int64_t id;
    do {
        id = (int64_t)((uint64_t)requests->session_byte << 56 |
                       host_random_id(cluster_host(parts->cluster)) >> 12);
    } while (state_find_session(parts->machine->state, id));
    return id;
}

void requests_propose(struct requests *requests, struct learner *learner,
                      const struct client_command *command)
{
    if (command->kind == COMMAND_RESUME_SESSION) {
        resume(requests, learner, command);
        return;
    }
    /* Far below the few negative ones that clients use. */
    int32_t xid = INT32_MIN + (int32_t)(requests->xid++ & 0x3fffffff);
    struct client_command sent = *command;
    if (command->kind == COMMAND_OPEN_SESSION) {
        uint32_t timeout = htobe32((uint32_t)command->timeout_ms);
        sent.caller.session_id = requests_new_session_id(requests);
        learner_request(learner, sent.caller.session_id, xid, WIRE_CREATE_SESSION,
                        slice_of(&timeout, sizeof timeout), SLICE_NULL);
    } else {
        ASSERT(command->kind == COMMAND_WRITE);
        bool lacks_opcode = command->opcode == WIRE_CREATE2 && learner_leader_is_old(learner);
        learner_request(learner, sent.caller.session_id, xid, lacks_opcode ? WIRE_CREATE : sent.opcode,
                        sent.body, sent.caller.identities);
    }
    struct buf *writes = &requests->writes.buf;
    buf_put_i64(writes, sent.caller.session_id);
    buf_put_i32(writes, xid);
    size_t start = buf_begin_sized(writes);
    command_encode(&sent, writes);
    buf_end_sized(writes, start);
    requests->writes_sent++;
}

const struct client_command *requests_claim(struct requests *requests, const struct transaction *transaction)
{
    struct reader in = reader_of(queue_peek(&requests->writes));
    if (in.left == 0 || reader_i64(&in) != transaction->session_id || reader_i32(&in) != transaction->xid) {
        return NULL;
    }
    requests->claimed.len = 0;
    buf_put_slice(&requests->claimed, reader_sized(&in));
    queue_drop(&requests->writes, queue_length(&requests->writes) - in.left);
    requests->writes_applied++;
    in = reader_of(buf_slice(&requests->claimed));
    int rc = command_decode(&in, &requests->command, &(struct error){0});
    ASSERT(rc == 0);
    return &requests->command;
}

void requests_note_revalidated(struct requests *requests, bool valid)
{
    buf_put_u8(&requests->verdicts.buf, valid);
}

void requests_note_synced(struct requests *requests, int64_t zxid)
{
    buf_put_i64(&requests->synced.buf, zxid);
}

static void finish_resume(struct requests *requests, const struct sync *sync)
{
    const struct machine_listener *listener = &requests->parts->listener->machine;
    bool valid = sync->password_fits && queue_peek(&requests->verdicts).data[0];
    queue_drop(&requests->verdicts, sync->password_fits);
    struct client_command command = {COMMAND_RESUME_SESSION, .caller.session_id = sync->session_id};
    const struct state_session *session =
        state_find_session(requests->parts->machine->state, sync->session_id);
    (void)listener->command_applied(listener->arg,
                                    &(struct outcome){&command, .session = valid ? session : NULL});
}

int requests_run(struct requests *requests, struct error *err)
{
    const struct relay_parts *parts = requests->parts;
    struct read_index_id newest = {0};
    for (;;) {
        struct reader answers = reader_of(queue_peek(&requests->synced));
        if (answers.left == 0 || reader_i64(&answers) > state_zxid(parts->machine->state)) {
            break;
        }
        struct reader sent = reader_of(queue_peek(&requests->syncs));
        struct sync sync;
        reader_copy(&sent, &sync, sizeof sync);
        if (sent.failed || requests->writes_applied < sync.writes_before ||
            queue_length(&requests->verdicts) < sync.password_fits) {
            return error_invalid(err, "it has not answered our requests one by one");
        }
        queue_drop(&requests->synced, sizeof(int64_t));
        queue_drop(&requests->syncs, sizeof sync);
        if (sync.session_id != 0) {
            finish_resume(requests, &sync);
        } else {
            newest = sync.read_index;
        }
    }
    if (newest.serial != 0) {
        read_index_request(parts->raft->read_index, election_leader(parts->raft->election),
                           parts->machine->applied, newest, SLICE_NULL);
    }
    return 0;
}
