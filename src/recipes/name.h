/* The names of our contenders' nodes. wire/lock_name.h reads them, and those of Curator and kazoo.
 *
 * A contender's name ends in a marker and the server's ten digits, and we order all by the digits. But
 * Curator's mutex, its read-write lock and kazoo each see only their own markers. So a lock's node has two
 * twins, which bear the other two markers. One multi makes all three, so their numbers are neighbours and
 * every library sees the same order:
 *
 *     _c_UUID-lock-0000000007    _c_UUID-twin-__WRIT__0000000008    _c_UUID-twin-__lock__0000000009
 *
 * We ourselves pass over twins. */
#pragma once

#include "wire/lock_name.h"

#include <paddock/lock.h>

enum { TWINS = 2 };

/* Curator's protection prefix, "_c_<UUID>-", by which a client knows its own node after a lost reply. */
struct mark {
    char text[LOCK_MARK_BYTES + 1];
};

/* False if the system has no random bytes to give. */
bool name_draw_mark(struct mark *mark);

/* What stands between our mark and the digits. Node 0 is the contender, and the others are its twins. */
const char *name_marker(pdk_role role, size_t node);

/* Takes a path too. */
struct lock_name name_parse(const char *name);
