/* A new ACL for a node: reading it from a call, and what it would mean for the person who sets it. */
#pragma once

#include "monitor/viewer.h"

/* Encodes [{scheme, id, perms}]. False if it is anything else. */
bool acl_change_read(const json_t *entries, struct buf *acl);

/* The name of a refusal, or NULL if the setACL may be sent. Unless `confirmed`, it refuses to take ADMIN or
 * READ from the viewer. A multi cannot hold a setACL, so the czxid is checked only here. */
const char *acl_change_check(const struct viewer *viewer, const struct wire_request *request, int64_t czxid,
                             bool confirmed);
