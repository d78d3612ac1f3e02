/* Making a ticket's nodes, and searching for them after a lost reply. */
#include "recipes/ticket_phases.h"

#include <stdio.h>

/* Where a parent's counter stops. Contenders then all take this number, and their czxids give the order. */
#define SEQUENCE_LAST "2147483647"
/* A downgraded writer's number at the end of the counter: it holds, so it must come before all who wait. */
#define SEQUENCE_BEFORE_LAST "2147483646"

static size_t nodes_wanted(const struct ticket *ticket)
{
    return ticket->has_twins ? 1 + TWINS : 1;
}

/* Takes `path`, which is NULL if memory ran out. */
static bool keep_node(struct ticket *ticket, char *path)
{
    ASSERT(ticket->node_count < ARRAY_COUNT(ticket->nodes));
    ticket->nodes[ticket->node_count] = path;
    ticket->node_count += path != NULL;
    return path != NULL;
}

/* A search has found that our node is not there. Twins may be. */
static void start_over(struct ticket *ticket)
{
    claim_drop(&ticket->claim);
    if (ticket->has_twins && ticket->node_count > 0) {
        ticket_fail(ticket, PDK_LOCK_LOST, "its node was deleted");
        ticket->leaving = true;
        ticket_go(ticket, TICKET_DELETE);
    } else {
        ticket_go(ticket, ticket->leaving ? TICKET_IDLE : TICKET_CREATE);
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
        ticket_go(ticket, TICKET_DELETE);
    } else if (ticket->session_id != result->session_id) {
        ticket_lose_session(ticket);
    } else if (ticket_is_simple(ticket) || ticket->heir_of) {
        ticket_grant(ticket);
    } else if (!ticket->counter_ended && !has_usable_numbers(ticket)) {
        ticket->counter_ended = true;
        ticket_give_up(ticket, PDK_LOCK_LOST, "the sequence numbers are used up");
    } else if (ticket->by_mark) {
        ticket->phase = TICKET_TURN;
    } else if (ticket->may_take_turns && !ticket->counter_ended) {
        ticket_go(ticket, TICKET_TURN);
    } else {
        ticket->by_turn = false;
        ticket_go(ticket, TICKET_LOOK);
    }
}

static bool keep_created(struct ticket *ticket, const pdk_result *result)
{
    bool kept = true;
    for (size_t i = 0; kept && !ticket_is_simple(ticket) && i < nodes_wanted(ticket); i++) {
        kept = keep_node(ticket, strdup((ticket->has_twins ? result->parts[i] : result)->path));
    }
    return kept && (ticket_is_simple(ticket) || ticket_keep_path(&ticket->path, strdup(ticket->nodes[0])));
}

static void on_created(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (result->status == PDK_OK && keep_created(ticket, result)) {
        const pdk_result *made = ticket->has_twins ? result->parts[0] : result;
        if (made->stat.czxid != 0) {
            own_node(ticket, made);
        } else { /* ZooKeeper before 3.9 gives no stat within a multi. */
            ticket_go(ticket, TICKET_ADOPT);
        }
    } else if (result->status == PDK_OK || result->status == PDK_OUTCOME_UNKNOWN) {
        ticket_go(ticket, TICKET_SYNC);
    } else if (ticket->leaving) {
        ticket_finish(ticket);
    } else if (result->status == PDK_NODE_EXISTS && ticket_is_simple(ticket)) {
        ticket_go(ticket, TICKET_WATCH);
    } else if (result->status == PDK_BAD_ARGUMENTS && !ticket_is_simple(ticket) && !ticket->counter_ended) {
        ticket->counter_ended = true; /* Paddock refuses to repeat a number. */
        ticket_go(ticket, TICKET_CREATE);
    } else {
        size_t index;
        ticket_retry_or_finish(ticket, recipe_failed_part(result, &index));
    }
}

