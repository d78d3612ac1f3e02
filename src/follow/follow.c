/* Keeps a link to Apache's leader, and joins it to the other parts:
 *
 *     Apache ──▶ learner ──▶ backlog ──▶ the log ──▶ every server's state
 *        ▲          └──────▶ copier ─────▶   ▲               │
 *        └── requests ◀── service         cutover            └──▶ requests ──▶ service
 *
 * A session belongs to a link, and nothing tells us when its client has resumed it on Apache. So a connection
 * that outlasted a link could write on behalf of a client that has left it. All clients are therefore dropped
 * when a new link is up, and at the cut-over, as Apache's own are at an election. They are kept until then,
 * so that they find a working server at their first try. */
#include "follow/follow.h"

#include "base/log.h"
#include "follow/refusal.h"
#include "follow/requests.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

enum { OBSERVER_ID_STEP = 1000, DIAL_MS = 3000, STEADY_MS = 10000 };
enum { ROUND_MS_MIN = 50, ROUND_MS_MAX = 2000, PATIENCE_MS_MIN = 100, PATIENCE_MS_MAX = 30000 };

struct follow {
    struct follow_options options;
    struct follow_host host;
    struct relay_parts parts;
    struct backlog backlog;
    struct copier copier;
    struct requests requests;
    struct cutover *cutover;
    enum follow_stage stage; /* as of the last turn */

    bool is_connected;       /* or dialling */
    struct learner *learner; /* NULL until then */
    bool must_drop_clients, wants_tree;
    struct replay copy; /* from the learner, until the next turn */
    uint64_t dialled_id, dials;
    uint64_t heard_ms, up_ms, lost_ms, retry_ms, patience_ms, remind_ms;
    struct error failure; /* the last that says more than that nobody leads there */
};

static uint64_t now_ms(const struct follow *follow)
{
    return cluster_now_ms(follow->parts.cluster);
}

static void drop_clients(struct follow *follow)
{
    const struct cluster_listener *listener = follow->parts.listener;
    follow->must_drop_clients = false;
    requests_forget(&follow->requests);
    read_index_forget(follow->parts.raft->read_index);
    listener->reset(listener->machine.arg);
}

/* The link. */

static void end_link(struct follow *follow, const char *why, bool is_costly)
{
    uint64_t now = now_ms(follow);
    if (learner_is_up(follow->learner)) {
        log_warn("lost the link to Apache's server %" PRIu64 ": %s", follow->dialled_id, why);
        follow->lost_ms = now;
        follow->patience_ms = now - follow->up_ms > STEADY_MS ? PATIENCE_MS_MIN : follow->patience_ms;
    } else if (follow->learner || follow->failure.code == 0) {
        (void)error_invalid(&follow->failure, "server %" PRIu64 ": %s", follow->dialled_id, why);
    }
    if (is_costly ||
        (follow->learner && !learner_is_up(follow->learner) && learner_was_sent_tree(follow->learner))) {
        follow->retry_ms = now + follow->patience_ms;
        follow->patience_ms = MIN(2 * follow->patience_ms, PATIENCE_MS_MAX);
    }
    learner_free(follow->learner);
    follow->learner = NULL;
    follow->is_connected = false;
}

static void hang_up(struct follow *follow, const char *why, bool is_costly)
{
    follow->host.hang_up(follow->host.arg);
    end_link(follow, why, is_costly);
}

/* Those that a reconfig has added are in the tree. For the rest, our neighbour's lines are right for here. */
static void list_members(const struct follow *follow, struct members *members)
{
    struct state_node config;
    struct weights weights = {0};
    struct error ignored;
    members->count = 0;
    if (follow->stage == FOLLOW_FOLLOWING &&
        state_inspect(follow->parts.machine->state, SLICE_LITERAL("/zookeeper/config"), &config)) {
        (void)weights_parse(config.data, members, &weights, &ignored);
    }
    for (size_t i = 0; i < follow->options.members.count; i++) {
        (void)members_put(members, &follow->options.members.all[i], &ignored);
    }
}

