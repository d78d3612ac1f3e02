/* A ticket's wait and release where the server keeps the queue; see docs/turns.md.
 *
 * The event that brings the turn grants the lock with no further request. So all of the ticket's nodes are
 * watched beforehand: were a twin deleted, another library's waiter could pass us.
 *
 * A lock that has taken a turn before asks by its mark, right behind the create. That saves a round trip, and
 * one watch covers all its nodes. The mark means something only to that server, so after a lost connection or
 * any other surprise the ticket asks again by its nodes' names. */
#include "recipes/ticket_phases.h"
#include "wire/turn.h"

#include <stdlib.h>

/* Whether the answer is one that the phase can go on from. */
static bool is_good(struct ticket *ticket, const pdk_result *result)
{
    if (ticket->phase != TICKET_TURN || ticket->stalled) {
        return false;
    }
    if (result->status == PDK_SESSION_LOST || agent_may_retry(result->status)) {
        ticket_handle_error(ticket, result);
    } else if (result->status != PDK_OK) { /* Curator's way finds out what is the matter. */
        ticket->by_turn = false;
        ticket_go(ticket, TICKET_LOOK);
    }
    return result->status == PDK_OK;
}

static void on_node_watched(void *arg, const pdk_result *result)
{
    (void)is_good(arg, result);
}

static void on_turn_read(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    bool must_wait = result->status == PDK_NO_NODE && ticket->phase == TICKET_TURN && !ticket->stalled;
    if (must_wait && ticket->only_try) {
        ticket_give_up(ticket, PDK_TAKEN, "it is taken");
    } else if (must_wait) {
        ticket_go(ticket, TICKET_WAIT);
    } else if (is_good(ticket, result)) {
        ticket_grant_verified(ticket);
    }
}

static void watch_all(struct ticket *ticket)
{
    for (size_t i = 0; i < ticket->node_count && ticket->phase == TICKET_TURN; i++) {
        ticket_send_read(ticket, PDK_OP_CHILDREN, ticket->nodes[i], true, on_node_watched);
    }
    if (ticket->phase == TICKET_TURN) {
        ticket_send_read(ticket, PDK_OP_EXISTS, ticket->ahead, !ticket->only_try, on_turn_read);
    }
}

static void on_detected(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (is_good(ticket, result) && !ticket->by_turn) {
        ticket->by_turn = true;
        watch_all(ticket);
    }
}

/* Unless the server is known to have turns, the watch waits for that answer: ZooKeeper would keep it for
 * ever. */
void ticket_ask_turn(struct ticket *ticket)
{
    ticket->by_mark = false;
    char *queued = recipe_join_path(ticket->path, &QUEUED_SUFFIX[1]);
    if (queued && ticket_keep_path(&ticket->ahead, recipe_join_path(ticket->path, &TURN_SUFFIX[1]))) {
        ticket_send_read(ticket, PDK_OP_EXISTS, queued, false, on_detected);
        if (ticket->by_turn) {
            watch_all(ticket);
        }
    } else {
        ticket_stall(ticket);
    }
    free(queued);
}

/* Whether the ticket can go on by its mark. It cannot unless the create was answered first, and well. */
static bool mark_is_good(struct ticket *ticket, bool answer_is_good)
{
    ticket->by_mark = ticket->by_mark && ticket->phase == TICKET_TURN;
    if (ticket->by_mark && !answer_is_good) {
        ticket_go(ticket, TICKET_TURN);
    }
    return ticket->by_mark;
}

static void on_mark_detected(void *arg, const pdk_result *result)
{
    (void)mark_is_good(arg, result->status == PDK_OK);
}

static void on_marks_turn_read(void *arg, const pdk_result *result)
{
    if (mark_is_good(arg, result->status == PDK_OK || result->status == PDK_NO_NODE)) {
        on_turn_read(arg, result);
    }
}

/* Not for a candidate, whose watcher would keep the watches of every create that failed. */
void ticket_ask_by_mark(struct ticket *ticket)
{
    if (!ticket->by_turn || !ticket->has_twins || ticket->counter_ended || ticket->phase != TICKET_CREATE ||
        ticket->stalled) {
        return;
    }
    char *mark = recipe_join_path(ticket->base, ticket->mark.text);
    char *queued = mark ? recipe_join_path(mark, &QUEUED_SUFFIX[1]) : NULL;
    if (queued && ticket_keep_path(&ticket->ahead, recipe_join_path(mark, &TURN_SUFFIX[1]))) {
        ticket->by_mark = true;
        ticket_send_read(ticket, PDK_OP_EXISTS, queued, true, on_mark_detected);
        ticket_send_read(ticket, PDK_OP_EXISTS, ticket->ahead, !ticket->only_try, on_marks_turn_read);
    }
    free(queued);
    free(mark);
}

bool ticket_is_named_by_mark(const struct ticket *ticket, const char *path)
{
    return ticket->by_mark && strncmp(path, ticket->ahead, strlen(ticket->ahead) - strlen(TURN_SUFFIX)) == 0;
}

void ticket_hear_turn(struct ticket *ticket, const pdk_event *event)
{
    if (event->type == PDK_EVENT_CREATED) {
        ticket_grant_verified(ticket);
    } else {
        ticket_go(ticket, TICKET_TURN);
    }
}

static void on_released(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (result->status == PDK_OK) {
        ticket_finish(ticket);
    } else if (agent_may_retry(result->status)) {
        ticket_stall(ticket);
    } else { /* Twins may be left, or the session is a new one. */
        ticket->by_turn = false;
        ticket_go(ticket, TICKET_DELETE);
    }
}

bool ticket_release_turn(struct ticket *ticket)
{
    /* After a loss, the owner may not have stopped yet. */
    bool has_stopped = ticket->failure.status == PDK_OK || ticket->failure.status == PDK_TAKEN;
    char *turn = ticket->by_turn && has_stopped ? recipe_join_path(ticket->path, &TURN_SUFFIX[1]) : NULL;
    if (turn == NULL) {
        return false;
    }
    pdk_op op = pdk_op_of(PDK_OP_DELETE, turn);
    agent_submit(ticket->agent, &op, PDK_FOREVER, on_released, ticket);
    free(turn);
    return true;
}
