/* A ticket inherits the lock's ACL, which would cost a round trip before each create. So one that takes turns
 * uses the ACL that the last ticket saw, and reads it again behind the create. That answer comes before any
 * that could grant the lock. If the ACL has changed, the ticket leaves, and its owner queues again. */
#include "recipes/ticket_phases.h"

/* Later on the lock's node may have been reaped, and a wrong guess costs two commits. */
enum { GUESS_MS_MAX = 10000 };

struct acl_guess {
    pdk_deadline good_until;
    size_t count;
    pdk_acl entries[]; /* and then their texts */
};

/* NULL if memory ran out, which only costs the round trip. */
static struct acl_guess *copy_acl(const pdk_acl *acl, size_t count)
{
    size_t bytes = sizeof(struct acl_guess) + count * sizeof *acl;
    for (size_t i = 0; i < count; i++) {
        bytes += strlen(acl[i].scheme) + 1 + strlen(acl[i].id) + 1;
    }
    struct acl_guess *guess = malloc(bytes);
    if (guess == NULL) {
        return NULL;
    }
    guess->count = count;
    char *text = (char *)(guess->entries + count);
    for (size_t i = 0; i < count; i++) {
        char *id = stpcpy(text, acl[i].scheme) + 1;
        guess->entries[i] = (pdk_acl){acl[i].perms, text, id};
        text = stpcpy(id, acl[i].id) + 1;
    }
    return guess;
}

static bool is_right(const struct acl_guess *guess, const pdk_result *result)
{
    bool same = result->status == PDK_OK && result->acl_count == guess->count;
    for (size_t i = 0; same && i < guess->count; i++) {
        const pdk_acl *ours = &guess->entries[i], *its = &result->acl[i];
        same = ours->perms == its->perms && strcmp(ours->scheme, its->scheme) == 0 &&
               strcmp(ours->id, its->id) == 0;
    }
    return same;
}

static void on_acl_read(void *arg, const pdk_result *result)
{
    struct ticket *ticket = arg;
    if (ticket->acl && !is_right(ticket->acl, result)) {
        free(ticket->acl);
        ticket->acl = NULL;
        ticket_leave(ticket);
    } else if (!ticket->acl && result->status == PDK_OK &&
               client_inherits_unchanged(ticket->agent->client, result->acl, result->acl_count)) {
        ticket->acl = copy_acl(result->acl, result->acl_count);
    }
    if (ticket->acl) {
        ticket->acl->good_until = pdk_after_ms(GUESS_MS_MAX);
    }
}

void ticket_guess_acl(struct ticket *ticket, pdk_op *creates, size_t count)
{
    if (ticket->acl && pdk_after_ms(0) > ticket->acl->good_until) {
        free(ticket->acl);
        ticket->acl = NULL;
    }
    for (size_t i = 0; ticket->acl && i < count; i++) {
        creates[i].acl = ticket->acl->entries;
        creates[i].acl_count = ticket->acl->count;
    }
}

void ticket_check_acl(struct ticket *ticket)
{
    if (ticket->acl || ticket->by_turn) {
        pdk_op op = pdk_op_of(PDK_OP_GET_ACL, ticket->base);
        agent_submit(ticket->agent, &op, ticket->deadline, on_acl_read, ticket);
    }
}
