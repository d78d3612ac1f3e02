/* Which of the two is current when the folders hold both Apache ZooKeeper's data and Paddock's.
 *
 * A small record says how Apache's files stood when Paddock last took them over, wrote them or was chosen
 * over them. It lies beside version-2 and not in Paddock's own folder, so it outlasts an emptying of that.
 * All of this blocks, and needs folders that data_open has locked. */
#pragma once

#include "datadir/data.h"

/* How far to go past a history whose end cannot be seen. A reseed or a take-over moves the zxid to the next
 * epoch, and so does each election on Apache ZooKeeper. */
#define MIGRATION_LEAP_ZXIDS (INT64_C(1024) << 32)

/* For a start: takes Apache's data over if that is due. Fails if only the operator can say which is current,
 * or if Apache's files show that some of them are missing. */
int migration_settle(const struct config *config, struct data *data, struct error *err);

/* Once the server holds the client port, so that Apache is not running: keeps Apache from starting on its old
 * files, or on an export that Paddock has gone on from. Fails if it has written since migration_settle. */
int migration_fence(const struct config *config, struct error *err);
/* Unless `forced`, only if this server has been in no ensemble since its take-over. */
int migration_lift_fence(const struct config *config, const struct data *data, bool forced,
                         struct error *err);

/* Puts Apache's data in the place of Paddock's. If that held anything of its own, `*saved_path` names a
 * backup of it, for the caller to free. */
int migration_choose_apache(const struct config *config, struct data *data, char **saved_path,
                            struct error *err);
/* Keeps Paddock's data. If Apache may have counted further, that becomes the seed of an ensemble that
 * counts further still. Close the folders afterwards. */
int migration_choose_paddock(const struct config *config, struct data *data, bool *reseeded,
                             struct error *err);

/* Notes that Apache's files, as they now stand, hold nothing that Paddock lacks. */
int migration_note_seen(const struct config *config, struct error *err);
/* Notes that Apache may go on from `zxid`. The next start must ask, unless the export is there unchanged. */
int migration_note_export(const struct config *config, int64_t zxid, bool in_place, struct error *err);
/* Raises `*zxid_floor` to the highest zxid known from Apache's files, a take-over or an export. */
int migration_raise_floor(const struct config *config, int64_t *zxid_floor, struct error *err);
/* Fails if Apache's files hold writes that Paddock has never seen. */
int migration_check_seen(const struct config *config, struct error *err);
/* Fails also if Apache may have written where Paddock cannot see it. */
int migration_check_current(const struct config *config, struct error *err);
