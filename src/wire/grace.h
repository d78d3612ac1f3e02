/* How late Paddock expires a session. The server's rules and the client's promises both rest on it. */
#pragma once

#include "base/base.h"

enum { GRACE_MS_MAX = 3000 };

/* How long a server may go without a confirmation, and so how long after its timeout a session expires. */
static inline uint64_t grace_ms(int32_t timeout_ms)
{
    return MIN((uint64_t)timeout_ms / 3, GRACE_MS_MAX);
}
