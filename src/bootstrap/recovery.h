/* Reading a server's folders back into memory. All of this blocks, and comes before the loop starts. */
#pragma once

#include "bootstrap/meta.h"
#include "bootstrap/seed.h"
#include "fsm/snapshot.h"

struct recovered {
    struct meta meta;
    struct machine *machine; /* applied as far as the log is known to be committed */
    struct raft_log log;
    uint64_t snapshot_bytes;
    uint64_t *older_snapshots; /* the indexes of those before the one that was loaded, newest first */
    size_t older_snapshot_count;
    uint64_t replayed_bytes, replayed_entries;
    uint64_t snapshot_load_ms, log_load_ms; /* only for monitoring */
    struct seed_header seed;                /* its rank is absent if there is none */
    bool log_is_stale;                      /* a snapshot overtook the log on disk, which must be reset */
    struct log_position log_end;
    struct error loss;  /* if its code is set, entries are gone that this server may have acknowledged */
    bool half_reseeded; /* recovery_reseed was cut short and must run again; nothing else was loaded */
};

/* `contents` are those that store_open just gave. On failure there is nothing to free.
 * `among_peers` if the server can copy the data from them: that no snapshot can be read is then no error
 * either, but a `loss` with no history. */
int recovery_load(struct store *store, const struct store_contents *contents, bool among_peers,
                  struct recovered *recovered, struct error *err);
/* In memory only. The meta record, the seed and the loss stay. */
void recovery_forget_history(struct recovered *recovered);
/* Opens the folders, sets the log and the snapshots aside, and leaves the server to join again. It keeps its
 * term and vote. */
int recovery_set_aside(struct fs *fs, const struct store_options *options, struct error *err);
void recovery_free(struct recovered *recovered);

/* Applies the rest of the log too, though its last entries may never have been committed. For tools that work
 * on a stopped server: none of those entries was refused to a client, so keeping them is safe. */
int recovery_apply_all(struct store *store, struct recovered *recovered, struct error *err);
/* After recovery_apply_all: whether the server's own data is in its seed, and not in its machine. */
bool recovery_holds_only_a_seed(const struct recovered *recovered);
/* The header of a backup made from what is applied. */
struct seed_header recovery_seed_header(const struct recovered *recovered);
/* Makes it the header of a seed that speaks for this member. */
void recovery_name_former_members(const struct recovered *recovered, struct seed_header *header);
/* Turns all that the server holds into its seed, and erases the rest, or after a loss sets it aside. A crash
 * half-way loses nothing. Close the store afterwards. */
int recovery_reseed(struct fs *fs, struct store *store, struct recovered *recovered, struct error *err);
