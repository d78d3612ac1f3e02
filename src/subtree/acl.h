/* ACLs, as the encoded vectors of a subtree's nodes. */
#pragma once

#include "wire/records.h"

struct subtree_letters {
    char text[sizeof "cdrwa"];
};

struct subtree_letters subtree_acl_letters(int32_t perms);
/* 0 if it stands for none. */
int32_t subtree_acl_permission(char letter);

/* Appends it as scheme:id:perms. */
void subtree_acl_put_entry(struct buf *text, struct wire_acl entry);

/* Adds to a vector, or begins one in an empty buffer. */
void subtree_acl_add(struct buf *acl, struct wire_acl entry);
/* Call wire_read_acl on it while any bytes are left. The ACL may be null. */
struct reader subtree_acl_entries(struct slice acl);

/* Without ADMIN, a server shows a digest as "user:x". */
bool subtree_acl_entry_is_masked(struct wire_acl entry);
bool subtree_acl_is_masked(struct slice acl);
/* Whatever the order of their entries. A masked digest stands for any of that user's. */
bool subtree_acls_agree(struct slice a, struct slice b);
/* Makes an ACL that is `after`, but lets only those read whom `before` lets too. False, and nothing is made,
 * if that takes no READ away. */
bool subtree_acl_without_new_readers(struct slice before, struct slice after, struct buf *out);
/* The permissions that need no identity. */
int32_t subtree_acl_anyone_may(struct slice acl);