/* Only the leader listens on its quorum port, so each is tried in turn. */
static void dial_next(struct follow *follow)
{
    struct members members;
    list_members(follow, &members);
    ASSERT(members.count > 0);
    const struct member *member = &members.all[follow->dials % members.count];
    struct member_address address =
        member_address(member, follow->dials / members.count % (member->further_count + 1U));
    /* Quickly during an election, and then ever less often: a leader that refuses us logs each attempt. */
    if (++follow->dials % members.count == 0) {
        uint64_t tenth_ms = (now_ms(follow) - follow->lost_ms) / 10;
        follow->retry_ms = now_ms(follow) + MIN(MAX(tenth_ms, ROUND_MS_MIN), ROUND_MS_MAX);
    }
    follow->dialled_id = member->id;
    follow->is_connected = true;
    follow->heard_ms = now_ms(follow);
    follow->host.dial(follow->host.arg, address.host, address.quorum_port);
}

static void on_copied(void *arg, int64_t zxid, const struct replay *copy)
{
    struct follow *follow = arg;
    backlog_restart(&follow->backlog, zxid);
    if (copy) {
        state_trash_add(follow->parts.trash, follow->copy.state);
        follow->copy = *copy;
        log_info("Apache has sent its tree: %zu nodes at zxid 0x%" PRIx64, state_totals(copy->state).nodes,
                 (uint64_t)zxid);
    }
}

static void on_transaction(void *arg, int64_t previous, const struct transaction *transaction)
{
    struct follow *follow = arg;
    backlog_add(&follow->backlog, previous, transaction, follow->heard_ms);
}

static void on_up_to_date(void *arg)
{
    struct follow *follow = arg;
    log_info("linked to Apache's server %" PRIu64 ", its leader", follow->dialled_id);
    follow->must_drop_clients = true;
    follow->wants_tree = false;
    follow->up_ms = follow->heard_ms;
    follow->failure.code = 0;
}

static void on_revalidated(void *arg, bool valid)
{
    requests_note_revalidated(&((struct follow *)arg)->requests, valid);
}

static void on_synced(void *arg, int64_t zxid)
{
    requests_note_synced(&((struct follow *)arg)->requests, zxid);
}

/* The leader would count us as the voter whose id we gave. */
static uint64_t observer_id(const struct follow *follow)
{
    struct members members;
    list_members(follow, &members);
    uint64_t id = follow->parts.raft->context->id;
    do {
        id = (id + OBSERVER_ID_STEP) & INT64_MAX;
    } while (members_find(&members, id));
    return id;
}

void follow_connected(struct follow *follow)
{
    const struct relay_parts *parts = &follow->parts;
    if (backlog_is_ahead(&follow->backlog, parts->machine->state)) {
        backlog_restart(&follow->backlog, 0);
    }
    bool has_tree = follow->stage == FOLLOW_FOLLOWING && !follow->wants_tree;
    struct learner_options options = {
        observer_id(follow),
        has_tree ? MAX(follow->backlog.end_zxid, state_zxid(parts->machine->state)) : 0,
        election_leads(parts->raft->election),
        cluster_wall_clock_ms(parts->cluster),
        requests_new_session_id(&follow->requests),
        parts->trash};
    follow->heard_ms = now_ms(follow);
    follow->learner =
        learner_new(options, (struct learner_listener){follow, on_copied, on_transaction, on_up_to_date,
                                                       on_revalidated, on_synced});
}

/* The leader's queue for a link has no bound, so we never stop reading: we hang up. */
void follow_receive(struct follow *follow, struct slice bytes)
{
    struct error err;
    follow->heard_ms = now_ms(follow);
    if (learner_receive(follow->learner, bytes, &err)) {
        follow->wants_tree |= err.code == ENOBUFS;
        hang_up(follow, err.text, true);
    } else if (queue_length(&follow->backlog.records) > 2 * LEARNER_WAITING_BYTES_MAX) {
        hang_up(follow, "Paddock has fallen too far behind", true);
    }
}

void follow_disconnected(struct follow *follow, const char *why)
{
    end_link(follow, why, false);
}

void follow_flush(struct follow *follow)
{
    struct buf *output = follow->learner ? learner_output(follow->learner) : NULL;
    if (output && output->len > 0) {
        follow->host.send(follow->host.arg, buf_slice(output));
        output->len = 0;
    }
}

