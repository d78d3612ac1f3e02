/* The numbers of ZooKeeper's client protocol, and the one table of its operations. */
#pragma once

#include "base/base.h"

/* The ZooKeeper release whose protocol we speak, as clients parse it. */
#define WIRE_ZOOKEEPER_VERSION "3.9.4"

enum wire_opcode {
    WIRE_CLOSE_SESSION = -11,
    WIRE_CREATE_SESSION = -10,
    WIRE_ERROR = -1,
    WIRE_CREATE = 1,
    WIRE_DELETE = 2,
    WIRE_EXISTS = 3,
    WIRE_GET_DATA = 4,
    WIRE_SET_DATA = 5,
    WIRE_GET_ACL = 6,
    WIRE_SET_ACL = 7,
    WIRE_GET_CHILDREN = 8,
    WIRE_SYNC = 9,
    WIRE_PING = 11,
    WIRE_GET_CHILDREN2 = 12,
    WIRE_CHECK = 13,
    WIRE_MULTI = 14,
    WIRE_CREATE2 = 15,
    WIRE_RECONFIG = 16,
    WIRE_CHECK_WATCHES = 17,
    WIRE_REMOVE_WATCHES = 18,
    WIRE_CREATE_CONTAINER = 19,
    WIRE_DELETE_CONTAINER = 20,
    WIRE_CREATE_TTL = 21,
    WIRE_MULTI_READ = 22,
    WIRE_AUTH = 100,
    WIRE_SET_WATCHES = 101,
    WIRE_SASL = 102,
    WIRE_GET_EPHEMERALS = 103,
    WIRE_GET_ALL_CHILDREN_NUMBER = 104,
    WIRE_SET_WATCHES2 = 105,
    WIRE_ADD_WATCH = 106,
    WIRE_WHO_AM_I = 107,
    WIRE_BACKUP = 0x50444b01, /* Paddock's own, far from any that ZooKeeper may add: see cluster/backup.h */
    WIRE_CHECK_CZXID = 0x50444b10, /* ours too: as check, but BadVersion means that the node was made anew */
    /* Ours too. Each may travel under another's opcode; see wire_carrier. */
    WIRE_GET_CHILDREN_PAGE = 0x50444b11,
    WIRE_DELETE_SUBTREE = 0x50444b12,
    WIRE_MANAGE = 0x50444b13,        /* see wire/manage.h */
    WIRE_RAISE_COUNTER = 0x50444b14, /* a part of a multi. Its version is the least next sequence number. */
};

enum wire_error {
    WIRE_OK = 0,
    WIRE_SYSTEM_ERROR = -1,
    WIRE_RUNTIME_INCONSISTENCY = -2,
    WIRE_CONNECTION_LOSS = -4,
    WIRE_MARSHALLING_ERROR = -5,
    WIRE_UNIMPLEMENTED = -6,
    WIRE_OPERATION_TIMEOUT = -7,
    WIRE_BAD_ARGUMENTS = -8,
    WIRE_UNKNOWN_SESSION = -12,
    WIRE_NEW_CONFIG_NO_QUORUM = -13,
    WIRE_RECONFIG_IN_PROGRESS = -14,
    WIRE_NO_NODE = -101,
    WIRE_NO_AUTH = -102,
    WIRE_BAD_VERSION = -103,
    WIRE_NO_CHILDREN_FOR_EPHEMERALS = -108,
    WIRE_NODE_EXISTS = -110,
    WIRE_NOT_EMPTY = -111,
    WIRE_SESSION_EXPIRED = -112,
    WIRE_INVALID_ACL = -114,
    WIRE_AUTH_FAILED = -115,
    WIRE_SESSION_MOVED = -118,
    WIRE_NOT_READ_ONLY = -119,
    WIRE_EPHEMERAL_ON_LOCAL_SESSION = -120,
    WIRE_NO_WATCHER = -121,
    WIRE_RECONFIG_DISABLED = -123,
    WIRE_SESSION_CLOSED_REQUIRE_AUTH = -124,
    WIRE_QUOTA_EXCEEDED = -125,
    WIRE_THROTTLED = -127,
    WIRE_TOO_LARGE = -1004, /* Paddock's own, and only for a deleteSubtree */
};

enum wire_create_mode {
    WIRE_PERSISTENT,
    WIRE_EPHEMERAL,
    WIRE_PERSISTENT_SEQUENTIAL,
    WIRE_EPHEMERAL_SEQUENTIAL,
    WIRE_CONTAINER,
    WIRE_TTL,
    WIRE_TTL_SEQUENTIAL,
};

enum wire_event {
    WIRE_NODE_CREATED = 1,
    WIRE_NODE_DELETED,
    WIRE_NODE_DATA_CHANGED,
    WIRE_NODE_CHILDREN_CHANGED
};

enum wire_permission {
    WIRE_PERM_READ = 1,
    WIRE_PERM_WRITE = 2,
    WIRE_PERM_CREATE = 4,
    WIRE_PERM_DELETE = 8,
    WIRE_PERM_ADMIN = 16,
    WIRE_PERM_ALL = 31,
};

enum wire_add_watch_mode { WIRE_ADD_PERSISTENT, WIRE_ADD_RECURSIVE };

/* What checkWatches and removeWatches ask about. */
enum wire_watch_type {
    WIRE_WATCH_CHILDREN = 1,
    WIRE_WATCH_DATA,
    WIRE_WATCH_ANY,
    WIRE_WATCH_PERSISTENT,
    WIRE_WATCH_RECURSIVE,
};

enum { WIRE_XID_EVENT = -1, WIRE_XID_PING = -2, WIRE_XID_AUTH = -4, WIRE_XID_SET_WATCHES = -8 };
enum { WIRE_STATE_CONNECTED = 3, WIRE_ANY_VERSION = -1, WIRE_PASSWORD_BYTES = 16 };
enum { WIRE_FRAME_BYTES_DEFAULT_MAX = 0xfffff };
/* A page ends with the name that takes it past these bytes. A subtree's nodes include its top. */
enum { WIRE_PAGE_NAMES_MAX = 10000, WIRE_PAGE_BYTES_MAX = 512 * 1024 };
enum { WIRE_SUBTREE_NODES_MAX = 250000, WIRE_SUBTREE_PATH_BYTES_MAX = 64 * 1024 * 1024 };
#define WIRE_TTL_MS_MAX ((INT64_C(1) << 40) - 1)

/* What a server does with a request. */
enum wire_route {
    WIRE_ROUTE_READ,       /* answered from the local tree */
    WIRE_ROUTE_WRITE,      /* goes through the log */
    WIRE_ROUTE_CONNECTION, /* concerns the connection: its watches, identities or place in the order */
    WIRE_ROUTE_MULTI_ONLY,
};

struct wire_operation {
    const char *name;       /* as ZooKeeper spells it: "getData" */
    const char *short_name; /* as `cons` shows it: "GETD" */
    enum wire_route route;
    const char *fields; /* the request's layout, which records.c reads */
};

/* NULL for an opcode that no client may send. */
const struct wire_operation *wire_operation(int32_t opcode);
/* ZooKeeper's name for a code, such as "NoNode". */
const char *wire_error_name(int32_t code);
