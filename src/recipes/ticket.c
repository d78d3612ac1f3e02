#include "recipes/ticket.h"

#include <stdio.h>
#include <stdlib.h>

/* Where a parent's counter stops. From there on, contenders could not tell who came first. */
#define SEQUENCE_LAST "2147483647"

static void go(struct ticket *ticket, enum ticket_phase phase);

static bool is_simple(const struct ticket *ticket)
{
    return ticket->role == PDK_ROLE_SIMPLE;
}

static bool keep_path(char **slot, char *path)
{
    if (path) {
        free(*slot);
        *slot = path;
    }
    return path != NULL;
}

static void stall(struct ticket *ticket)
{
    ticket->stalled = true;
    agent_retry_later(ticket->agent);
}

static void finish(struct ticket *ticket)
{
    ticket->leaving = true;
    go(ticket, TICKET_IDLE);
}

static void fail(struct ticket *ticket, pdk_status status, const char *text)
{
    if (!ticket->leaving) {
        recipe_failure_set(&ticket->failure, status, "%s", text);
    }
}

static void give_up(struct ticket *ticket, pdk_status status, const char *text)
{
    fail(ticket, status, text);
    ticket_leave(ticket);
}

static void lose_node(struct ticket *ticket)
{
    fail(ticket, PDK_LOCK_LOST, "its node was deleted");
    finish(ticket);
}

/* The server may keep the session longer than we do, and its node would hold everyone up: so delete it. */
static void lose_session(struct ticket *ticket)
{
    give_up(ticket, PDK_LOCK_LOST, "its session was lost");
}

/* For the phases in which we know our node. */
static void handle_error(struct ticket *ticket, const pdk_result *result)
{
    if (result->status == PDK_SESSION_LOST) {
        lose_session(ticket);
    } else if (agent_may_retry(result->status)) {
        stall(ticket);
    } else {
        give_up(ticket, result->status, result->error);
    }
}

/* For the phases in which an error leaves nothing more that we could do. */
static void retry_or_finish(struct ticket *ticket, const pdk_result *result)
{
    if (agent_may_retry(result->status)) {
        stall(ticket);
    } else {
        fail(ticket, result->status, result->error);
        finish(ticket);
    }
}

/* Late answers keep the connection up, yet do not show that the server still hears us. So a holder also goes
 * by the clock, and has a third of the session's timeout left when it starts to doubt. */
static pdk_deadline sure_until(const struct ticket *ticket)
{
    return ticket_safe_until(ticket) - pdk_session_timeout_ms(ticket->agent->client) / 3;
}

static void judge_contact(struct ticket *ticket)
{
    struct agent *agent = ticket->agent;
    pdk_deadline doubt_at = sure_until(ticket);
    ticket->sure = agent->connected && pdk_after_ms(0) < doubt_at;
    if (ticket->sure) {
        agent_set_timer_by(agent, doubt_at);
    } else if (agent->connected && ticket->phase == TICKET_HOLD) {
        go(ticket, TICKET_VERIFY);
    }
}

static void grant(struct ticket *ticket)
{
    ticket->granted = true;
    judge_contact(ticket);
    go(ticket, TICKET_VERIFY);
}

/* Making the node. */

static void create_unless_leaving(struct ticket *ticket)
{
    go(ticket, ticket->leaving ? TICKET_IDLE : TICKET_CREATE);
}

static bool has_usable_sequence(const struct ticket *ticket)
{
    const char *digits = strrchr(ticket->path, '/') + 1 + MARK_LEN + strlen(name_marker(ticket->role));
    return digits == name_sequence(ticket->path) && strcmp(digits, SEQUENCE_LAST) < 0;
}

static void own_node(struct ticket *ticket, const pdk_result *result)
{
    ticket->token = result->stat.czxid;
    ticket->session_id = result->stat.ephemeral_owner;
    ticket->queued = true;
    ticket->phase = TICKET_LOOK;
    if (ticket->leaving) {
        go(ticket, TICKET_DELETE);
    } else if (ticket->session_id != result->session_id) {
        lose_session(ticket);
    } else if (is_simple(ticket) || ticket->heir_of) {
        grant(ticket);
    } else if (!has_usable_sequence(ticket)) {
        give_up(ticket, PDK_TOO_LARGE, "its sequence numbers are used up; delete its node to restart them");
    } else {
        go(ticket, TICKET_LOOK);
    }
}

