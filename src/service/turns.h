/* Locks that change hands without waiting for the disk, as docs/turns.md describes. The queue is in the
 * state. Here is what only this server knows: which of its clients' tickets have the turn ahead of the log.
 */
#pragma once

#include "service/tracker.h"
#include "service/watches.h"

struct turns *turns_new(struct service_context *context, struct tracker *tracker, struct watches *watches);
/* For when changes were missed, and no connection is left. */
void turns_forget(struct turns *turns);
void turns_free(struct turns *turns);

/* The state's news. */
void turns_note_change(struct turns *turns, const struct state_change *change);
void turns_note_turn(struct turns *turns, struct slice path);

/* `note` is a peer's, and lent. */
void turns_hear_note(struct turns *turns, struct slice note);
/* Acts on the notes whose zxids are applied. Call it between writes. */
void turns_run(struct turns *turns);

/* Whether an `exists` of that path has to wait, since turns are about to be switched on for it. */
bool turns_are_awaited(struct turns *turns, struct slice path);
/* For an `exists` of a path that has no node. WIRE_NO_NODE also if the path has nothing to do with turns. */
enum wire_error turns_exists(struct turns *turns, const struct state_caller *caller, struct slice path,
                             struct wire_stat *stat);
/* 0 unless the path is the turn of a ticket that exists, and if `session_id` is not 0, is that session's. */
int64_t turns_ticket_czxid(const struct turns *turns, struct slice path, int64_t session_id);
/* Whether that ticket's place is gone by now, with all ahead of it. */
bool turns_have_passed(const struct turns *turns, struct slice path, int64_t czxid);

/* Before each write of that session is proposed. */
void turns_before_write(struct turns *turns, const struct state_caller *caller);
/* The ticket's session has asked to delete that turn, and all its earlier requests are answered. True if
 * the turn has been passed on, and the lock can do without that delete for a moment. */
bool turns_release(struct turns *turns, struct slice path);
/* Whether the write makes a ticket that will have a long wait anyway. */
bool turns_joins_long_queue(const struct turns *turns, const struct request *request);