/* The simple lock's name is fixed, so its mark goes into the data. */
void ticket_take_simple(struct ticket *ticket)
{
    char *data;
    if (asprintf(&data, "%s%s", ticket->mark.text, ticket->label) < 0) {
        ticket_stall(ticket);
        return;
    }
    ticket_keep_path(&ticket->marked_label, data);
    claim_take(&ticket->claim, slice_of_text(data), NULL, ticket->deadline, on_created);
}

/* Empty if the server is to give it. */
static const char *chosen_number(const struct ticket *ticket)
{
    if (!ticket->heir_of) {
        return ticket->counter_ended ? SEQUENCE_LAST : "";
    }
    const char *writers = ticket->heir_of + strlen(ticket->heir_of) - LOCK_SEQUENCE_DIGITS;
    return strcmp(writers, SEQUENCE_LAST) == 0 ? SEQUENCE_BEFORE_LAST : writers;
}

void ticket_send_create(struct ticket *ticket)
{
    pdk_op parts[1 + TWINS];
    char *paths[1 + TWINS] = {0};
    const char *number = chosen_number(ticket);
    bool named = true;
    ticket->by_mark = false;
    ticket_forget_nodes(ticket);
    for (size_t i = 0; i < nodes_wanted(ticket); i++) {
        char name[2 * LOCK_MARK_BYTES];
        (void)snprintf(name, sizeof name, "%s%s%s", ticket->mark.text, name_marker(ticket->role, i), number);
        paths[i] = recipe_join_path(ticket->base, name);
        named = named && paths[i];
        parts[i] = pdk_op_of(PDK_OP_CREATE, paths[i]);
        parts[i].flags = PDK_EPHEMERAL | (number[0] ? 0U : PDK_SEQUENTIAL);
        parts[i].data = ticket->label;
        parts[i].data_len = strlen(ticket->label);
    }
    if (named) {
        bool knows_acl = ticket_guess_acl(ticket, parts, nodes_wanted(ticket));
        agent_submit_all(ticket->agent, parts, nodes_wanted(ticket), ticket->deadline, on_created, ticket);
        ticket_check_acl(ticket);
        if (knows_acl) {
            ticket_ask_by_mark(ticket);
        }
    } else {
        ticket_stall(ticket);
    }
    for (size_t i = 0; i < ARRAY_COUNT(paths); i++) {
        free(paths[i]);
    }
}

/* Searching for it after a lost reply. */

void ticket_on_synced(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (result->status == PDK_OK) {
        ticket_go(ticket, ticket_is_simple(ticket) ? TICKET_ADOPT : TICKET_SEARCH);
    } else {
        ticket_retry_or_finish(ticket, result);
    }
}

void ticket_on_searched(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (result->status != PDK_OK && result->status != PDK_NO_NODE) {
        ticket_retry_or_finish(ticket, result);
        return;
    }
    ticket_forget_nodes(ticket);
    bool kept = true;
    for (size_t i = 0; kept && i < result->name_count && ticket->node_count < nodes_wanted(ticket); i++) {
        const char *name = result->names[i];
        if (ticket_bears_our_mark(ticket, name)) {
            kept = keep_node(ticket, recipe_join_path(ticket->base, name)) &&
                   (name_parse(name).twin ||
                    ticket_keep_path(&ticket->path, recipe_join_path(ticket->base, name)));
        }
    }
    if (!kept) {
        ticket_stall(ticket);
    } else if (ticket->node_count == nodes_wanted(ticket)) {
        ticket_go(ticket, TICKET_ADOPT);
    } else {
        start_over(ticket);
    }
}

void ticket_on_adopted(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (result->status != PDK_OK && result->status != PDK_NO_NODE) {
        ticket_retry_or_finish(ticket, result);
    } else if (result->status == PDK_OK &&
               (!ticket_is_simple(ticket) || ticket_bears_our_mark(ticket, result->data) ||
                (ticket->queued && result->stat.czxid == ticket->token))) {
        own_node(ticket, result);
    } else {
        start_over(ticket);
    }
}
