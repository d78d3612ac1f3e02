/* Which snapshots to keep, and how much of the log. The snapshot before the newest is the fall-back, so the
 * log stays back to it. Nothing older goes until that fall-back has been read back whole. */
#pragma once

#include "cluster/backup.h"

/* The caller frees it. */
struct retention *retention_new(const struct raft_parts *raft, const struct backups *backups,
                                size_t kept_max);
/* Only the log's snapshot and the `older`, newest first, count as kept. */
void retention_start_from(struct retention *retention, const uint64_t *older, size_t older_count);
/* Acts on a new snapshot. False while it does, and then no other may begin. */
bool retention_run(struct retention *retention);
