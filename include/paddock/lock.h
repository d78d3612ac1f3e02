/* Locks and semaphores. recipes.h has the rules that all recipes share.
 *
 * A pdk_lock names a lock, and any number of threads may share it. They exclude each other just as processes
 * do. A pdk_grant is one holding of it. */
#pragma once

#include <paddock/client.h>

typedef struct pdk_lock pdk_lock;
typedef struct pdk_grant pdk_grant;

typedef enum pdk_lock_kind {
    PDK_LOCK_MUTEX = 1,  /* fair; a release wakes one waiter. Curator's InterProcessMutex. */
    PDK_LOCK_SIMPLE,     /* one ephemeral node at the path itself; a release wakes every waiter */
    PDK_LOCK_READ_WRITE, /* fair; Curator's InterProcessReadWriteLock */
    PDK_LOCK_SEMAPHORE   /* fair; Curator's InterProcessSemaphoreV2 */
} pdk_lock_kind;

typedef enum pdk_hold {
    PDK_HOLD_SURE = 1,
    PDK_HOLD_IN_DOUBT, /* out of touch with the servers: pause. It becomes sure again, or lost. */
    PDK_HOLD_LOST      /* the session or the node is gone for good, and another may hold the lock */
} pdk_hold;

/* Tells that the grant with this token has changed. A call may be under way while the grant is released. */
typedef void (*pdk_hold_cb)(void *arg, int64_t token, pdk_hold hold);

/* Start from pdk_lock_options_of, then set fields. pdk_lock_open copies it all. */
typedef struct pdk_lock_options {
    size_t size; /* of this struct as the caller was compiled */
    pdk_lock_kind kind;
    int32_t leases;    /* a semaphore's size, on which all its users must agree */
    const char *path;  /* missing ancestors are made as containers */
    const char *label; /* shown to those who list the lock; "<host name>:<process id>" */
    pdk_hold_cb callback;
    void *arg;
} pdk_lock_options;

static inline pdk_lock_options pdk_lock_options_of(pdk_lock_kind kind, const char *path)
{
    pdk_lock_options options;
    memset(&options, 0, sizeof options);
    options.size = sizeof options;
    options.kind = kind;
    options.path = path;
    return options;
}

/* Sends nothing. */
PDK_API pdk_status pdk_lock_open(pdk_client *client, const pdk_lock_options *options, pdk_lock **lock);

/* Makes every pdk_lock_acquire on this handle give PDK_CANCELLED: those that wait now, and all later ones.
 * Grants are untouched. */
PDK_API void pdk_lock_cancel(pdk_lock *lock);

/* Releases and frees any grants that remain, without waiting for the server. */
PDK_API void pdk_lock_close(pdk_lock *lock);

enum {
    PDK_ACQUIRE_TRY = 1 << 0,   /* give PDK_TAKEN rather than wait for another contender */
    PDK_ACQUIRE_SHARED = 1 << 1 /* the read side of a read-write lock */
};

/* Blocks until the lock is granted. A waiter keeps its place across reconnects, and queues again after a lost
 * session. After a failure, such as PDK_TIMEOUT or PDK_UNREACHABLE at the deadline, `*grant` is NULL and no
 * node stays behind.
 *
 * All kinds but the semaphore are reentrant: a thread that holds the lock through this handle gets the same
 * grant again at once, or PDK_LOCK_LOST if that is lost, and releases it as often as it got it. A writer may
 * also take the read side and then let go of the write side. A reader that asks for the write side would wait
 * for itself, and gets PDK_INVALID. Each grant of a semaphore is one lease. */
PDK_API pdk_status pdk_lock_acquire(pdk_lock *lock, unsigned flags, pdk_deadline deadline, pdk_grant **grant);

/* The last release frees the grant, and waits until its node is gone; a deadline in the past does not wait.
 * PDK_LOCK_LOST says that the lock had been lost. Only the thread that acquired a reentrant lock may release
 * it: any other gets PDK_INVALID, and changes nothing. Takes NULL. */
PDK_API pdk_status pdk_grant_release(pdk_grant *grant, pdk_deadline deadline);

/* The fencing token, above 0. An exclusive grant's is above that of every grant before it and below that of
 * every later one, its holder's own read side aside. It is the zxid that created the node. */
PDK_API int64_t pdk_grant_token(const pdk_grant *grant);

/* How things stand now. It reads the clock too, so a process that was frozen does not wake up sure. */
PDK_API pdk_hold pdk_grant_hold(const pdk_grant *grant);

/* Before this moment the servers will not give the lock to another, unless someone deletes its node. It moves
 * on while there is contact, and is 0 once the lock is lost. See pdk_session_alive_until for its limits. */
PDK_API pdk_deadline pdk_grant_safe_until(const pdk_grant *grant);

/* The grant's node, as against its twins. It is lent until the last release. */
PDK_API const char *pdk_grant_path(const pdk_grant *grant);

/* Runs `ops` as a multi that lands only while the lock is held, and otherwise gives PDK_LOCK_LOST. `result`
 * is as for pdk_call, with one more part at the end, for the guard. */
PDK_API pdk_status pdk_grant_multi(const pdk_grant *grant, const pdk_op *ops, size_t op_count,
                                   pdk_deadline deadline, pdk_result **result);

/* Looking at a lock or an election from outside. */

typedef enum pdk_role {
    PDK_ROLE_OTHER, /* a name that no known recipe makes, or an ephemeral node that is no simple lock */
    PDK_ROLE_MUTEX, /* also kazoo's Lock and WriteLock */
    PDK_ROLE_SIMPLE,
    PDK_ROLE_READER,
    PDK_ROLE_WRITER,
    PDK_ROLE_LEASE,
    PDK_ROLE_CANDIDATE
} pdk_role;

/* A name such as "reader". Never NULL. */
PDK_API const char *pdk_role_name(pdk_role role);

typedef struct pdk_contender {
    const char *path;
    const char *label; /* the node's data, up to any NUL */
    pdk_role role;
    bool holds;
    pdk_stat stat; /* czxid is its token, ephemeral_owner its session, ctime_ms when it asked */
} pdk_contender;

typedef struct pdk_contenders {
    size_t count;
    const pdk_contender *const *items; /* holders first, then the queue in order */
} pdk_contenders;

/* Copies who holds and who waits for the lock or election at `path`, whichever kind it is, and whether ours,
 * Curator's or kazoo's. A missing node has no contenders. A node that may not be read has an empty label and
 * a zero stat. It takes several reads, so it is a picture for people, and no ground for exclusion. */
PDK_API pdk_status pdk_lock_list(pdk_client *client, const char *path, pdk_deadline deadline,
                                 pdk_contenders **contenders);
