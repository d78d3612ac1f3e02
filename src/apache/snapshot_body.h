/* What a snapshot file and a leader's SNAP have in common: the sessions, a table of ACLs, and the nodes with
 * parents first. Neither the records nor the whole say how long they are. */
#pragma once

#include "apache/replay.h"
#include "base/table.h"

/* Zero all but `replay`, which is a new one. If that is NULL, the records are only passed over. */
struct snapshot_body {
    struct replay *replay;
    enum { BODY_SESSIONS, BODY_ACLS, BODY_NODES, BODY_ENDED } part;
    int32_t left; /* of the sessions or ACLs; 0 before their count */
    struct table acls;
};

/* Takes one record. If `in` then has failed, nothing was done: call again with more bytes. */
int snapshot_body_take(struct snapshot_body *body, struct reader *in, struct error *err);
void snapshot_body_free(struct snapshot_body *body);
