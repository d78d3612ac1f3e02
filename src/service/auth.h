/* A connection's identities. They travel with each of its writes, so every server checks ACLs alike. */
#pragma once

#include "service/acl_rewrite.h"
#include "service/endpoint.h"

/* It starts with the endpoint's address, and keeps the identities in the endpoint's `caller` current. */
struct auth *auth_new(struct endpoint *endpoint);
void auth_free(struct auth *auth);
/* False if there are too many. */
bool auth_add_identity(struct auth *auth, enum auth_scheme scheme, struct slice id);
void auth_share_sasl_id(struct auth *auth, struct slice id);
struct acl_rewrite auth_acl_rewrite(const struct auth *auth);
bool auth_has(const struct auth *auth, enum auth_scheme scheme);
/* Whether that is the key which this server has left in its data folder. */
bool auth_key_fits(const struct auth *auth, struct slice key);
/* Whether it has one of the schemes that the server requires. */
bool auth_suffices(const struct auth *auth);
void auth_note_failure(const struct auth *auth, const char *why);

/* These two write a whole reply. */
void auth_answer(struct auth *auth, const struct request *request, const struct wire_request *fields);
void auth_answer_sasl(struct auth *auth, const struct request *request, struct slice token);
/* The body of a whoAmI's reply. */
void auth_list_identities(const struct auth *auth, struct buf *out);
