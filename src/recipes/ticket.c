/* The state machine that ticket.h draws: the moves between phases, errors, holding and releasing.
 * ticket_make.c has the CREATE and SEARCH phases, ticket_wait.c has LOOK, WATCH and WAIT, and ticket_turn.c
 * has TURN. ticket_go sends the one request of a phase, and the callback for its reply picks the next phase.
 */
#include "recipes/ticket_phases.h"

#include <stdlib.h>

/* A holder watches its twins only after this long, since most locks are released sooner. A guarded write
 * checks them anyway. */
enum { TWINS_UNWATCHED_MS = 100 };

void ticket_forget_nodes(struct ticket *ticket)
{
    while (ticket->node_count > 0) {
        free(ticket->nodes[--ticket->node_count]);
    }
}

void ticket_stall(struct ticket *ticket)
{
    ticket->stalled = true;
    agent_retry_later(ticket->agent);
}

void ticket_finish(struct ticket *ticket)
{
    ticket->leaving = true;
    claim_drop(&ticket->claim);
    ticket_go(ticket, TICKET_IDLE);
}

void ticket_fail(struct ticket *ticket, pdk_status status, const char *text)
{
    if (!ticket->leaving) {
        recipe_failure_set(&ticket->failure, status, text);
    }
}

void ticket_give_up(struct ticket *ticket, pdk_status status, const char *text)
{
    ticket_fail(ticket, status, text);
    ticket_leave(ticket);
}

void ticket_lose_node(struct ticket *ticket)
{
    ticket_fail(ticket, PDK_LOCK_LOST, "its node was deleted");
    if (ticket->has_twins) {
        ticket_leave(ticket);
    } else {
        ticket_finish(ticket);
    }
}

/* The server may keep the session longer than we do, and its node would hold everyone up: so delete it. */
void ticket_lose_session(struct ticket *ticket)
{
    ticket_give_up(ticket, PDK_LOCK_LOST, "its session was lost");
}

/* For the phases in which we know our node. */
void ticket_handle_error(struct ticket *ticket, const pdk_result *result)
{
    if (result->status == PDK_SESSION_LOST) {
        ticket_lose_session(ticket);
    } else if (agent_may_retry(result->status)) {
        ticket_stall(ticket);
    } else {
        ticket_give_up(ticket, result->status, result->error);
    }
}

/* For the phases in which an error leaves nothing more that we could do. */
void ticket_retry_or_finish(struct ticket *ticket, const pdk_result *result)
{
    if (agent_may_retry(result->status)) {
        ticket_stall(ticket);
    } else {
        ticket_fail(ticket, result->status, result->error);
        ticket_finish(ticket);
    }
}

/* Late answers keep the connection up, yet do not show that the server still hears us. So a holder also goes
 * by the clock, and starts to doubt before its session can end. */
static pdk_deadline sure_until(const struct ticket *ticket)
{
    return ticket_holds(ticket) ? client_sure_until(ticket->agent->client, ticket->session_id) : 0;
}

static void judge_contact(struct ticket *ticket)
{
    struct agent *agent = ticket->agent;
    pdk_deadline doubt_at = sure_until(ticket);
    ticket->sure = agent->connected && pdk_after_ms(0) < doubt_at;
    if (ticket->sure) {
        agent_set_timer_by(agent, doubt_at);
    } else if (agent->connected && ticket->phase == TICKET_HOLD) {
        ticket_go(ticket, TICKET_VERIFY);
    }
}

void ticket_wake_at(struct ticket *ticket, pdk_deadline when)
{
    ticket->due_at = when;
    agent_set_timer_by(ticket->agent, when);
}

void ticket_grant(struct ticket *ticket)
{
    ticket->granted = true;
    judge_contact(ticket);
    ticket_go(ticket, TICKET_VERIFY);
}

void ticket_grant_verified(struct ticket *ticket)
{
    ticket->granted = ticket->twins_watched = true;
    ticket_go(ticket, TICKET_HOLD);
    judge_contact(ticket);
}

/* Holding, and letting go. */

static void on_twin_watched(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (!ticket_holds(ticket) || result->status == PDK_OK) {
        return;
    }
    if (result->status == PDK_NO_NODE) {
        ticket_lose_node(ticket);
    } else {
        ticket_wake_at(ticket, pdk_after_ms(TWINS_UNWATCHED_MS));
    }
}

