/* A new node's ACL, from its ancestor's. It is a copy, unless that would shut out the client that creates
 * the node. */
#pragma once

#include "base/buf.h"

#include <paddock/op.h>

/* `credentials` are the client's auth frames. */
bool client_copy_is_enough(const pdk_acl *acl, size_t count, struct slice credentials);
/* Appends the encoded ACL. `count` is 0 if the ancestor's may not be read. An identity comes from a
 * certificate or SASL. */
void client_derive_acl(struct buf *out, const pdk_acl *ancestors, size_t count, struct slice credentials,
                       bool has_identity);
