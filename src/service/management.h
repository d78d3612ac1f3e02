/* One `manage` request, from when it is next on its connection until it is answered. */
#pragma once

#include "service/auth.h"

struct management *management_new(struct endpoint *endpoint, const struct auth *auth,
                                  struct inquiries *inquiries);
/* Takes NULL too. */
void management_free(struct management *management);
/* False if the endpoint must wait. Call it again, with the same request, when that is resumed. */
bool management_run(struct management *management, const struct wire_request *fields);
/* Once that was true. */
void management_put_reply(const struct management *management, struct buf *out);
