/* Which of the two is current when the folders hold both Apache ZooKeeper's data and Paddock's.
 *
 * A small record says how Apache's files stood when Paddock last took them over, wrote them or was chosen
 * over them. It lies beside version-2 and not in Paddock's own folder, so it outlasts an emptying of that.
 * All of this blocks, and needs folders that data_open has locked. */
#pragma once

#include "server/data.h"

/* For a start: takes Apache's data over if that is due, and fails if only the operator can say which is
 * current.
 */
int handover_settle(const struct config *config, struct data *data, struct error *err);

/* Puts Apache's data in the place of Paddock's. If that held anything of its own, `*saved_path` names a
 * backup of it, for the caller to free. */
int handover_choose_apache(const struct config *config, struct data *data, char **saved_path,
                           struct error *err);
/* Keeps Paddock's data. If Apache has counted further, that becomes the seed of an ensemble that counts
 * further still. Close the folders afterwards. */
int handover_choose_paddock(const struct config *config, struct data *data, bool *reseeded,
                            struct error *err);

/* Notes that Apache's files, as they now stand, hold nothing that Paddock lacks. */
int handover_note_seen(const struct config *config, struct error *err);
/* Notes that Apache may go on from this data where Paddock cannot see it, so that the next start must ask. */
int handover_note_export(const struct config *config, struct error *err);
/* Fails if Apache's files hold writes that Paddock has never seen. */
int handover_check_seen(const struct config *config, struct error *err);
