/* What every part of libpaddock shares: statuses, error texts and deadlines. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define PDK_API extern "C" __attribute__((visibility("default")))
#else
#define PDK_API extern __attribute__((visibility("default")))
#endif

/* After any failure but PDK_OUTCOME_UNKNOWN, the write was not applied and never will be.
 * Later releases may add statuses, states and event types. */
typedef enum pdk_status {
    PDK_OK = 0,

    /* The server's answers, with ZooKeeper's numbers. */
    PDK_SERVER_ERROR = -1, /* also any answer that is not listed here */
    PDK_ROLLED_BACK = -2,  /* a part of a multi in which another part failed */
    PDK_UNIMPLEMENTED = -6,
    PDK_BAD_ARGUMENTS = -8,
    PDK_NEW_CONFIG_NO_QUORUM = -13,
    PDK_RECONFIG_IN_PROGRESS = -14,
    PDK_NO_NODE = -101,
    PDK_NO_AUTH = -102,
    PDK_BAD_VERSION = -103,
    PDK_NO_CHILDREN_FOR_EPHEMERALS = -108,
    PDK_NODE_EXISTS = -110,
    PDK_NOT_EMPTY = -111,
    PDK_SESSION_LOST = -112,
    PDK_INVALID_ACL = -114,
    PDK_AUTH_FAILED = -115,
    PDK_READ_ONLY = -119,
    PDK_EPHEMERAL_ON_LOCAL_SESSION = -120,
    PDK_NO_WATCHER = -121,
    PDK_RECONFIG_DISABLED = -123,
    PDK_AUTH_REQUIRED = -124,
    PDK_QUOTA_EXCEEDED = -125,
    PDK_THROTTLED = -127,

    /* The library's own. */
    PDK_OUTCOME_UNKNOWN = -1000, /* a write got no answer: it may have been applied, or yet be */
    PDK_TIMEOUT = -1001,         /* the deadline passed */
    PDK_UNREACHABLE = -1002,     /* the deadline passed while no server could be reached */
    PDK_INVALID = -1003,         /* a bad path, option or argument */
    PDK_TOO_LARGE = -1004,
    PDK_BUSY = -1005, /* too much is queued already */
    PDK_NO_MEMORY = -1006,
    PDK_CLOSED = -1007,

    /* The recipes'. */
    PDK_TAKEN = -1100, /* a try found another contender ahead */
    PDK_CANCELLED = -1101,
    PDK_LOCK_LOST = -1102
} pdk_status;

/* A name such as "NoNode". Never NULL. */
PDK_API const char *pdk_status_name(pdk_status status);

/* Why this thread's last failed call failed, as in "create /a/b: parent /a does not exist".
 * Never NULL. The text is lent until the thread's next call to the library. */
PDK_API const char *pdk_error(void);

/* A moment, in milliseconds of CLOCK_MONOTONIC. One deadline can cover several calls. */
typedef int64_t pdk_deadline;

#define PDK_FOREVER INT64_MAX

/* The moment `ms` from now. pdk_after_ms(0) is now. */
PDK_API pdk_deadline pdk_after_ms(int64_t ms);
