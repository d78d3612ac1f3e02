#include "client/status.h"

#include "base/clock.h"
#include "wire/protocol.h"

#include <stdarg.h>
#include <stdio.h>

static const struct meaning {
    pdk_status status;
    const char *name;
    const char *cause; /* only for the server's answers */
} meanings[] = {
    {PDK_OK, "Ok", ""},
    {PDK_SERVER_ERROR, "ServerError", "the server failed"},
    {PDK_ROLLED_BACK, "RolledBack", "another part of the multi failed"},
    {PDK_UNIMPLEMENTED, "Unimplemented", "the server does not offer this, or has it switched off"},
    {PDK_BAD_ARGUMENTS, "BadArguments", "the server refuses these arguments"},
    {PDK_NEW_CONFIG_NO_QUORUM, "NewConfigNoQuorum", "too few of the new members are connected and in sync"},
    {PDK_RECONFIG_IN_PROGRESS, "ReconfigInProgress", "another reconfig is in progress"},
    {PDK_NO_NODE, "NoNode", "the node does not exist"},
    {PDK_NO_AUTH, "NoAuth", "the ACL does not allow it"},
    {PDK_BAD_VERSION, "BadVersion", "the version does not match"},
    {PDK_NO_CHILDREN_FOR_EPHEMERALS, "NoChildrenForEphemerals", "an ephemeral node cannot have children"},
    {PDK_NODE_EXISTS, "NodeExists", "the node already exists"},
    {PDK_NOT_EMPTY, "NotEmpty", "the node has children"},
    {PDK_SESSION_LOST, "SessionLost", "the session has ended"},
    {PDK_INVALID_ACL, "InvalidACL", "the ACL is not valid"},
    {PDK_AUTH_FAILED, "AuthFailed", "the server refused the credentials"},
    {PDK_READ_ONLY, "ReadOnly", "the server is read-only"},
    {PDK_EPHEMERAL_ON_LOCAL_SESSION, "EphemeralOnLocalSession", "a local session cannot own ephemeral nodes"},
    {PDK_NO_WATCHER, "NoWatcher", "there is no such watch"},
    {PDK_RECONFIG_DISABLED, "ReconfigDisabled", "reconfig is disabled on the server"},
    {PDK_AUTH_REQUIRED, "AuthRequired", "the server requires authentication"},
    {PDK_QUOTA_EXCEEDED, "QuotaExceeded", "a quota would be exceeded"},
    {PDK_THROTTLED, "Throttled", "the server is overloaded"},
    {PDK_OUTCOME_UNKNOWN, "OutcomeUnknown", NULL},
    {PDK_TIMEOUT, "Timeout", NULL},
    {PDK_UNREACHABLE, "Unreachable", NULL},
    {PDK_INVALID, "Invalid", NULL},
    {PDK_TOO_LARGE, "TooLarge", NULL},
    {PDK_BUSY, "Busy", NULL},
    {PDK_NO_MEMORY, "NoMemory", NULL},
    {PDK_CLOSED, "Closed", NULL},
    {PDK_TAKEN, "Taken", NULL},
    {PDK_CANCELLED, "Cancelled", NULL},
    {PDK_LOCK_LOST, "LockLost", NULL},
};

static _Thread_local char last_error[CLIENT_ERROR_BYTES_MAX];

static const struct meaning *meaning_of(int32_t code)
{
    for (size_t i = 0; i < ARRAY_COUNT(meanings); i++) {
        if (meanings[i].status == code) {
            return &meanings[i];
        }
    }
    return NULL;
}

pdk_status client_status_of_code(int32_t code)
{
    const struct meaning *meaning = meaning_of(code == WIRE_UNKNOWN_SESSION ? PDK_SESSION_LOST : code);
    return meaning && meaning->cause ? meaning->status : PDK_SERVER_ERROR;
}

const char *client_status_explain(int32_t code)
{
    pdk_status status = client_status_of_code(code);
    return status == PDK_SERVER_ERROR ? wire_error_name(code) : meaning_of(status)->cause;
}

const char *pdk_status_name(pdk_status status)
{
    const struct meaning *meaning = meaning_of(status);
    return meaning ? meaning->name : "UnknownStatus";
}

const char *pdk_state_name(pdk_state state)
{
    static const char *const names[] = {
        [PDK_STATE_CONNECTING] = "connecting",
        [PDK_STATE_CONNECTED] = "connected",
        [PDK_STATE_SUSPENDED] = "suspended",
        [PDK_STATE_RECONNECTED] = "reconnected",
        [PDK_STATE_LOST] = "lost",
        [PDK_STATE_READ_ONLY] = "read-only",
        [PDK_STATE_AUTH_FAILED] = "auth failed",
        [PDK_STATE_CLOSED] = "closed",
    };
    return (size_t)state < ARRAY_COUNT(names) ? names[state] : "unknown";
}

const char *pdk_error(void)
{
    return last_error;
}

char *client_error_text(void)
{
    return last_error;
}

pdk_status client_fail(pdk_status status, const char *format, ...)
{
    char text[sizeof last_error];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(last_error, text, strlen(text) + 1);
    return status;
}

pdk_deadline pdk_after_ms(int64_t ms)
{
    int64_t now_ms = (int64_t)clock_ms(CLOCK_MONOTONIC);
    return ms >= PDK_FOREVER - now_ms ? PDK_FOREVER : now_ms + ms;
}
