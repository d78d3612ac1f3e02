/* Operations and their results, as plain values. pdk_call and pdk_submit in client.h run them. */
#pragma once

#include <paddock/types.h>

#include <string.h>

typedef struct pdk_watcher pdk_watcher;

typedef struct pdk_stat {
    int64_t czxid, mzxid, pzxid;
    int64_t ctime_ms, mtime_ms; /* since 1970 */
    int64_t ephemeral_owner;
    int32_t version, cversion, aversion;
    int32_t data_length, child_count;
} pdk_stat;

enum {
    PDK_PERM_READ = 1,
    PDK_PERM_WRITE = 2,
    PDK_PERM_CREATE = 4,
    PDK_PERM_DELETE = 8,
    PDK_PERM_ADMIN = 16,
    PDK_PERM_ALL = 31
};

typedef struct pdk_acl {
    int32_t perms;
    const char *scheme, *id;
} pdk_acl;

enum { PDK_ANY_VERSION = -1 };

/* For pdk_op.flags. */
enum {
    PDK_EPHEMERAL = 1 << 0,         /* create */
    PDK_SEQUENTIAL = 1 << 1,        /* create */
    PDK_CONTAINER = 1 << 2,         /* create */
    PDK_PARENTS = 1 << 3,           /* create: make missing ancestors, persistent, with the default ACL */
    PDK_CONTAINER_PARENTS = 1 << 4, /* create: the same, as containers */
    PDK_RECURSIVE = 1 << 5, /* delete: with all below it. Atomic only if a DELETE_SUBTREE can do it. */
    PDK_LOCAL = 1 << 6      /* remove watches: in this client alone, which needs no server */
};

typedef enum pdk_watch_kind {
    PDK_WATCH_ANY = 0,
    PDK_WATCH_DATA,       /* once; set by get, exists and get config */
    PDK_WATCH_CHILDREN,   /* once; set by children */
    PDK_WATCH_PERSISTENT, /* every change to a node or to its list of children */
    PDK_WATCH_RECURSIVE   /* every create, set and delete of a node or of any below it */
} pdk_watch_kind;

/* Each kind with the fields that it reads, [optional ones], and what its result holds. */
typedef enum pdk_op_kind {
    PDK_OP_CREATE = 1,        /* path [data flags acl ttl_ms] -> path, stat */
    PDK_OP_DELETE,            /* path [version flags] */
    PDK_OP_EXISTS,            /* path [watcher] -> stat. The watch is set on PDK_NO_NODE too. */
    PDK_OP_GET,               /* path [watcher] -> data, stat */
    PDK_OP_SET,               /* path data [version] -> stat */
    PDK_OP_CHILDREN,          /* path [watcher] -> names, stat */
    PDK_OP_GET_ACL,           /* path -> acl, stat */
    PDK_OP_SET_ACL,           /* path acl [version] -> stat */
    PDK_OP_SYNC,              /* path */
    PDK_OP_CHECK,             /* path [version] */
    PDK_OP_MULTI,             /* ops (create, delete, set, check), all or none -> parts */
    PDK_OP_MULTI_READ,        /* ops (get, children), on one state of the tree -> parts, each with a status */
    PDK_OP_ADD_WATCH,         /* path watcher watch (persistent or recursive) */
    PDK_OP_REMOVE_WATCHES,    /* path [watch flags]: those of every watcher */
    PDK_OP_EPHEMERALS,        /* path, a plain prefix -> names: the paths of this session's nodes */
    PDK_OP_COUNT_DESCENDANTS, /* path -> number */
    PDK_OP_AUTH,              /* scheme data. Once accepted, it is sent again on every connection. */
    PDK_OP_WHO_AM_I,          /* -> acl: the connection's identities, without perms */
    PDK_OP_GET_CONFIG,        /* [watcher] -> data, stat of /zookeeper/config, whatever the chroot */
    PDK_OP_RECONFIG,          /* joining and leaving, or members; [config_version] -> data, stat */
    PDK_OP_CHILDREN_PAGE, /* path [after prefix limit watcher] -> names, has_more, stat, node_kind, ttl_ms */
    PDK_OP_DELETE_SUBTREE /* path [version]: with all below it, all or none */
} pdk_op_kind;

/* No Stat shows a container or a TTL, so only a server that has pages tells them from a persistent node. */
typedef enum pdk_node_kind {
    PDK_NODE_UNKNOWN = 0, /* not ephemeral */
    PDK_NODE_PERSISTENT,
    PDK_NODE_EPHEMERAL,
    PDK_NODE_CONTAINER,
    PDK_NODE_TTL
} pdk_node_kind;

/* Start from pdk_op_of, then set fields. A call copies all that an op points to before it returns. */
typedef struct pdk_op {
    size_t size; /* of this struct as the caller was compiled, so that later releases can add fields */
    pdk_op_kind kind;
    unsigned flags;
    const char *path;
    const void *data; /* NULL is ZooKeeper's null, which differs from empty */
    size_t data_len;
    int32_t version;
    pdk_watch_kind watch;
    pdk_watcher *watcher;
    const pdk_acl *acl; /* NULL on a create: the client's default, or the nearest ancestor's */
    size_t acl_count;
    int64_t ttl_ms; /* above 0 for a node that goes once it is childless and unchanged for so long */
    const struct pdk_op *ops; /* an array. Parts take no watcher, parents or recursion. */
    union {
        size_t op_count;
        size_t limit; /* of a page's names; 0 for 1,000 */
    };
    const char *scheme;
    union {
        const char *joining; /* a list with commas, as `leaving` and `members` are */
        const char *after;   /* a page begins after this name, which need not exist; NULL for the first */
    };
    union {
        const char *leaving;
        const char *prefix; /* a page has only names that start so; NULL for any */
    };
    const char *members;
    int64_t config_version;
    int64_t session_id; /* any kind: if not 0, give PDK_SESSION_LOST rather than run in another session */
} pdk_op;

/* An op that matches any version, with all else empty. `path` is NULL for kinds without one. */
static inline pdk_op pdk_op_of(pdk_op_kind kind, const char *path)
{
    pdk_op op;
    memset(&op, 0, sizeof op);
    op.size = sizeof op;
    op.kind = kind;
    op.path = path;
    op.version = PDK_ANY_VERSION;
    op.config_version = PDK_ANY_VERSION;
    return op;
}

/* Only the library makes these, and later releases may add fields. What an op does not give is zero. */
typedef struct pdk_result {
    pdk_status status;
    const char *error;  /* as pdk_error gives it; "" on success */
    int64_t session_id; /* the session that the answer came in */
    int64_t zxid;       /* the last change that the server had applied by then */
    const char *path;
    const char *data; /* NULL for null data. A NUL follows it, which `data_len` does not count. */
    size_t data_len;
    pdk_stat stat;            /* within a multi, zero for children, and for a create on older servers */
    const char *const *names; /* in no set order, but a page's are in that of strcmp */
    size_t name_count;
    const pdk_acl *acl;
    size_t acl_count;
    int64_t number;
    /* One for each op. A failed multi has them too: one has the multi's status, the rest PDK_ROLLED_BACK. */
    const struct pdk_result *const *parts;
    size_t part_count;
    bool has_more; /* names follow this page's */
    pdk_node_kind node_kind;
    int64_t ttl_ms;
    int32_t next_sequence; /* with a page: the number that the next sequential child gets */
} pdk_result;

/* Frees a blocking call's result with all that it points to, before or after pdk_close. Takes NULL. */
PDK_API void pdk_result_free(pdk_result *result);
