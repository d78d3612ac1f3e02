/* A client's requests for a backup. */
#pragma once

#include "cluster/backup.h"
#include "service/auth.h"

/* A zeroed one has asked for none. */
struct backup_client {
    struct backup *running; /* NULL unless it is taking one */
    bool sent;              /* it has got a whole one, and has not yet said that it is saved */
};

/* Appends the reply's body to the output. The caller must end the client. */
void backups_answer(struct endpoint *endpoint, const struct auth *auth, const struct wire_request *fields,
                    struct backup_client *client);
void backups_end(struct backup_client *client);
