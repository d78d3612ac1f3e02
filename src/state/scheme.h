/* What each ACL scheme takes for an id, and whom an id stands for. */
#pragma once

#include "wire/records.h"

bool scheme_is_anyone(const struct wire_acl *entry);
/* Whether a client may store the entry under these rules. */
bool scheme_accepts(const struct wire_acl *entry, unsigned rules);
/* Whether an identity of this scheme takes the place of an "auth" entry. */
bool scheme_authenticates(struct slice scheme);
bool scheme_matches(const struct wire_acl *entry, struct slice scheme, struct slice id);
