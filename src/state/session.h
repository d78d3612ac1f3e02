/* The table of sessions. */
#pragma once

#include "state/core.h"

struct session {
    struct table_link link;
    struct state_session shown;
    struct list ephemerals; /* of struct lifetime */
    size_t ephemeral_count, ephemeral_path_bytes;
};

struct session *session_find(const struct state *state, int64_t id);
/* Adds the session, or overwrites the one with its id. */
struct session *session_put(struct state *state, const struct state_session *shown);
/* It must own no node. */
void session_remove(struct state *state, struct session *session);

/* WIRE_OK if the caller is the session's present owner. */
enum wire_error session_check_owner(const struct session *session, const struct state_caller *caller);
uint64_t session_digest(const struct session *session);

/* An id is a server's byte on top of a number. */
enum { SESSION_NUMBER_BITS = 56 };
#define SESSION_NUMBER_MASK ((UINT64_C(1) << SESSION_NUMBER_BITS) - 1)
