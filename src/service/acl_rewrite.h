/* What this server's own settings change in the ACLs of a write, before it goes to the log. The state then
 * needs no rule for them, and still decides which error comes first. */
#pragma once

#include "base/buf.h"

struct acl_rewrite {
    bool refuses_digest; /* An ACL that names a digest becomes invalid. */
    /* Unless null, "auth" stands for these, and not for all that the write's caller carries. */
    struct slice identities;
};

/* The body to propose, which is `body` or lies in `scratch`. That must be empty. */
struct slice acl_rewrite_request(struct acl_rewrite rewrite, int32_t opcode, struct slice body,
                                 struct buf *scratch);
