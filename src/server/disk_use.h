/* How full the disks are. A thread looks every few seconds, so that a scrape never waits for a disk. */
#pragma once

#include "monitor/status.h"

struct disk_use_watch;

/* It blocks for the first look. */
struct disk_use_watch *disk_use_start(const struct config *config);
/* The thread frees it, and nothing waits for that. */
void disk_use_stop(struct disk_use_watch *watch);
void disk_use_get(struct disk_use_watch *watch, struct disk_use uses[FOLDERS]);
