#include "recipes/ticket.h"

#include <stdio.h>
#include <stdlib.h>

/* Where a parent's counter stops. Contenders then all take this number, and their czxids give the order. */
#define SEQUENCE_LAST "2147483647"
/* A downgraded writer's number at the end of the counter: it holds, so it must come before all who wait. */
#define SEQUENCE_BEFORE_LAST "2147483646"

enum {
    /* Most holds are over sooner, and so pay for no watch on the twins. A guarded write checks them anyway.
     */
    TWINS_UNWATCHED_MS = 100,
    KAZOO_READER_PATIENCE_MS = 1000
};

static void go(struct ticket *ticket, enum ticket_phase phase);

static bool is_simple(const struct ticket *ticket)
{
    return ticket->role == PDK_ROLE_SIMPLE;
}

static size_t nodes_wanted(const struct ticket *ticket)
{
    return ticket->has_twins ? 1 + TWINS : 1;
}

static void forget_nodes(struct ticket *ticket)
{
    while (ticket->node_count > 0) {
        free(ticket->nodes[--ticket->node_count]);
    }
}

/* Takes `path`, which is NULL if memory ran out. */
static bool keep_node(struct ticket *ticket, char *path)
{
    ASSERT(ticket->node_count < ARRAY_COUNT(ticket->nodes));
    ticket->nodes[ticket->node_count] = path;
    ticket->node_count += path != NULL;
    return path != NULL;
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
    claim_drop(&ticket->claim);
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
    if (ticket->has_twins) {
        ticket_leave(ticket);
    } else {
        finish(ticket);
    }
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

static void wake_at(struct ticket *ticket, pdk_deadline when)
{
    ticket->due_at = when;
    agent_set_timer_by(ticket->agent, when);
}

static void grant(struct ticket *ticket)
{
    ticket->granted = true;
    judge_contact(ticket);
    go(ticket, TICKET_VERIFY);
}

/* Making the node. */

/* A search has found that our node is not there. Twins may be. */
static void start_over(struct ticket *ticket)
{
    claim_drop(&ticket->claim);
    if (ticket->has_twins && ticket->node_count > 0) {
        fail(ticket, PDK_LOCK_LOST, "its node was deleted");
        ticket->leaving = true;
        go(ticket, TICKET_DELETE);
    } else {
        go(ticket, ticket->leaving ? TICKET_IDLE : TICKET_CREATE);
    }
}

/* At the counter's end, Apache ZooKeeper repeats the last number or gives a negative one. */
static bool has_usable_numbers(const struct ticket *ticket)
{
    for (size_t i = 0; i < ticket->node_count; i++) {
        struct lock_name name = name_parse(ticket->nodes[i]);
        if (name.role == LOCK_OTHER || name.number >= LOCK_SEQUENCE_LAST) {
            return false;
        }
    }
    return true;
}

static void own_node(struct ticket *ticket, const pdk_result *result)
{
    ticket->token = result->stat.czxid;
    ticket->version = result->stat.version;
    ticket->session_id = result->stat.ephemeral_owner;
    ticket->queued = true;
    ticket->phase = TICKET_LOOK;
    if (ticket->leaving) {
        go(ticket, TICKET_DELETE);
    } else if (ticket->session_id != result->session_id) {
        lose_session(ticket);
    } else if (is_simple(ticket) || ticket->heir_of) {
        grant(ticket);
    } else if (!ticket->counter_ended && !has_usable_numbers(ticket)) {
        ticket->counter_ended = true;
        give_up(ticket, PDK_LOCK_LOST, "the sequence numbers are used up");
    } else {
        go(ticket, TICKET_LOOK);
    }
}

static bool keep_created(struct ticket *ticket, const pdk_result *result)
{
    bool kept = true;
    for (size_t i = 0; kept && !is_simple(ticket) && i < nodes_wanted(ticket); i++) {
        kept = keep_node(ticket, strdup((ticket->has_twins ? result->parts[i] : result)->path));
    }
    return kept && (is_simple(ticket) || keep_path(&ticket->path, strdup(ticket->nodes[0])));
}

static void on_created(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (result->status == PDK_OK && keep_created(ticket, result)) {
        const pdk_result *made = ticket->has_twins ? result->parts[0] : result;
        if (made->stat.czxid != 0) {
            own_node(ticket, made);
        } else { /* ZooKeeper before 3.9 gives no stat within a multi. */
            go(ticket, TICKET_ADOPT);
        }
    } else if (result->status == PDK_OK || result->status == PDK_OUTCOME_UNKNOWN) {
        go(ticket, TICKET_SYNC);
    } else if (ticket->leaving) {
        finish(ticket);
    } else if (result->status == PDK_NODE_EXISTS && is_simple(ticket)) {
        go(ticket, TICKET_WATCH);
    } else if (result->status == PDK_BAD_ARGUMENTS && !is_simple(ticket) && !ticket->counter_ended) {
        ticket->counter_ended = true; /* Paddock refuses to repeat a number. */
        go(ticket, TICKET_CREATE);
    } else {
        size_t index;
        retry_or_finish(ticket, recipe_failed_part(result, &index));
    }
}

/* The simple lock's name is fixed, so its mark goes into the data. */
static void take_simple(struct ticket *ticket)
{
    char *data;
    if (asprintf(&data, "%s%s", ticket->mark.text, ticket->label) < 0) {
        stall(ticket);
        return;
    }
    keep_path(&ticket->marked_label, data);
    claim_take(&ticket->claim, slice_of_text(data), NULL, ticket->deadline, on_created);
}

/* Empty if the server is to give it. */
static const char *chosen_number(const struct ticket *ticket)
{
    if (!ticket->heir_of) {
        return ticket->counter_ended ? SEQUENCE_LAST : "";
    }
    const char *writers = name_sequence(ticket->heir_of);
    return strcmp(writers, SEQUENCE_LAST) == 0 ? SEQUENCE_BEFORE_LAST : writers;
}

static void send_create(struct ticket *ticket)
{
    pdk_op parts[1 + TWINS];
    char *paths[1 + TWINS] = {0};
    const char *number = chosen_number(ticket);
    bool named = true;
    forget_nodes(ticket);
    for (size_t i = 0; i < nodes_wanted(ticket); i++) {
        char name[2 * MARK_LEN];
        (void)snprintf(name, sizeof name, "%s%s%s", ticket->mark.text,
                       i == 0 ? name_marker(ticket->role) : name_twin_marker(ticket->role, i - 1), number);
        paths[i] = recipe_join_path(ticket->base, name);
        named = named && paths[i];
        parts[i] = pdk_op_of(PDK_OP_CREATE, paths[i]);
        parts[i].flags = PDK_EPHEMERAL | (number[0] ? 0U : PDK_SEQUENTIAL);
        parts[i].data = ticket->label;
        parts[i].data_len = strlen(ticket->label);
    }
    if (named) {
        agent_submit_all(ticket->agent, parts, nodes_wanted(ticket), ticket->deadline, on_created, ticket);
    } else {
        stall(ticket);
    }
    for (size_t i = 0; i < ARRAY_COUNT(paths); i++) {
        free(paths[i]);
    }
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
    forget_nodes(ticket);
    bool kept = true;
    for (size_t i = 0; kept && i < result->name_count && ticket->node_count < nodes_wanted(ticket); i++) {
        const char *name = result->names[i];
        if (bears_our_mark(ticket, name)) {
            kept = keep_node(ticket, recipe_join_path(ticket->base, name)) &&
                   (name_parse(name).twin || keep_path(&ticket->path, recipe_join_path(ticket->base, name)));
        }
    }
    if (!kept) {
        stall(ticket);
    } else if (ticket->node_count == nodes_wanted(ticket)) {
        go(ticket, TICKET_ADOPT);
    } else {
        start_over(ticket);
    }
}

static void on_adopted(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (result->status != PDK_OK && result->status != PDK_NO_NODE) {
        retry_or_finish(ticket, result);
    } else if (result->status == PDK_OK && (!is_simple(ticket) || bears_our_mark(ticket, result->data) ||
                                            (ticket->queued && result->stat.czxid == ticket->token))) {
        own_node(ticket, result);
    } else {
        start_over(ticket);
    }
}

/* Waiting for our turn. */

static void wait_for(struct ticket *ticket, const char *name)
{
    if (ticket->only_try) {
        give_up(ticket, PDK_TAKEN, "it is taken");
    } else if (!name) { /* The listing has set a watch. */
        go(ticket, keep_path(&ticket->ahead, strdup(ticket->base)) ? TICKET_WAIT : TICKET_LOOK);
    } else if (keep_path(&ticket->ahead, recipe_join_path(ticket->base, name))) {
        go(ticket, TICKET_WATCH);
    } else {
        stall(ticket);
    }
}

/* Before 2.9, kazoo's ReadLock also waits for later nodes, such as our twin, while we wait for it. Nothing
 * shows whether it holds or is stuck. So after a while we leave the queue until it is gone. If it was merely
 * slow, we stay that much longer the next time, and so are not shut out for ever. */
static bool step_aside_for(struct ticket *ticket, const char *kazoo_reader)
{
    pdk_deadline now = pdk_after_ms(0);
    if (!kazoo_reader || !ticket->has_twins) {
        ticket->due_at = 0;
    } else if (ticket->due_at == 0) {
        wake_at(ticket, now + KAZOO_READER_PATIENCE_MS + ticket->aside_ms);
    } else if (now >= ticket->due_at) {
        ticket->aside_since = now;
        ticket->steps_aside = keep_path(&ticket->ahead, recipe_join_path(ticket->base, kazoo_reader));
        give_up(ticket, PDK_LOCK_LOST, "it made way for a reader");
        return true;
    }
    return false;
}

static void on_viewed(void *arg, const struct view *view)
{
    struct ticket *ticket = arg;
    ticket->survey = NULL;
    if (view->failure) {
        handle_error(ticket, view->failure);
    } else if (view->outdated) {
        go(ticket, TICKET_LOOK);
    } else if (!view->nearest) {
        grant(ticket);
    } else if (!step_aside_for(ticket, view->kazoo_reader)) {
        ticket->ahead_is_all = view->nearest_is_all;
        wait_for(ticket, ticket->watches_base ? NULL : view->nearest);
    }
}

/* The parent may have been made anew since its counter ended, and then others' low numbers would overtake
 * ours. The stat shows twice the counter, less the children. An imported counter may have wrapped instead:
 * that one shows by refusing us once more. */
static bool counter_is_ended(struct ticket *ticket, const pdk_stat *parent)
{
    ticket->counter_ended = (uint32_t)parent->cversion + (uint32_t)parent->child_count == 2U * INT32_MAX ||
                            parent->czxid == ticket->doubted_parent;
    ticket->doubted_parent = parent->czxid;
    return ticket->counter_ended;
}

static void on_listed(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (ticket->phase != TICKET_LOOK || ticket->survey) {
        return;
    }
    if (result->status != PDK_OK && result->status != PDK_NO_NODE) {
        handle_error(ticket, result);
        return;
    }
    size_t own = 0;
    for (size_t i = 0; i < result->name_count; i++) {
        own += bears_our_mark(ticket, result->names[i]);
    }
    if (own < ticket->node_count) {
        lose_node(ticket);
    } else if (ticket->counter_ended && !counter_is_ended(ticket, &result->stat)) {
        give_up(ticket, PDK_LOCK_LOST, "its sequence numbers have started anew");
    } else if (ticket->role != PDK_ROLE_LEASE) {
        struct viewer viewer = {.agent = ticket->agent,
                                .base = ticket->base,
                                .own_name = strrchr(ticket->path, '/') + 1,
                                .own = name_parse(ticket->path),
                                .token = ticket->token,
                                .session_id = ticket->session_id,
                                .viewed = on_viewed,
                                .arg = ticket};
        queue_view(&viewer, result, &ticket->survey);
    } else if (result->name_count <= ticket->leases) {
        grant(ticket);
    } else {
        wait_for(ticket, NULL);
    }
}

/* That the node ahead is gone does not say whether it held the lock or gave up. So unless it was the only
 * one, it takes a listing to know that none is left. */
static void look_again(struct ticket *ticket, bool ahead_is_gone)
{
    if (ticket->queued) {
        go(ticket,
           ahead_is_gone && ticket->ahead_is_all && !ticket->watches_base ? TICKET_VERIFY : TICKET_LOOK);
        return;
    }
    if (ticket->steps_aside) {
        ticket->steps_aside = false;
        ticket->aside_ms = pdk_after_ms(0) - ticket->aside_since;
    }
    go(ticket, TICKET_CREATE);
}

static void on_watched(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (ticket->phase != TICKET_WATCH) {
        return;
    }
    if (result->status == PDK_NO_NODE) {
        look_again(ticket, true);
    } else if (result->status == PDK_NO_AUTH && !is_simple(ticket)) {
        ticket->watches_base = true;
        look_again(ticket, false);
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

static void on_twin_watched(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (!ticket_holds(ticket) || result->status == PDK_OK) {
        return;
    }
    if (result->status == PDK_NO_NODE) {
        lose_node(ticket);
    } else {
        wake_at(ticket, pdk_after_ms(TWINS_UNWATCHED_MS));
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
            wake_at(ticket, pdk_after_ms(TWINS_UNWATCHED_MS));
        }
        go(ticket, TICKET_HOLD);
        judge_contact(ticket);
    } else if (result->status == PDK_OK || result->status == PDK_NO_NODE) {
        lose_node(ticket);
    } else {
        handle_error(ticket, result);
    }
}

static void on_simple_deleted(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (result->status == PDK_OK || result->status == PDK_NO_NODE || result->status == PDK_SESSION_LOST) {
        finish(ticket);
    } else if (result->status == PDK_BAD_VERSION || agent_may_retry(result->status)) {
        /* The name may be the next holder's by now. */
        ticket->phase = TICKET_SYNC;
        stall(ticket);
    } else {
        recipe_failure_set(&ticket->failure, result->status, "%s", result->error);
        finish(ticket);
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
        go(ticket, TICKET_DELETE);
    } else if (result->status == PDK_OK || result->status == PDK_NO_NODE) {
        finish(ticket);
    } else if (agent_may_retry(result->status)) {
        stall(ticket);
    } else {
        recipe_failure_set(&ticket->failure, result->status, "%s", result->error);
        finish(ticket);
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
    pdk_op parts[1 + TWINS];
    if (is_simple(ticket)) {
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
    queue_cancel(&ticket->survey);
    switch (phase) {
    case TICKET_CREATE:
        if (is_simple(ticket)) {
            take_simple(ticket);
        } else {
            send_create(ticket);
        }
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
        send_read(ticket, PDK_OP_CHILDREN, ticket->base,
                  ticket->role == PDK_ROLE_LEASE || ticket->watches_base, on_listed);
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
    ticket->twins_watched = ticket->watches_base = false;
    ticket->token = ticket->session_id = ticket->due_at = 0;
    if (is_simple(ticket)) {
        claim_init(&ticket->claim, ticket->agent, ticket->base, ticket);
    }
    ticket->failure.status = PDK_OK;
    if (!keep_path(&ticket->path, strdup(ticket->base)) ||
        (!ticket->steps_aside && !keep_path(&ticket->ahead, strdup(ticket->base)))) {
        fail(ticket, PDK_NO_MEMORY, "out of memory");
        finish(ticket);
    } else if (!name_draw_mark(&ticket->mark)) {
        fail(ticket, PDK_UNIMPLEMENTED, "the system gives no random bytes");
        finish(ticket);
    } else {
        go(ticket, ticket->steps_aside ? TICKET_WATCH : TICKET_CREATE);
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

static void watch_twins(struct ticket *ticket)
{
    ticket->twins_watched = true;
    for (size_t i = 0; i < ticket->node_count && ticket_holds(ticket); i++) {
        if (strcmp(ticket->nodes[i], ticket->path) != 0) {
            send_read(ticket, PDK_OP_CHILDREN, ticket->nodes[i], true, on_twin_watched);
        }
    }
}

static void hear_timer(struct ticket *ticket)
{
    if (ticket->stalled) {
        go(ticket, ticket->phase);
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
        go(ticket, TICKET_LOOK);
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
    return strcmp(path, ticket->path) == 0;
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
        look_again(ticket, event->type == PDK_EVENT_DELETED);
    } else if (ticket->survey && strcmp(event->path, ticket->base) == 0) {
        go(ticket, TICKET_LOOK); /* The listing's watch is used up. */
    } else if (ticket_holds(ticket) && is_own_node(ticket, event->path)) {
        if (event->type == PDK_EVENT_DELETED) {
            lose_node(ticket);
        } else if (ticket->phase == TICKET_HOLD) {
            ticket->twins_watched = false;
            go(ticket, TICKET_VERIFY);
        }
    }
}

void ticket_free(struct ticket *ticket)
{
    free(ticket->path);
    free(ticket->ahead);
    free(ticket->marked_label);
    forget_nodes(ticket);
}

void ticket_guard(const struct ticket *ticket, struct guard *guard)
{
    guard_init(guard, ticket->base, ticket->token, ticket->session_id);
    if (is_simple(ticket)) {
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
