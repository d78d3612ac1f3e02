#include "wire/protocol.h"

/* Fields: p path, d data, a ACL list, f flags, t ttl, v version, w watch, k kind, s scheme,
 * z czxid, o its own opcode, 0 an unused int, * a tail with a decoder of its own. */
static const struct wire_operation operations[] = {
    [WIRE_CREATE] = {"create", "CREA", WIRE_ROUTE_WRITE, "pdaf"},
    [WIRE_DELETE] = {"delete", "DELE", WIRE_ROUTE_WRITE, "pv"},
    [WIRE_EXISTS] = {"exists", "EXIS", WIRE_ROUTE_READ, "pw"},
    [WIRE_GET_DATA] = {"getData", "GETD", WIRE_ROUTE_READ, "pw"},
    [WIRE_SET_DATA] = {"setData", "SETD", WIRE_ROUTE_WRITE, "pdv"},
    [WIRE_GET_ACL] = {"getACL", "GETA", WIRE_ROUTE_READ, "p"},
    [WIRE_SET_ACL] = {"setACL", "SETA", WIRE_ROUTE_WRITE, "pav"},
    [WIRE_GET_CHILDREN] = {"getChildren", "GETC", WIRE_ROUTE_READ, "pw"},
    [WIRE_SYNC] = {"sync", "SYNC", WIRE_ROUTE_CONNECTION, "p"},
    [WIRE_PING] = {"ping", "PING", WIRE_ROUTE_CONNECTION, ""},
    [WIRE_GET_CHILDREN2] = {"getChildren2", "GETC", WIRE_ROUTE_READ, "pw"},
    [WIRE_CHECK] = {"check", "CHEC", WIRE_ROUTE_MULTI_ONLY, "pv"},
    [WIRE_MULTI] = {"multi", "MULT", WIRE_ROUTE_WRITE, "*"},
    [WIRE_CREATE2] = {"create2", "CREA", WIRE_ROUTE_WRITE, "pdaf"},
    [WIRE_RECONFIG] = {"reconfig", "RECO", WIRE_ROUTE_WRITE, "*"},
    [WIRE_CHECK_WATCHES] = {"checkWatches", "CHKW", WIRE_ROUTE_CONNECTION, "pk"},
    [WIRE_REMOVE_WATCHES] = {"removeWatches", "REMW", WIRE_ROUTE_CONNECTION, "pk"},
    [WIRE_CREATE_CONTAINER] = {"createContainer", "CREA", WIRE_ROUTE_WRITE, "pdaf"},
    [WIRE_CREATE_TTL] = {"createTTL", "CREA", WIRE_ROUTE_WRITE, "pdaft"},
    [WIRE_MULTI_READ] = {"multiRead", "MLTR", WIRE_ROUTE_READ, "*"},
    [WIRE_AUTH] = {"auth", "AUTH", WIRE_ROUTE_CONNECTION, "0sd"},
    [WIRE_SET_WATCHES] = {"setWatches", "SETW", WIRE_ROUTE_CONNECTION, "*"},
    [WIRE_SASL] = {"sasl", "SASL", WIRE_ROUTE_CONNECTION, "d"},
    [WIRE_GET_EPHEMERALS] = {"getEphemerals", "GETE", WIRE_ROUTE_READ, "p"},
    [WIRE_GET_ALL_CHILDREN_NUMBER] = {"getAllChildrenNumber", "GETACN", WIRE_ROUTE_READ, "p"},
    [WIRE_SET_WATCHES2] = {"setWatches2", "SETW", WIRE_ROUTE_CONNECTION, "*"},
    [WIRE_ADD_WATCH] = {"addWatch", "ADDW", WIRE_ROUTE_CONNECTION, "pk"},
    [WIRE_WHO_AM_I] = {"whoAmI", "HOMI", WIRE_ROUTE_CONNECTION, ""},
};

