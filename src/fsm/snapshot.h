/* What a snapshot holds: a header, with its place in the log and the machine's own records, and then the
 * state's chunks. */
#pragma once

#include "fsm/machine.h"

void snapshot_encode_header(const struct machine *machine, const struct raft_log *log, struct buf *out);

/* A snapshot being read, from disk or from the leader. Start with a zeroed one. */
struct snapshot_loader {
    struct snapshot_metadata metadata;
    struct machine *machine;
    struct state_loader *state;
};

/* A store_chunk_visitor. */
int snapshot_loader_feed(void *loader, struct slice chunk, struct error *err);
/* After the last chunk. On success the machine is whole, and the caller may take it. */
int snapshot_loader_finish(struct snapshot_loader *loader, uint64_t expected_index, struct error *err);
void snapshot_loader_free(struct snapshot_loader *loader);
