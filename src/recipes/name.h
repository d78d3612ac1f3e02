/* The names of contenders' nodes, ours and those of Curator and kazoo.
 *
 * A contender's name ends in a marker and the server's ten digits. The digits alone give the order, so all
 * three can share a queue. Other children of a lock are no contenders. */
#pragma once

#include <paddock/lock.h>

enum { SEQUENCE_DIGITS = 10 };

/* A semaphore's two children. */
#define SEMAPHORE_GATE "locks"
#define SEMAPHORE_LEASES "leases"

/* Curator's protection prefix, "_c_<UUID>-", by which a client knows its own node after a lost reply. */
struct mark {
    char text[41];
};
enum { MARK_LEN = sizeof(struct mark) - 1 };

/* False if the system has no random bytes to give. */
bool name_draw_mark(struct mark *mark);
/* Whether `text`, which may be NULL, starts with anyone's mark. */
bool name_has_mark(const char *text);

/* What stands between our mark and the digits. */
const char *name_marker(pdk_role role);

/* The digits at the end of a name or path, or NULL if it is no contender's. */
const char *name_sequence(const char *name);
/* `name` is a contender's. */
pdk_role name_role(const char *name);
