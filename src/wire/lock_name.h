/* What the name of a lock's child says, as libpaddock, Curator and kazoo write them.
 *
 * A contender's name ends in a marker and the server's ten digits. libpaddock and Curator start it with a
 * mark, and kazoo with 32 hex digits. libpaddock adds twins under the other libraries' markers. */
#pragma once

#include "base/slice.h"

enum {
    LOCK_SEQUENCE_DIGITS = 10,
    LOCK_SEQUENCE_LAST = INT32_MAX, /* where a parent's counter stops; all later children share it */
    LOCK_MARK_BYTES = 40,           /* Curator's protection prefix, "_c_<UUID>-" */
};

/* The two children of a semaphore of ours or Curator's. */
#define SEMAPHORE_GATE "locks"
#define SEMAPHORE_LEASES "leases"
/* kazoo keeps the leases in the semaphore's own node, and the gate beside it, with this after its name. */
#define SEMAPHORE_KAZOO_GATE_SUFFIX "-__lock__"

/* The same numbers as pdk_role. */
enum lock_role { LOCK_OTHER, LOCK_MUTEX, LOCK_SIMPLE, LOCK_READER, LOCK_WRITER, LOCK_LEASE, LOCK_CANDIDATE };

/* When a contender asked for its lock, and when it got it. On the clock of ctime; 0 if unknown. */
struct grant {
    int64_t asked_ms, granted_ms;
};

struct lock_name {
    bool numbered; /* unless it is, all the rest is zero */
    uint64_t number;
    enum lock_role role;
    bool marked, twin, by_kazoo;
    bool unmistakable; /* only a recipe would write it */
};

/* The server's number at the end of a name or a path, or -1. */
static inline int64_t lock_name_number(struct slice name)
{
    uint64_t number;
    bool has_number =
        name.len >= LOCK_SEQUENCE_DIGITS &&
        slice_parse_decimal(slice_from(name, name.len - LOCK_SEQUENCE_DIGITS), INT64_MAX, &number);
    return has_number ? (int64_t)number : -1;
}

struct lock_name lock_name_parse(struct slice name);

/* Programs keep numbered nodes of their own beside locks, but only a recipe's stay for ever by design. */
static inline bool lock_name_contends(struct lock_name name, bool ephemeral)
{
    return name.numbered && !name.twin && (ephemeral || name.unmistakable);
}

/* For a name, or for the data of a simple lock. */
bool lock_has_mark(struct slice text);
bool lock_name_is_kazoo_lease(struct slice name);
/* The marker that libpaddock writes for a role that queues. */
const char *lock_role_marker(enum lock_role role);
const char *lock_role_name(enum lock_role role);

/* If `folder` is named like a semaphore's gate, the semaphore's path; otherwise null. */
struct slice lock_semaphore_of_gate(struct slice folder, bool *by_kazoo);