/* The first link costs Apache a walk of its tree, so only the leader makes it. */
static bool may_dial(const struct follow *follow)
{
    const struct relay_parts *parts = &follow->parts;
    bool may_begin = election_leads(parts->raft->election) && parts->machine->version >= VERSION_2;
    return (follow->stage == FOLLOW_FOLLOWING || may_begin) && follow->copier.id == 0 &&
           election_leader(parts->raft->election) != NO_SERVER && now_ms(follow) >= follow->retry_ms &&
           queue_length(&follow->backlog.records) < LEARNER_WAITING_BYTES_MAX;
}

static void tend_link(struct follow *follow)
{
    const struct relay_parts *parts = &follow->parts;
    if (follow->is_connected &&
        now_ms(follow) - follow->heard_ms > (follow->learner ? follow->options.silence_ms : DIAL_MS)) {
        hang_up(follow, "it is silent", false);
    }
    if (learner_is_up(follow->learner) && backlog_is_ahead(&follow->backlog, parts->machine->state) &&
        follow->copier.id == 0 && election_leads(parts->raft->election)) {
        hang_up(follow, "its tree did not get into the log, so it must be sent again", true);
    }
    if (!follow->is_connected && may_dial(follow)) {
        dial_next(follow);
    }
    if (learner_is_up(follow->learner) || follow->failure.code == 0) {
        follow->remind_ms = parts->raft->context->now_ms + 2000;
    } else if (raft_reminder_is_due(parts->raft->context, &follow->remind_ms)) {
        log_warn("there is no link to Apache's leader, so this server serves nobody; %s",
                 follow->failure.text);
        follow->failure.code = 0;
    }
}

/* As the cluster's relay. */

static bool can_ask(const struct follow *follow)
{
    return learner_is_up(follow->learner) && !follow->must_drop_clients;
}

static bool on_congested(void *arg)
{
    const struct follow *follow = arg;
    return !can_ask(follow) || requests_are_many(&follow->requests);
}

static enum wire_error on_refusal(void *arg, int32_t opcode, struct slice body)
{
    const struct follow *follow = arg;
    return refusal_of(opcode, body, learner_is_up(follow->learner) && learner_leader_is_old(follow->learner));
}

static void on_propose(void *arg, const struct client_command *command)
{
    struct follow *follow = arg;
    ASSERT(can_ask(follow));
    requests_propose(&follow->requests, follow->learner, command);
}

static void on_request_read_index(void *arg, struct read_index_id id, struct slice touches)
{
    struct follow *follow = arg;
    if (can_ask(follow) && follow->stage == FOLLOW_FOLLOWING) {
        requests_read_index(&follow->requests, follow->learner, id, touches);
    }
}

static const struct client_command *on_claim(void *arg, const struct transaction *transaction)
{
    return requests_claim(&((struct follow *)arg)->requests, transaction);
}

static void on_start_over(void *arg)
{
    struct follow *follow = arg;
    /* Answers that are still to come would be taken for those to later requests. */
    if (follow->learner && queue_length(&follow->requests.syncs) > 0) {
        hang_up(follow, "this server's state was replaced", false);
    }
    requests_forget(&follow->requests);
    copier_stop(&follow->copier, &follow->parts);
    cutover_start_over(follow->cutover);
    follow->backlog.proposed_bytes = 0;
}

static void enter_stage(struct follow *follow, enum follow_stage stage)
{
    const struct relay_parts *parts = &follow->parts;
    follow->stage = stage;
    follow->lost_ms = now_ms(follow);
    if (stage == FOLLOW_CUT_OVER) {
        log_info("cut over: Paddock decides the writes from zxid 0x%" PRIx64 " on",
                 (uint64_t)state_zxid(parts->machine->state));
        if (follow->is_connected) {
            hang_up(follow, "it is needed no more", false);
        }
        backlog_restart(&follow->backlog, 0);
        drop_clients(follow);
    }
    cluster_restart_leading(parts->cluster);
}

static void start_copy(struct follow *follow)
{
    uint64_t digest = htobe64(follow->copy.own_digest);
    copier_start(&follow->copier, &follow->parts, follow->copy.state, FOLLOW_STEP_COPY_END,
                 slice_of(&digest, sizeof digest));
    follow->copy.state = NULL;
}

