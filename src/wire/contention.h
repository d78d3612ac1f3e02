/* Who holds a lock and who waits for it, told from its nodes. The console, the shell and pdk_lock_list all
 * decide it here, each with its own way to read nodes. Running out of memory is a failure like any other. */
#pragma once

#include "base/buf.h"
#include "wire/lock_name.h"
#include "wire/records.h"

enum lock_kind {
    LOCK_KIND_QUEUE, /* numbered ephemeral nodes with names that no known recipe writes */
    LOCK_KIND_MUTEX,
    LOCK_KIND_READ_WRITE,
    LOCK_KIND_SEMAPHORE,
    LOCK_KIND_ELECTION,
    LOCK_KIND_SIMPLE, /* one ephemeral node; its waiters have no nodes, and only watch it */
};

struct contender {
    char *path;
    char *label; /* the data, up to any NUL and without a simple lock's mark; NULL if it may not be read */
    struct wire_stat stat; /* zero then too */
    struct lock_name name;
    enum lock_role role;
    bool gone, holds, has_twins;
    struct grant grant; /* as far as the nodes tell */
};

struct contention {
    char *path;
    enum lock_kind kind;
    struct contender *all; /* the holders, then the waiters in order */
    size_t count, holders;
    /* It has contenders of recipes that do not see each other, so one that seems to wait may hold as well. */
    bool mixed;
};

/* Each function gives false if it failed. */
struct node_source {
    void *arg;
    /* Appends each child's name and a NUL. A node that does not exist leaves both as they are. */
    bool (*list)(void *arg, const char *path, struct wire_stat *stat, struct buf *names);
    /* Has each one filled, or sets its `gone`, or leaves it alone if it may not be read. */
    bool (*read)(void *arg, struct contender *contenders, size_t count);
};

/* For a source. False if memory ran out. */
bool contender_fill(struct contender *contender, const struct wire_stat *stat, struct slice data);

/* Reads the lock at `path`, or the semaphore that has a folder there. Any ephemeral node is taken for a
 * simple lock. False if the source failed or memory ran out. Free the contention either way. */
bool contention_read(const struct node_source *source, const char *path, struct contention *contention);
void contention_free(struct contention *contention);
const char *lock_kind_name(enum lock_kind kind);