static void on_created(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (result->status == PDK_OK && keep_path(&ticket->path, strdup(result->path))) {
        own_node(ticket, result);
    } else if (result->status == PDK_OK || result->status == PDK_OUTCOME_UNKNOWN) {
        go(ticket, TICKET_SYNC);
    } else if (ticket->leaving) {
        finish(ticket);
    } else if (result->status == PDK_NODE_EXISTS && is_simple(ticket)) {
        go(ticket, TICKET_WATCH);
    } else {
        retry_or_finish(ticket, result);
    }
}

/* The simple lock's name is fixed, so its mark goes into the data. */
static void send_create(struct ticket *ticket)
{
    pdk_op op = pdk_op_of(PDK_OP_CREATE, ticket->base);
    op.flags = PDK_EPHEMERAL | PDK_CONTAINER_PARENTS;
    op.data = ticket->label;
    char *marked = NULL;
    if (is_simple(ticket)) {
        op.data = marked = asprintf(&marked, "%s%s", ticket->mark.text, ticket->label) < 0 ? NULL : marked;
    } else {
        char name[2 * MARK_LEN];
        (void)snprintf(name, sizeof name, "%s%s%s", ticket->mark.text, name_marker(ticket->role),
                       ticket->heir_of ? name_sequence(ticket->heir_of) : "");
        op.path = marked = recipe_join_path(ticket->base, name);
        op.flags |= ticket->heir_of ? 0 : PDK_SEQUENTIAL;
    }
    if (!marked) {
        stall(ticket);
        return;
    }
    op.data_len = strlen(op.data);
    agent_submit(ticket->agent, &op, ticket->deadline, on_created, ticket);
    free(marked);
}

/* Searching for it after a lost reply. */

static bool bears_our_mark(const struct ticket *ticket, const char *text)
{
    return text && strncmp(text, ticket->mark.text, MARK_LEN) == 0;
}

static void on_synced(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (result->status == PDK_OK) {
        go(ticket, is_simple(ticket) ? TICKET_ADOPT : TICKET_SEARCH);
    } else {
        retry_or_finish(ticket, result);
    }
}

static void on_searched(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (result->status != PDK_OK && result->status != PDK_NO_NODE) {
        retry_or_finish(ticket, result);
        return;
    }
    for (size_t i = 0; i < result->name_count; i++) {
        if (bears_our_mark(ticket, result->names[i])) {
            if (keep_path(&ticket->path, recipe_join_path(ticket->base, result->names[i]))) {
                go(ticket, TICKET_ADOPT);
            } else {
                stall(ticket);
            }
            return;
        }
    }
    create_unless_leaving(ticket);
}

static void on_adopted(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (result->status != PDK_OK && result->status != PDK_NO_NODE) {
        retry_or_finish(ticket, result);
    } else if (result->status == PDK_OK && (!is_simple(ticket) || bears_our_mark(ticket, result->data))) {
        own_node(ticket, result);
    } else {
        create_unless_leaving(ticket);
    }
}

/* Waiting for our turn. */

struct view {
    bool has_own;
    size_t blockers;
    const char *nearest; /* of the blockers */
};

/* One pass and no sort. Those who come later get higher numbers, so only those seen here can block us. */
static struct view view_queue(const struct ticket *ticket, const pdk_result *listing)
{
    struct view view = {0};
    const char *own_name = strrchr(ticket->path, '/') + 1;
    const char *own = name_sequence(own_name);
    const char *nearest = NULL;
    for (size_t i = 0; i < listing->name_count; i++) {
        const char *name = listing->names[i];
        const char *digits = name_sequence(name);
        int order = digits ? memcmp(digits, own, SEQUENCE_DIGITS) : 1;
        if (order == 0 && strcmp(name, own_name) == 0) {
            view.has_own = true;
        } else if (order <= 0 && !(ticket->role == PDK_ROLE_READER && name_role(name) == PDK_ROLE_READER)) {
            view.blockers++;
            if (!nearest || memcmp(digits, nearest, SEQUENCE_DIGITS) > 0) {
                nearest = digits;
                view.nearest = name;
            }
        }
    }
    return view;
}

