/* Answers the requests of one connection that need no log entry: reads, watches, auth, backups, manage. */
#pragma once

#include "service/auth.h"
#include "service/turns.h"
#include "service/watches.h"

struct responder *responder_new(struct endpoint *endpoint, struct auth *auth, struct watcher *watcher,
                                struct inquiries *inquiries, struct turns *turns);
void responder_free(struct responder *responder);
/* Writes the reply, from the state as it is now. */
void responder_answer(struct responder *responder, const struct request *request);
/* Whether that reply would be true although a session's end is applied only in part. */
bool responder_outlasts(const struct responder *responder, const struct request *request, int64_t session_id);
/* About how long that reply would be. */
size_t responder_reply_size(const struct responder *responder, const struct request *request);
/* For an `exists`. If it brings a question about a lock, this is true until the members have answered. They
 * are asked once it `is_next`, with no request ahead of it. */
bool responder_awaits_members(struct responder *responder, const struct request *request, bool is_next);
/* For a `manage` that is next. It does all but the reply, and is false while that must wait. */
bool responder_manage(struct responder *responder, const struct request *request);
