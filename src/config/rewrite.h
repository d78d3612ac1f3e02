/* What ZooKeeper does to its files after a reconfig: the members go into zoo.cfg.dynamic.VERSION, and zoo.cfg
 * comes to name that file in place of any server lines. */
#pragma once

#include "config/config.h"

/* It owns all that it holds, so another thread may carry it out. */
struct rewrite;

/* `members` are the stored ones, this server among them. `config` must come from a file. */
struct rewrite *rewrite_new(const struct config *config, const struct members *members, uint64_t version);
/* Blocks. */
int rewrite_run(const struct rewrite *rewrite, struct error *err);
void rewrite_free(struct rewrite *rewrite);

/* Blocks. A crash leaves the old file or the new. It gets the mode and, if it may, the owner of `like`.
 * `text` holds no NUL. */
int rewrite_file(const char *path, struct slice text, const char *like, struct error *err);
