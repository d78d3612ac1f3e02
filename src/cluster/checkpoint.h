/* What a snapshot holds: a first chunk with its place in the log and the machine's own records,
 * then the state's chunks. */
#pragma once

#include "cluster/journal.h"
#include "cluster/machine.h"

/* A snapshot being read, from disk or from the leader. Start with a zeroed one. */
struct checkpoint {
    struct machine *machine; /* its `applied` is the snapshot's index */
    uint64_t term;
    struct roster_entry roster;
    struct state_loader *loader;
};

void checkpoint_encode_head(const struct machine *machine, const struct journal *journal, struct buf *out);

/* A store_chunk_visitor. */
int checkpoint_feed(void *checkpoint, struct slice chunk, struct error *err);
/* After the last chunk. On success the machine is whole, and the caller may take it. */
int checkpoint_finish(struct checkpoint *checkpoint, uint64_t expected_index, struct error *err);
void checkpoint_free(struct checkpoint *checkpoint);
