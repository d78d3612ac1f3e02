/* When a backup from this server was last saved, in seconds since 1970. A file keeps that across restarts.
 * It is only for monitoring, so it is not synced, and one that cannot be read counts as none. */
#pragma once

#include "config/config.h"

/* 0 if there was none. */
int64_t last_backup_read(const struct config *config);
/* A failure is logged. */
void last_backup_write(const struct config *config, int64_t time_s);
