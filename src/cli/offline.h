/* What the commands that work on a server's files, or on a backup, share. All of this blocks. */
#pragma once

#include "cmdline/command.h"
#include "cmdline/connect.h"
#include "datadir/data.h"

typedef int (*offline_work)(const struct config *config, void *arg, struct error *err);

/* Loads the configuration and does the work. Gives the exit status, having said on stderr what failed. */
int offline_run(const char *config_path, offline_work work, void *arg);
/* Says what failed, and gives `status`. */
int offline_fail(const struct error *err, int status);

/* Appends the running server's key, and points `connect` at that server, unless --server names one. The
 * caller frees `*address`, which that may then point to. */
int offline_aim_at_own(const struct config *config, struct connect_options *connect, struct buf *key,
                       char **address, struct error *err);

/* Whether the file begins as a backup does. "-" stands for one on stdin. */
bool offline_is_backup(const char *path);
/* Reads and checks a whole backup. The caller owns the state. */
struct state *offline_read_backup(const char *path, struct seed_header *header, struct error *err);

#define OFFLINE_ZXID_HELP                                                                                    \
    "  --zxid-above ZXID  count on from above this zxid, if that is further than the default\n"
/* Decimal, or hexadecimal after "0x". A mistake is printed, and ends the process. */
int64_t offline_parse_zxid(const char *text);

/* Makes a backup fit to follow whatever its ensemble did afterwards: ends its sessions, and raises its zxid
 * and the header's floor above `above_zxid` and above all that the ensemble can plausibly have reached. */
int offline_leap(struct state *state, struct seed_header *header, int64_t above_zxid, struct error *err);
