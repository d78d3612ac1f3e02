/* A ticket's wait for its turn. */
#include "recipes/ticket_phases.h"

enum { KAZOO_READER_PATIENCE_MS = 1000 };

static void wait_for(struct ticket *ticket, const char *name)
{
    if (ticket->only_try) {
        ticket_give_up(ticket, PDK_TAKEN, "it is taken");
    } else if (!name) { /* The listing has set a watch. */
        ticket_go(ticket, ticket_keep_path(&ticket->ahead, strdup(ticket->base)) ? TICKET_WAIT : TICKET_LOOK);
    } else if (ticket_keep_path(&ticket->ahead, recipe_join_path(ticket->base, name))) {
        ticket_go(ticket, TICKET_WATCH);
    } else {
        ticket_stall(ticket);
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
        ticket_wake_at(ticket, now + KAZOO_READER_PATIENCE_MS + ticket->aside_ms);
    } else if (now >= ticket->due_at) {
        ticket->aside_since = now;
        ticket->steps_aside = ticket_keep_path(&ticket->ahead, recipe_join_path(ticket->base, kazoo_reader));
        ticket_give_up(ticket, PDK_LOCK_LOST, "it made way for a reader");
        return true;
    }
    return false;
}

static void on_viewed(void *arg, const struct view *view)
{
    struct ticket *ticket = arg;
    ticket->survey = NULL;
    if (view->failure) {
        ticket_handle_error(ticket, view->failure);
    } else if (view->outdated) {
        ticket_go(ticket, TICKET_LOOK);
    } else if (!view->nearest) {
        ticket_grant(ticket);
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

void ticket_on_listed(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (ticket->phase != TICKET_LOOK || ticket->survey) {
        return;
    }
    if (result->status != PDK_OK && result->status != PDK_NO_NODE) {
        ticket_handle_error(ticket, result);
        return;
    }
    size_t own = 0;
    for (size_t i = 0; i < result->name_count; i++) {
        own += ticket_bears_our_mark(ticket, result->names[i]);
    }
    if (own < ticket->node_count) {
        ticket_lose_node(ticket);
    } else if (ticket->counter_ended && !counter_is_ended(ticket, &result->stat)) {
        ticket_give_up(ticket, PDK_LOCK_LOST, "its sequence numbers have started anew");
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
        ticket_grant(ticket);
    } else {
        wait_for(ticket, NULL);
    }
}

static void on_twin_checked(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (ticket->phase == TICKET_VERIFY && !ticket->granted && result->status != PDK_OK) {
        ticket_go(ticket, TICKET_LOOK);
    }
}

/* Another library's waiter has passed us if a twin was deleted. The answers come before the one that grants.
 */
static void verify_with_twins(struct ticket *ticket)
{
    ticket->phase = TICKET_VERIFY;
    for (size_t i = 0; i < ticket->node_count && ticket->phase == TICKET_VERIFY; i++) {
        if (strcmp(ticket->nodes[i], ticket->path) != 0) {
            ticket_send_read(ticket, PDK_OP_EXISTS, ticket->nodes[i], false, on_twin_checked);
        }
    }
    if (ticket->phase == TICKET_VERIFY) {
        ticket_go(ticket, TICKET_VERIFY);
    }
}

/* That the node ahead is gone does not say whether it held the lock or gave up. So unless it was the only
 * one, it takes a listing to know that none is left. */
void ticket_look_again(struct ticket *ticket, bool ahead_is_gone)
{
    if (ticket->queued) {
        if (ahead_is_gone && ticket->ahead_is_all && !ticket->watches_base) {
            verify_with_twins(ticket);
        } else {
            ticket_go(ticket, TICKET_LOOK);
        }
        return;
    }
    if (ticket->steps_aside) {
        ticket->steps_aside = false;
        ticket->aside_ms = pdk_after_ms(0) - ticket->aside_since;
    }
    ticket_go(ticket, TICKET_CREATE);
}

void ticket_on_watched(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (ticket->phase != TICKET_WATCH) {
        return;
    }
    if (result->status == PDK_NO_NODE) {
        ticket_look_again(ticket, true);
    } else if (result->status == PDK_NO_AUTH && !ticket_is_simple(ticket)) {
        ticket->watches_base = true;
        ticket_look_again(ticket, false);
    } else if (result->status != PDK_OK) {
        ticket_handle_error(ticket, result);
    } else if (ticket_is_simple(ticket) && result->stat.ephemeral_owner == 0) {
        ticket_give_up(ticket, PDK_NODE_EXISTS, "a node that is not ephemeral is in its place");
    } else if (ticket->only_try) {
        ticket_give_up(ticket, PDK_TAKEN, "it is taken");
    } else {
        ticket_go(ticket, TICKET_WAIT);
    }
}
