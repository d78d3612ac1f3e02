/* A folder of backups that are named by their time, as `paddock backup --keep` fills it. Files with other
 * names are left alone. */
#pragma once

#include "base/error.h"

/* Gives the path for a backup that is taken now, and that of the newest one so far or NULL. The caller frees
 * both. It makes the folder if need be. */
int backup_folder_plan(const char *folder, char **next, char **newest, struct error *err);
/* Removes the oldest, until `keep` are left with `saved` among them, and what killed backups left behind. */
int backup_folder_prune(const char *folder, const char *saved, size_t keep, struct error *err);
