/* A seed is a whole state in one file, on which an ensemble can be bootstrapped: Apache's data, a standalone
 * server's, a survivor's, or a backup. Its first chunk is the header, and the rest are the state's own. */
#pragma once

#include "fsm/seed_rank.h"
#include "raft/configuration.h"
#include "state/state.h"
#include "store/snapshot_file.h"
#include "wire/weights.h"

struct seed_header {
    struct seed_rank rank;
    int64_t zxid_floor;       /* the new ensemble counts from here, above all that a client may have seen */
    uint64_t digest;          /* of the state */
    uint64_t former_ensemble; /* servers that still belong to it are refused; 0 if there is none */
    /* The members of that ensemble, or none if that does not matter, as for a backup. Each write that they
     * acknowledged is in the seeds of any majority of their voters. */
    struct configuration former_members;
    uint64_t voter; /* which of them this seed speaks for; NO_SERVER if it may lack what that one had */
    struct weights former_weights; /* if Apache had any, they say which of its servers were a quorum */
};

void seed_header_encode(const struct seed_header *header, struct buf *out);
int seed_header_decode(struct slice chunk, struct seed_header *header, struct error *err);

/* Blocks. Writes `state` durably to `path`, filling in the header's digest. */
int seed_write(struct fs *fs, const char *path, struct seed_header header, struct state *state,
               struct error *err);
/* The same into `writer`, which it commits or abandons. */
int seed_write_into(struct snapshot_file_writer *writer, struct seed_header header, struct state *state,
                    struct error *err);
/* Blocks. Reads and checks a whole seed. The caller owns the state. */
struct state *seed_read(struct fs *fs, const char *path, struct seed_header *header, struct error *err);
struct state *seed_read_stream(int fd, const char *name, struct seed_header *header, struct error *err);
