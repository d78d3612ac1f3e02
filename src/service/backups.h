/* A client's requests for a backup. */
#pragma once

#include "cluster/backup.h"
#include "service/auth.h"

/* Appends the reply's body to the output. `*backup` is the caller's to end, and NULL while none is under way.
 */
void backups_answer(struct endpoint *endpoint, const struct auth *auth, const struct wire_request *fields,
                    struct backup **backup);
void backups_end(struct backup **backup);
