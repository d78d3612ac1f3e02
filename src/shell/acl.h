/* An ACL as users write it: scheme:id:perms[,...]. An id may hold colons. */
#pragma once

#include "shell/call.h"

struct acl_list {
    char *text;
    pdk_acl *entries;
};

/* Points `op` at the ACL. The caller frees `storage` after the op, whatever the outcome. */
bool acl_take(struct call *call, const char *text, struct acl_list *storage, pdk_op *op);
void acl_free(struct acl_list *storage);
