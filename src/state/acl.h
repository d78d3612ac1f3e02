/* Access control lists. Equal lists are one object, shared by count. */
#pragma once

#include "base/table.h"
#include "state/inspect.h"

/* A list that "auth" entries would expand past this is invalid. */
#define ACL_EXPANDED_BYTES_MAX (4 * MIB)

#define ACL_READ_ONLY SLICE_LITERAL("\0\0\0\1\0\0\0\1\0\0\0\5world\0\0\0\6anyone")

struct acl {
    struct table_link link;
    size_t references;
    uint32_t snapshot_epoch, snapshot_number;
    int32_t anyone_may; /* the permissions that need no identity */
    size_t size;
    uint8_t encoded[];
};

/* A zeroed one is empty and ready. */
struct acls {
    struct table table;
    size_t bytes;
};

static inline struct slice acl_encoded(const struct acl *acl)
{
    return slice_of(acl->encoded, acl->size);
}

/* Whether the bytes are exactly one vector of entries. */
bool acl_well_formed(struct slice encoded);

/* Gives the caller one reference. `encoded` must be well formed. */
struct acl *acl_intern(struct acls *acls, struct slice encoded);
void acl_release(struct acls *acls, struct acl *acl);

/* Appends the entries that an "auth" entry stands for, and returns how many those are. */
uint32_t acl_expand_auth(struct wire_acl entry, struct slice identities, struct buf *out);
/* Turns the list that a client sent into the one to store, which lies in `scratch` or in constant memory.
 * Null if the list is invalid. */
struct slice acl_resolve(struct slice sent, unsigned rules, struct slice identities, struct buf *scratch);

/* The vector as a client without ADMIN sees it. */
void acl_put_masked(struct slice encoded, struct buf *out);
