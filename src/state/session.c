#include "state/session.h"

#include "state/hash.h"

#include <openssl/crypto.h>
#include <stdlib.h>

enum { IDS_PER_MS_BITS = 16 };

struct session *session_find(const struct state *state, int64_t id)
{
    uint64_t hash = table_hash_number((uint64_t)id);
    for (struct table_link *link = table_first(&state->sessions, hash); link; link = table_next(link)) {
        struct session *session = CONTAINER_OF(link, struct session, link);
        if (session->shown.id == id) {
            return session;
        }
    }
    return NULL;
}

uint64_t session_digest(const struct session *session)
{
    const struct state_session *shown = &session->shown;
    uint64_t words[] = {(uint64_t)shown->id, (uint32_t)shown->timeout_ms, shown->resume_count,
                        hash_bytes(slice_of(shown->password, sizeof shown->password), 0)};
    return hash_words(words, ARRAY_COUNT(words));
}

struct session *session_put(struct state *state, const struct state_session *shown)
{
    struct session *session = session_find(state, shown->id);
    if (session) {
        state->digest_sum -= session_digest(session);
    } else {
        session = must_zalloc(sizeof *session);
        table_insert(&state->sessions, &session->link, table_hash_number((uint64_t)shown->id));
    }
    session->shown = *shown;
    state->digest_sum += session_digest(session);
    return session;
}

void session_remove(struct state *state, struct session *session)
{
    ASSERT(list_empty(&session->ephemerals));
    state->digest_sum -= session_digest(session);
    table_remove(&state->sessions, &session->link);
    free(session);
}

enum wire_error session_check_owner(const struct session *session, const struct state_caller *caller)
{
    if (session == NULL) {
        return WIRE_SESSION_EXPIRED;
    }
    return session->shown.resume_count == caller->resume_count ? WIRE_OK : WIRE_SESSION_MOVED;
}

/* The number follows the clock, as ZooKeeper's does, so that an ensemble that starts afresh or from a backup
 * does not give out ids that clients still hold. It never follows the clock backwards. */
static int64_t next_id(struct state *state, uint64_t server_id, int64_t time_ms)
{
    uint64_t by_clock = ((uint64_t)time_ms << IDS_PER_MS_BITS) & SESSION_NUMBER_MASK;
    for (;;) {
        state->last_session_number = MAX(state->last_session_number + 1, by_clock);
        uint64_t number = state->last_session_number & SESSION_NUMBER_MASK;
        int64_t id = (int64_t)(server_id << SESSION_NUMBER_BITS | number);
        if (number != 0 && session_find(state, id) == NULL) {
            return id;
        }
    }
}

const struct state_session *state_open_session(struct state *state, const struct state_context *context,
                                               uint64_t server_id, int32_t timeout_ms,
                                               const uint8_t password[WIRE_PASSWORD_BYTES])
{
    struct state_session shown = {.id = next_id(state, server_id, context->time_ms),
                                  .timeout_ms = timeout_ms};
    memcpy(shown.password, password, sizeof shown.password);
    state->zxid++; /* It takes a zxid, though it changes no node. */
    return &session_put(state, &shown)->shown;
}

bool state_password_fits(const struct state *state, int64_t id, struct slice password)
{
    const struct session *session = session_find(state, id);
    return session && password.len == WIRE_PASSWORD_BYTES &&
           CRYPTO_memcmp(password.data, session->shown.password, WIRE_PASSWORD_BYTES) == 0;
}

const struct state_session *state_resume_session(struct state *state, int64_t id, int32_t timeout_ms,
                                                 struct slice password)
{
    if (!state_password_fits(state, id, password) ||
        state_session_is_evicted(state_find_session(state, id))) {
        return NULL;
    }
    struct state_session resumed = session_find(state, id)->shown;
    resumed.resume_count++;
    resumed.timeout_ms = timeout_ms;
    return &session_put(state, &resumed)->shown;
}

bool state_evict_session(struct state *state, int64_t id)
{
    const struct state_session *session = state_find_session(state, id);
    if (session == NULL || state_session_is_evicted(session)) {
        return false;
    }
    struct state_session evicted = *session;
    evicted.resume_count = UINT32_MAX;
    (void)session_put(state, &evicted);
    return true;
}

const struct state_session *state_find_session(const struct state *state, int64_t id)
{
    const struct session *session = session_find(state, id);
    return session ? &session->shown : NULL;
}

void state_each_session(const struct state *state,
                        void (*visit)(void *arg, const struct state_session *session), void *arg)
{
    TABLE_EACH (link, &state->sessions) {
        visit(arg, &CONTAINER_OF(link, struct session, link)->shown);
    }
}

const struct state_session *state_next_in_slot(const struct state *state, uint32_t slot,
                                               const struct state_session *after)
{
    struct table_link *link =
        table_walk_slot(&state->sessions, STATE_SESSION_SLOTS, slot,
                        after ? &CONTAINER_OF(after, struct session, shown)->link : NULL);
    return link ? &CONTAINER_OF(link, struct session, link)->shown : NULL;
}
