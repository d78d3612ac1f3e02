/* Segments and snapshots that Raft no longer needs can be kept as history, under a longer name. The store
 * never reads them again. src/past does, and removes them once they are too old or too many. */
#pragma once

#include "store/fs.h"

#define HISTORY_PREFIX "history-"

/* As fs_numbered_path, for a file that has become history. */
char *history_path(const char *dir, const char *prefix, uint64_t number);
/* Renames that file, though not durably. False if that fails. */
bool history_keep(struct fs *fs, const char *dir, const char *prefix, uint64_t number);
/* Durably removes all history in `dir`, and adds the number of files to `*count`. */
int history_drop(struct fs *fs, const char *dir, size_t *count, struct error *err);
