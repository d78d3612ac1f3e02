/* A ticket inherits the lock's ACL, which would cost a round trip before each create. So one that takes turns
 * uses the ACL that the last ticket saw, and reads it again behind the create. That answer comes before any
 * that could grant the lock. If the ACL has changed, the ticket leaves, and its owner queues again. */
#include "recipes/ticket_phases.h"

/* Later on the lock's node may have been reaped, and a wrong guess costs two commits. */
enum { GUESS_MS_MAX = 10000 };

static const struct block_shape entry_shape = {
    sizeof(pdk_acl), {offsetof(pdk_acl, scheme), offsetof(pdk_acl, id)}, .text_count = 2};

static bool is_right(const struct block_list *acl, const pdk_result *result)
{
    bool same = result->status == PDK_OK && result->acl_count == acl->count;
    for (size_t i = 0; same && i < acl->count; i++) {
        const pdk_acl *ours = acl->items[i], *its = &result->acl[i];
        same = ours->perms == its->perms && strcmp(ours->scheme, its->scheme) == 0 &&
               strcmp(ours->id, its->id) == 0;
    }
    return same;
}

static void on_acl_read(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    struct acl_guess *guess = &ticket->guess;
    guess->good_until = pdk_after_ms(GUESS_MS_MAX);
    if (guess->acl && !is_right(guess->acl, result)) {
        free(guess->acl);
        guess->acl = NULL;
        ticket_leave(ticket);
    } else if (!guess->acl && result->status == PDK_OK &&
               client_inherits_unchanged(ticket->agent->client, result->acl, result->acl_count)) {
        /* If memory runs out, that only costs the round trip. */
        guess->acl = block_copy_array(&entry_shape, result->acl, result->acl_count);
    }
}

bool ticket_guess_acl(struct ticket *ticket, pdk_op *creates, size_t count)
{
    struct acl_guess *guess = &ticket->guess;
    if (pdk_after_ms(0) > guess->good_until) {
        free(guess->acl);
        guess->acl = NULL;
    }
    for (size_t i = 0; guess->acl && i < count; i++) {
        creates[i].acl = guess->acl->items[0];
        creates[i].acl_count = guess->acl->count;
    }
    return guess->acl || !client_inherits(ticket->agent->client);
}

void ticket_check_acl(struct ticket *ticket)
{
    if (ticket->guess.acl || (ticket->by_turn && client_inherits(ticket->agent->client))) {
        pdk_op op = pdk_op_of(PDK_OP_GET_ACL, ticket->base);
        agent_submit(ticket->agent, &op, ticket->deadline, on_acl_read, ticket);
    }
}