static void on_verified(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (ticket->phase != TICKET_VERIFY) {
        return;
    }
    if (result->status == PDK_OK && result->stat.czxid == ticket->token) {
        ticket->granted = true;
        ticket->version = result->stat.version;
        if (ticket->has_twins && !ticket->twins_watched) {
            ticket_wake_at(ticket, pdk_after_ms(TWINS_UNWATCHED_MS));
        }
        ticket_go(ticket, TICKET_HOLD);
        judge_contact(ticket);
    } else if (result->status == PDK_OK || result->status == PDK_NO_NODE) {
        ticket_lose_node(ticket);
    } else {
        ticket_handle_error(ticket, result);
    }
}

static void on_simple_deleted(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (result->status == PDK_OK || result->status == PDK_NO_NODE || result->status == PDK_SESSION_LOST) {
        ticket_finish(ticket);
    } else if (result->status == PDK_BAD_VERSION || agent_may_retry(result->status)) {
        /* The name may be the next holder's by now. */
        ticket->phase = TICKET_SYNC;
        ticket_stall(ticket);
    } else {
        recipe_failure_set(&ticket->failure, result->status, result->error);
        ticket_finish(ticket);
    }
}

static void on_deleted(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    size_t index;
    result = recipe_failed_part(result, &index);
    if (result->status == PDK_NO_NODE && ticket->node_count > 1) {
        free(ticket->nodes[index]);
        ticket->nodes[index] = ticket->nodes[--ticket->node_count];
        ticket_go(ticket, TICKET_DELETE);
    } else if (result->status == PDK_OK || result->status == PDK_NO_NODE) {
        ticket_finish(ticket);
    } else if (agent_may_retry(result->status)) {
        ticket_stall(ticket);
    } else {
        recipe_failure_set(&ticket->failure, result->status, result->error);
        ticket_finish(ticket);
    }
}

/* Otherwise the release would wake us as well as the next in line. */
static void unwatch(struct ticket *ticket, const char *path)
{
    pdk_op op = pdk_op_of(PDK_OP_REMOVE_WATCHES, path);
    op.watch = PDK_WATCH_CHILDREN;
    op.session_id = ticket->session_id;
    (void)client_urgent_submit(ticket->agent->client, &op, PDK_FOREVER, NULL, NULL);
}

static void send_delete(struct ticket *ticket)
{
    bool watching = ticket->granted && ticket->sure;
    ticket->sure = false;
    if (ticket_release_turn(ticket)) {
        return;
    }
    pdk_op parts[1 + TWINS];
    if (ticket_is_simple(ticket)) {
        if (watching) {
            unwatch(ticket, ticket->path);
        }
        parts[0] = pdk_op_of(PDK_OP_DELETE, ticket->path);
        parts[0].version = ticket->version;
        parts[0].session_id = ticket->session_id;
        claim_write(&ticket->claim, parts, on_simple_deleted);
        return;
    }
    for (size_t i = 0; i < ticket->node_count; i++) {
        if (watching && (ticket->twins_watched || strcmp(ticket->nodes[i], ticket->path) == 0)) {
            unwatch(ticket, ticket->nodes[i]);
        }
        parts[i] = pdk_op_of(PDK_OP_DELETE, ticket->nodes[i]);
    }
    agent_submit_all(ticket->agent, parts, ticket->node_count, PDK_FOREVER, on_deleted, ticket);
}

void ticket_send_read(struct ticket *ticket, pdk_op_kind kind, const char *path, bool watch,
                      pdk_result_cb answered)
{
    pdk_op op = pdk_op_of(kind, path);
    op.watcher = watch ? ticket->agent->watcher : NULL;
    /* A search must also find the node of a session that has ended meanwhile. */
    op.session_id = ticket->phase > TICKET_ADOPT ? ticket->session_id : 0;
    agent_submit(ticket->agent, &op, PDK_FOREVER, answered, ticket);
}