static void on_listed(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (ticket->phase != TICKET_LOOK) {
        return;
    }
    if (result->status != PDK_OK && result->status != PDK_NO_NODE) {
        handle_error(ticket, result);
        return;
    }
    struct view view = view_queue(ticket, result);
    bool counts = ticket->role == PDK_ROLE_LEASE;
    if (!view.has_own) {
        lose_node(ticket);
    } else if (counts ? result->name_count <= ticket->leases : view.blockers == 0) {
        grant(ticket);
    } else if (ticket->only_try) {
        give_up(ticket, PDK_TAKEN, "it is taken");
    } else if (counts) {
        go(ticket, TICKET_WAIT);
    } else if (keep_path(&ticket->ahead, recipe_join_path(ticket->base, view.nearest))) {
        /* A writer can leave a read node in its place, which blocks all but readers. */
        ticket->ahead_is_all = view.blockers == 1 && (ticket->role == PDK_ROLE_READER ||
                                                      name_role(view.nearest) != PDK_ROLE_WRITER);
        go(ticket, TICKET_WATCH);
    } else {
        stall(ticket);
    }
}

/* That the node ahead is gone does not say whether it held the lock or gave up. So unless it was the only
 * one, it takes a listing to know that none is left. */
static void look_again(struct ticket *ticket, bool ahead_is_gone)
{
    if (is_simple(ticket)) {
        go(ticket, TICKET_CREATE);
    } else {
        go(ticket, ahead_is_gone && ticket->ahead_is_all ? TICKET_VERIFY : TICKET_LOOK);
    }
}

static void on_watched(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (ticket->phase != TICKET_WATCH) {
        return;
    }
    if (result->status == PDK_NO_NODE) {
        look_again(ticket, true);
    } else if (result->status != PDK_OK) {
        handle_error(ticket, result);
    } else if (is_simple(ticket) && result->stat.ephemeral_owner == 0) {
        give_up(ticket, PDK_NODE_EXISTS, "a node that is not ephemeral is in its place");
    } else if (ticket->only_try) {
        give_up(ticket, PDK_TAKEN, "it is taken");
    } else {
        go(ticket, TICKET_WAIT);
    }
}

/* Holding, and letting go. */

static void on_verified(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (ticket->phase != TICKET_VERIFY) {
        return;
    }
    if (result->status == PDK_OK && result->stat.czxid == ticket->token) {
        ticket->granted = true;
        go(ticket, TICKET_HOLD);
        judge_contact(ticket);
    } else if (result->status == PDK_OK || result->status == PDK_NO_NODE) {
        lose_node(ticket);
    } else {
        handle_error(ticket, result);
    }
}

static void on_deleted(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (result->status == PDK_OK || result->status == PDK_NO_NODE ||
        (is_simple(ticket) && result->status == PDK_SESSION_LOST)) {
        finish(ticket);
    } else if (!agent_may_retry(result->status)) {
        recipe_failure_set(&ticket->failure, result->status, "%s", result->error);
        finish(ticket);
    } else if (is_simple(ticket)) {
        /* By the time of a second try, the name may be the next holder's. */
        ticket->phase = TICKET_SYNC;
        stall(ticket);
    } else {
        stall(ticket);
    }
}

static void send_delete(struct ticket *ticket)
{
    if (ticket->granted && ticket->sure) {
        /* Otherwise the release would wake us as well as the next in line. */
        pdk_op unwatch = pdk_op_of(PDK_OP_REMOVE_WATCHES, ticket->path);
        unwatch.watch = PDK_WATCH_CHILDREN;
        unwatch.session_id = ticket->session_id;
        (void)client_urgent_submit(ticket->agent->client, &unwatch, PDK_FOREVER, NULL, NULL);
    }
    pdk_op op = pdk_op_of(PDK_OP_DELETE, ticket->path);
    op.session_id = is_simple(ticket) ? ticket->session_id : 0;
    agent_submit(ticket->agent, &op, PDK_FOREVER, on_deleted, ticket);
}

