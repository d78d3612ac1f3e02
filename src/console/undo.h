/* Putting a subtree back as it was before a write: from a call's arguments to a series of requests, and from
 * their replies to an answer. */
#pragma once

#include "console/sessions.h"
#include "console/views.h"

struct console_undo;

/* {path, before}, and for one that writes {confirm}, as its preview gave that. Returns what is wrong with the
 * arguments, or NULL. Either way the caller frees the undo, which borrows from them. */
const char *console_undo_read(const json_t *arguments, bool writes, struct console_undo **undo);
/* It may be NULL. */
void console_undo_free(struct console_undo *undo);

/* Lent until the reply is taken. */
struct wire_request console_undo_request(const struct console_undo *undo);
/* Whether it has begun to write. From then on it takes every reply, and before that only those that have a
 * caller and no error. */
bool console_undo_is_writing(const struct console_undo *undo);
/* NULL if there is more to do. */
json_t *console_undo_take(struct console_undo *undo, const struct viewer *viewer,
                          struct console_reply *reply);

/* Whether console_undo_plan must come before the next request. */
bool console_undo_needs_plan(const struct console_undo *undo);
/* It takes long and touches nothing but the undo, so call it off the loop. */
void console_undo_plan(struct console_undo *undo);
