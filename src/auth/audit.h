/* The audit log: ZooKeeper's operations and tab-separated fields, and the zxid, as lines for base/log.h. */
#pragma once

#include "service/service.h"

struct audit {
    char *own_user;                /* the account that the server runs as; NULL while auditing is off */
    const struct cluster *cluster; /* whose zxid each line has; its owner sets it once there is one */
    struct buf line;
};

/* While it is off, none of the others does anything, and the service gets no hook to call. */
struct audit audit_new(bool enabled);
void audit_free(struct audit *audit);

/* Whether the server came to serve. */
void audit_start(struct audit *audit, bool succeeded);
void audit_stop(struct audit *audit);
/* `audit` must outlive the service. */
struct service_auditor audit_hooks(struct audit *audit);