static void send_read(struct ticket *ticket, pdk_op_kind kind, const char *path, bool watch,
                      pdk_result_cb answered)
{
    pdk_op op = pdk_op_of(kind, path);
    op.watcher = watch ? ticket->agent->watcher : NULL;
    /* A search must also find the node of a session that has ended meanwhile. */
    op.session_id = ticket->phase > TICKET_ADOPT ? ticket->session_id : 0;
    agent_submit(ticket->agent, &op, PDK_FOREVER, answered, ticket);
}

static void go(struct ticket *ticket, enum ticket_phase phase)
{
    ticket->phase = phase;
    ticket->stalled = false;
    switch (phase) {
    case TICKET_CREATE:
        send_create(ticket);
        break;
    case TICKET_SYNC: /* The server that we are on now may not have applied the write yet. */
        send_read(ticket, PDK_OP_SYNC, ticket->base, false, on_synced);
        break;
    case TICKET_SEARCH:
        send_read(ticket, PDK_OP_CHILDREN, ticket->base, false, on_searched);
        break;
    case TICKET_ADOPT:
        send_read(ticket, PDK_OP_GET, ticket->path, false, on_adopted);
        break;
    case TICKET_LOOK:
        send_read(ticket, PDK_OP_CHILDREN, ticket->base, ticket->role == PDK_ROLE_LEASE, on_listed);
        break;
    case TICKET_WATCH: /* Unlike exists, get leaves no watch on a node that is gone already. */
        send_read(ticket, PDK_OP_GET, ticket->ahead, !ticket->only_try, on_watched);
        break;
    case TICKET_VERIFY: /* A child watch reports the deletion, and can be removed without a waiter's. */
        send_read(ticket, PDK_OP_CHILDREN, ticket->path, true, on_verified);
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
    ticket->token = ticket->session_id = 0;
    ticket->failure.status = PDK_OK;
    if (!keep_path(&ticket->path, strdup(ticket->base)) || !keep_path(&ticket->ahead, strdup(ticket->base))) {
        fail(ticket, PDK_NO_MEMORY, "out of memory");
        finish(ticket);
    } else if (!name_draw_mark(&ticket->mark)) {
        fail(ticket, PDK_UNIMPLEMENTED, "the system gives no random bytes");
        finish(ticket);
    } else {
        go(ticket, TICKET_CREATE);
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
        go(ticket, ticket->queued ? TICKET_DELETE : TICKET_IDLE);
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

static void hear_state(struct ticket *ticket, const pdk_event *event)
{
    if (event->state == PDK_STATE_CLOSED) {
        fail(ticket, PDK_CLOSED, "the client is closed");
        finish(ticket);
    } else if (event->state == PDK_STATE_LOST && ticket->queued && event->session_id == ticket->session_id) {
        lose_session(ticket);
    } else if (!ticket->agent->connected) {
        ticket->sure = false;
    } else if (ticket->phase == TICKET_HOLD && !ticket->sure) {
        go(ticket, TICKET_VERIFY);
    }
}

void ticket_hear(struct ticket *ticket, const pdk_event *event)
{
    if (ticket->phase == TICKET_IDLE) {
        return;
    }
    if (event->type == PDK_EVENT_STATE) {
        hear_state(ticket, event);
    } else if (event->type == PDK_EVENT_TIMER) {
        if (ticket->stalled) {
            go(ticket, ticket->phase);
        }
        if (ticket_hold(ticket) == PDK_HOLD_SURE) {
            judge_contact(ticket);
        }
    } else if (ticket->phase == TICKET_WAIT && strcmp(event->path, ticket->ahead) == 0) {
        look_again(ticket, event->type == PDK_EVENT_DELETED);
    } else if (ticket->phase == TICKET_HOLD && strcmp(event->path, ticket->path) == 0) {
        if (event->type == PDK_EVENT_DELETED) {
            lose_node(ticket);
        } else {
            go(ticket, TICKET_VERIFY);
        }
    }
}

void ticket_free(struct ticket *ticket)
{
    free(ticket->path);
    free(ticket->ahead);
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
