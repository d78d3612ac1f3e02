/* What the files of a ticket share. Its owner needs only ticket.h. */
#pragma once

#include "recipes/ticket.h"

#include <stdlib.h>

static inline bool ticket_is_simple(const struct ticket *ticket)
{
    return ticket->role == PDK_ROLE_SIMPLE;
}

static inline bool ticket_keep_path(char **slot, char *path)
{
    if (path) {
        free(*slot);
        *slot = path;
    }
    return path != NULL;
}

static inline bool ticket_bears_our_mark(const struct ticket *ticket, const char *text)
{
    return text && strncmp(text, ticket->mark.text, LOCK_MARK_BYTES) == 0;
}

/* ticket.c */
void ticket_forget_nodes(struct ticket *ticket);
void ticket_stall(struct ticket *ticket);
void ticket_finish(struct ticket *ticket);
void ticket_fail(struct ticket *ticket, pdk_status status, const char *text);
void ticket_give_up(struct ticket *ticket, pdk_status status, const char *text);
void ticket_lose_node(struct ticket *ticket);
void ticket_lose_session(struct ticket *ticket);
void ticket_handle_error(struct ticket *ticket, const pdk_result *result);
void ticket_retry_or_finish(struct ticket *ticket, const pdk_result *result);
void ticket_wake_at(struct ticket *ticket, pdk_deadline when);
void ticket_grant(struct ticket *ticket);
/* Its nodes are all there, and watched. */
void ticket_grant_verified(struct ticket *ticket);
void ticket_send_read(struct ticket *ticket, pdk_op_kind kind, const char *path, bool watch,
                      pdk_result_cb answered);
void ticket_go(struct ticket *ticket, enum ticket_phase phase);

/* ticket_acl.c */
/* Gives the creates the ACL that is guessed, if one is. False if they will wait for a read of the ACL. */
bool ticket_guess_acl(struct ticket *ticket, pdk_op *creates, size_t count);
/* Right after the create is submitted. */
void ticket_check_acl(struct ticket *ticket);

/* ticket_make.c */
void ticket_take_simple(struct ticket *ticket);
void ticket_send_create(struct ticket *ticket);
void ticket_on_synced(void *arg, const pdk_result *result);
void ticket_on_searched(void *arg, const pdk_result *result);
void ticket_on_adopted(void *arg, const pdk_result *result);

/* ticket_turn.c */
void ticket_ask_turn(struct ticket *ticket);
/* Right after the create is submitted. It may set `by_mark`, and then the TURN phase has nothing to send. */
void ticket_ask_by_mark(struct ticket *ticket);
bool ticket_is_named_by_mark(const struct ticket *ticket, const char *path);
void ticket_hear_turn(struct ticket *ticket, const pdk_event *event);
/* False if its nodes have to be deleted as Curator does it. */
bool ticket_release_turn(struct ticket *ticket);

/* ticket_wait.c */
void ticket_on_listed(void *arg, const pdk_result *result);
void ticket_look_again(struct ticket *ticket, bool ahead_is_gone);
void ticket_on_watched(void *arg, const pdk_result *result);