const struct wire_operation *wire_operation(int32_t opcode)
{
    static const struct wire_operation close_session = {"closeSession", "CLOS", WIRE_ROUTE_WRITE, ""};
    static const struct wire_operation backup = {"backup", "BACK", WIRE_ROUTE_CONNECTION, "vd"};
    static const struct wire_operation check_czxid = {"checkCzxid", "CHEC", WIRE_ROUTE_MULTI_ONLY, "pz"};
    static const struct wire_operation page = {"getChildrenPage", "GETP", WIRE_ROUTE_READ, "pwo*"};
    static const struct wire_operation delete_subtree = {"deleteSubtree", "DELS", WIRE_ROUTE_WRITE, "pvoz"};
    static const struct wire_operation manage = {"manage", "MNGE", WIRE_ROUTE_CONNECTION, "po*"};
    static const struct wire_operation raise = {"raiseCounter", "RAIS", WIRE_ROUTE_MULTI_ONLY, "pv"};
    if (opcode >= 0 && (size_t)opcode < ARRAY_COUNT(operations) && operations[opcode].name) {
        return &operations[opcode];
    }
    switch (opcode) {
    case WIRE_CLOSE_SESSION:
        return &close_session;
    case WIRE_BACKUP:
        return &backup;
    case WIRE_CHECK_CZXID:
        return &check_czxid;
    case WIRE_GET_CHILDREN_PAGE:
        return &page;
    case WIRE_DELETE_SUBTREE:
        return &delete_subtree;
    case WIRE_MANAGE:
        return &manage;
    case WIRE_RAISE_COUNTER:
        return &raise;
    default:
        return NULL;
    }
}

const char *wire_error_name(int32_t code)
{
    static const char *const names[] = {
        [-WIRE_OK] = "Ok",
        [-WIRE_SYSTEM_ERROR] = "SystemError",
        [-WIRE_RUNTIME_INCONSISTENCY] = "RuntimeInconsistency",
        [-WIRE_CONNECTION_LOSS] = "ConnectionLoss",
        [-WIRE_MARSHALLING_ERROR] = "MarshallingError",
        [-WIRE_UNIMPLEMENTED] = "Unimplemented",
        [-WIRE_OPERATION_TIMEOUT] = "OperationTimeout",
        [-WIRE_BAD_ARGUMENTS] = "BadArguments",
        [-WIRE_UNKNOWN_SESSION] = "UnknownSession",
        [-WIRE_NEW_CONFIG_NO_QUORUM] = "NewConfigNoQuorum",
        [-WIRE_RECONFIG_IN_PROGRESS] = "ReconfigInProgress",
        [-WIRE_NO_NODE] = "NoNode",
        [-WIRE_NO_AUTH] = "NoAuth",
        [-WIRE_BAD_VERSION] = "BadVersion",
        [-WIRE_NO_CHILDREN_FOR_EPHEMERALS] = "NoChildrenForEphemerals",
        [-WIRE_NODE_EXISTS] = "NodeExists",
        [-WIRE_NOT_EMPTY] = "NotEmpty",
        [-WIRE_SESSION_EXPIRED] = "SessionExpired",
        [-WIRE_INVALID_ACL] = "InvalidACL",
        [-WIRE_AUTH_FAILED] = "AuthFailed",
        [-WIRE_SESSION_MOVED] = "SessionMoved",
        [-WIRE_NOT_READ_ONLY] = "NotReadOnly",
        [-WIRE_EPHEMERAL_ON_LOCAL_SESSION] = "EphemeralOnLocalSession",
        [-WIRE_NO_WATCHER] = "NoWatcher",
        [-WIRE_RECONFIG_DISABLED] = "ReconfigDisabled",
        [-WIRE_SESSION_CLOSED_REQUIRE_AUTH] = "SessionClosedRequireAuth",
        [-WIRE_QUOTA_EXCEEDED] = "QuotaExceeded",
        [-WIRE_THROTTLED] = "Throttled",
    };
    bool known = code <= 0 && code > -(int32_t)ARRAY_COUNT(names) && names[-code];
    return known ? names[-code] : code == WIRE_TOO_LARGE ? "TooLarge" : "UnknownError";
}