void ticket_go(struct ticket *ticket, enum ticket_phase phase)
{
    ticket->phase = phase;
    ticket->stalled = false;
    queue_cancel(&ticket->survey);
    switch (phase) {
    case TICKET_CREATE:
        if (ticket_is_simple(ticket)) {
            ticket_take_simple(ticket);
        } else {
            ticket_send_create(ticket);
        }
        break;
    case TICKET_SYNC: /* The server that we are on now may not have applied the write yet. */
        ticket_send_read(ticket, PDK_OP_SYNC, ticket->base, false, ticket_on_synced);
        break;
    case TICKET_SEARCH:
        ticket_send_read(ticket, PDK_OP_CHILDREN, ticket->base, false, ticket_on_searched);
        break;
    case TICKET_ADOPT:
        ticket_send_read(ticket, PDK_OP_GET, ticket->path, false, ticket_on_adopted);
        break;
    case TICKET_TURN:
        ticket_ask_turn(ticket);
        break;
    case TICKET_LOOK:
        ticket_send_read(ticket, PDK_OP_CHILDREN, ticket->base,
                         ticket->role == PDK_ROLE_LEASE || ticket->watches_base, ticket_on_listed);
        break;
    case TICKET_WATCH: /* Unlike exists, get leaves no watch on a node that is gone already. */
        ticket_send_read(ticket, PDK_OP_GET, ticket->ahead, !ticket->only_try, ticket_on_watched);
        break;
    case TICKET_VERIFY: /* A child watch reports the deletion, and can be removed without a waiter's. */
        ticket_send_read(ticket, PDK_OP_CHILDREN, ticket->path, true, on_verified);
        break;
    case TICKET_DELETE:
        send_delete(ticket);
        break;
    case TICKET_WAIT:
    case TICKET_HOLD:
        agent_settle(ticket->agent);
        break;
    case TICKET_IDLE:
        break;
    }
}

void ticket_start(struct ticket *ticket)
{
    ASSERT(ticket->phase == TICKET_IDLE);
    ticket->queued = ticket->granted = ticket->leaving = ticket->sure = ticket->ahead_is_all = false;
    ticket->twins_watched = ticket->watches_base = ticket->by_mark = false;
    ticket->token = ticket->session_id = ticket->due_at = 0;
    if (ticket_is_simple(ticket)) {
        claim_init(&ticket->claim, ticket->agent, ticket->base, ticket);
    }
    ticket->failure.status = PDK_OK;
    if (!ticket_keep_path(&ticket->path, strdup(ticket->base)) ||
        (!ticket->steps_aside && !ticket_keep_path(&ticket->ahead, strdup(ticket->base)))) {
        ticket_fail(ticket, PDK_NO_MEMORY, "out of memory");
        ticket_finish(ticket);
    } else if (!name_draw_mark(&ticket->mark)) {
        ticket_fail(ticket, PDK_UNIMPLEMENTED, "the system gives no random bytes");
        ticket_finish(ticket);
    } else {
        ticket_go(ticket, ticket->steps_aside ? TICKET_WATCH : TICKET_CREATE);
    }
}

void ticket_leave(struct ticket *ticket)
{
    if (ticket->leaving) {
        return;
    }
    ticket->leaving = true;
    /* While a create or a search is under way, its answer decides. */
    if (ticket->phase > TICKET_ADOPT || (ticket->phase == TICKET_CREATE && ticket->stalled)) {
        ticket_go(ticket, ticket->queued ? TICKET_DELETE : TICKET_IDLE);
    }
}

pdk_status ticket_await_idle(struct ticket *ticket, pdk_deadline deadline)
{
    while (ticket->phase != TICKET_IDLE) {
        if (!agent_wait(ticket->agent, deadline)) {
            return recipe_still_underway("delete", ticket->path);
        }
    }
    return ticket_failed(ticket) ? client_fail(ticket->failure.status, "%s", ticket->failure.text) : PDK_OK;
}

static void watch_twins(struct ticket *ticket)
{
    ticket->twins_watched = true;
    for (size_t i = 0; i < ticket->node_count && ticket_holds(ticket); i++) {
        if (strcmp(ticket->nodes[i], ticket->path) != 0) {
            ticket_send_read(ticket, PDK_OP_CHILDREN, ticket->nodes[i], true, on_twin_watched);
        }
    }
}

static void hear_state(struct ticket *ticket, const pdk_event *event)
{
    if (event->state == PDK_STATE_CLOSED) {
        ticket_fail(ticket, PDK_CLOSED, "the client is closed");
        ticket_finish(ticket);
    } else if (event->state == PDK_STATE_LOST && ticket->queued && event->session_id == ticket->session_id) {
        ticket_lose_session(ticket);
    } else if (!ticket->agent->connected) {
        ticket->sure = false;
        /* The next server could tell of the turn before it tells of a twin that has gone. */
        if ((ticket->phase == TICKET_WAIT && ticket->by_turn) ||
            (ticket->phase == TICKET_TURN && ticket->by_mark)) {
            ticket_go(ticket, TICKET_TURN);
        } else if (ticket_holds(ticket) && ticket->by_mark) {
            watch_twins(ticket);
        }
        ticket->by_mark = false;
    } else if (ticket->phase == TICKET_HOLD && !ticket->sure) {
        ticket_go(ticket, TICKET_VERIFY);
    }
}