static void on_run(void *arg)
{
    struct follow *follow = arg;
    const struct relay_parts *parts = &follow->parts;
    struct error err;
    if (follow->stage != parts->machine->followed.stage) {
        enter_stage(follow, parts->machine->followed.stage);
    }
    if (follow->must_drop_clients) {
        drop_clients(follow);
    }
    if (forwarder_incarnation(parts->forwarder) == 0) {
        return;
    }
    if (follow->copy.state) {
        start_copy(follow);
    }
    copier_run(&follow->copier, parts);
    if (follow->stage == FOLLOW_FOLLOWING) {
        backlog_run(&follow->backlog, parts);
    }
    cutover_run(follow->cutover);
    if (can_ask(follow) && requests_run(&follow->requests, &err)) {
        hang_up(follow, err.text, true);
    }
    if (follow->stage != FOLLOW_CUT_OVER) {
        tend_link(follow);
    }
}

/* A session's id begins with its server's. Those from 128 up can be taken for other kinds of owner. */
static uint8_t free_session_byte(const struct members *members)
{
    bool is_taken[UINT8_MAX + 1] = {0};
    for (size_t i = 0; i < members->count; i++) {
        is_taken[(uint8_t)members->all[i].id] = true;
    }
    uint8_t byte = INT8_MAX;
    while (is_taken[byte]) {
        byte--;
    }
    return byte;
}

struct follow *follow_new(struct cluster *cluster, const struct follow_options *options,
                          struct follow_host host)
{
    static const struct members none = {0};
    bool shares_id = options->neighbour_id == cluster_options(cluster)->server_id;
    struct follow *follow = MUST_NEW(struct follow, *options, host, .patience_ms = PATIENCE_MS_MIN);
    follow->parts = cluster_attach_relay(
        cluster,
        &(struct cluster_relay){follow, on_congested, on_refusal, on_propose, on_request_read_index, on_claim,
                                on_run, on_start_over, shares_id ? &follow->options.members : &none});
    follow->stage = follow->parts.machine->followed.stage;
    follow->lost_ms = now_ms(follow);
    follow->requests =
        (struct requests){&follow->parts, .session_byte = free_session_byte(&options->members)};
    follow->cutover = cutover_new(&follow->parts, &follow->backlog, &follow->copier, options->neighbour_id,
                                  followed_voters(&options->members, &options->weights), options->is_fenced);
    return follow;
}

void follow_free(struct follow *follow)
{
    learner_free(follow->learner);
    state_free(follow->copy.state);
    cutover_free(follow->cutover);
    requests_forget(&follow->requests);
    copier_stop(&follow->copier, &follow->parts);
    backlog_restart(&follow->backlog, 0);
    free(follow);
}

struct cutover *follow_cutover(const struct follow *follow)
{
    return follow->cutover;
}

struct follow_view follow_view(const struct follow *follow)
{
    const struct followed *followed = &follow->parts.machine->followed;
    bool is_copying =
        backlog_is_ahead(&follow->backlog, follow->parts.machine->state) ||
        (follow->learner && !learner_is_up(follow->learner) && learner_was_sent_tree(follow->learner));
    struct follow_view view = {followed->stage,
                               .linked = learner_is_up(follow->learner) && !is_copying,
                               .leader_id = follow->dialled_id,
                               .lag_transactions = follow->backlog.count,
                               .digests_compared = followed->digests_compared,
                               .differences = followed->differences,
                               .armed = cutover_is_armed(follow->cutover),
                               .holds_neighbour = cutover_holds_neighbour(follow->cutover)};
    view.state = view.stage == FOLLOW_CUT_OVER ? "cut over"
                 : view.linked                 ? "linked"
                 : is_copying                  ? "copying"
                                               : "unlinked";
    view.lag_ms = view.stage == FOLLOW_CUT_OVER ? 0
                  : view.linked                 ? backlog_age_ms(&follow->backlog, now_ms(follow))
                                                : now_ms(follow) - follow->lost_ms;
    for (size_t i = 0; i < followed->fence_count; i++) {
        view.fenced += followed->fences[i].stands;
    }
    return view;
}
