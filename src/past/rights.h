/* What a viewer may see of the past.
 *
 * A row needs READ on its node at the time, at each later deletion of that path, and now if there is a node.
 * So neither tightening an ACL, nor deleting a node and making it again, leaves a way to its old values, and
 * whoever makes a path anew gains none. Below the path that was asked for, each node above it needs the same,
 * since that is what listing takes. ADMIN, by the same rule, shows a change's author and an ACL's hashes.
 *
 * A replay reaches the later moments only after it has made the row. So it is judged twice. */
#pragma once

#include "base/table.h"
#include "state/inspect.h"
#include "wire/past.h"

/* Set the first three fields. */
struct past_rights {
    unsigned rules;
    struct slice identities, top;
    int32_t granted;        /* to any row so far */
    struct table deletions; /* by path; only those that bear on a row */
    size_t bytes;           /* of those */
};

/* Forgets all that it has been told, and frees its memory. */
void past_rights_clear(struct past_rights *rights);

/* At the row's own time. It sets `is_readable` and `is_administered`, and hides nothing yet. */
void past_rights_judge(struct past_rights *rights, const struct state_node *node, struct past_row *row);
/* Whether each node above that one could be listed, from the top down. */
bool past_rights_may_find(const struct past_rights *rights, const struct state_node *node);
/* For each deletion. With `keeps_counter`, past_rights_settle raises a row's counter to that node's. */
void past_rights_note_deletion(struct past_rights *rights, const struct state_node *node, int64_t zxid,
                               bool keeps_counter);

/* At the end, with the present state. Takes out of the row what it must not show, perhaps with its ACL in
 * `scratch`. */
void past_rights_settle(const struct past_rights *rights, const struct state *now, struct past_row *row,
                        struct buf *scratch);
/* Whether what lay at that path at `zxid`, and was readable then, still is. */
bool past_rights_still_read(const struct past_rights *rights, const struct state *now, struct slice path,
                            int64_t zxid);