static void hear_timer(struct ticket *ticket)
{
    if (ticket->stalled) {
        ticket_go(ticket, ticket->phase);
    }
    if (ticket_hold(ticket) == PDK_HOLD_SURE) {
        judge_contact(ticket);
    }
    if (ticket->due_at == 0 || ticket->leaving) {
        return;
    }
    if (pdk_after_ms(0) < ticket->due_at) {
        agent_set_timer_by(ticket->agent, ticket->due_at);
    } else if (ticket->granted) {
        ticket->due_at = 0;
        watch_twins(ticket);
    } else if (ticket->phase == TICKET_WAIT) {
        ticket_go(ticket, TICKET_LOOK);
    } else { /* A request is under way, and may lead to a wait. */
        agent_retry_later(ticket->agent);
    }
}

static bool is_own_node(const struct ticket *ticket, const char *path)
{
    for (size_t i = 0; i < ticket->node_count; i++) {
        if (strcmp(path, ticket->nodes[i]) == 0) {
            return true;
        }
    }
    return strcmp(path, ticket->path) == 0 || ticket_is_named_by_mark(ticket, path);
}

void ticket_hear(struct ticket *ticket, const pdk_event *event)
{
    if (ticket->phase == TICKET_IDLE) {
        return;
    }
    if (event->type == PDK_EVENT_STATE) {
        hear_state(ticket, event);
    } else if (event->type == PDK_EVENT_TIMER) {
        hear_timer(ticket);
    } else if (ticket->phase == TICKET_WAIT && strcmp(event->path, ticket->ahead) == 0) {
        if (ticket->by_turn) {
            ticket_hear_turn(ticket, event);
        } else {
            ticket_look_again(ticket, event->type == PDK_EVENT_DELETED);
        }
    } else if (ticket->survey && strcmp(event->path, ticket->base) == 0) {
        ticket_go(ticket, TICKET_LOOK); /* The listing's watch is used up. */
    } else if ((ticket_holds(ticket) || (ticket->by_turn && ticket->queued && !ticket->leaving)) &&
               is_own_node(ticket, event->path)) {
        if (event->type == PDK_EVENT_DELETED) {
            ticket_lose_node(ticket);
        } else if (ticket->phase == TICKET_HOLD) {
            ticket->twins_watched = false;
            ticket_go(ticket, TICKET_VERIFY);
        }
    }
}

void ticket_free(struct ticket *ticket)
{
    free(ticket->path);
    free(ticket->ahead);
    free(ticket->marked_label);
    free(ticket->guess.acl);
    ticket_forget_nodes(ticket);
}

void ticket_guard(const struct ticket *ticket, struct guard *guard)
{
    *guard =
        (struct guard){.lock_path = ticket->base, .token = ticket->token, .session_id = ticket->session_id};
    if (ticket_is_simple(ticket)) {
        guard_add(guard, ticket->path, ticket->version, 0);
    }
    if (ticket->claim.held) {
        guard_add(guard, ticket->claim.node, PDK_ANY_VERSION, CLIENT_ABSOLUTE);
    }
    for (size_t i = 0; i < ticket->node_count; i++) {
        guard_add(guard, ticket->nodes[i], PDK_ANY_VERSION, 0);
    }
}

pdk_hold ticket_hold(const struct ticket *ticket)
{
    if (!ticket_holds(ticket)) {
        return PDK_HOLD_LOST;
    }
    return ticket->sure ? PDK_HOLD_SURE : PDK_HOLD_IN_DOUBT;
}

pdk_hold ticket_hold_now(const struct ticket *ticket)
{
    pdk_hold hold = ticket_hold(ticket);
    return hold == PDK_HOLD_SURE && pdk_after_ms(0) >= sure_until(ticket) ? PDK_HOLD_IN_DOUBT : hold;
}

pdk_deadline ticket_safe_until(const struct ticket *ticket)
{
    return ticket_holds(ticket) ? pdk_session_alive_until(ticket->agent->client, ticket->session_id) : 0;
}
