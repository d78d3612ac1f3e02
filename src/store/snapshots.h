/* The snapshots in the data folder, their temporary files, and the seed. The bulk queue works on these. */
#pragma once

#include "store/snapshot_file.h"
#include "store/trash.h"

#define SNAPSHOT_PREFIX "snapshot-"

struct temporary {
    struct snapshot_file_writer *writer; /* NULL unless it is under way */
    struct error failure;                /* why it is not, if the code is set */
};

struct snapshots {
    struct fs *fs;
    const char *dir;    /* lent */
    bool keeps_history; /* set by the owner */
    char *seed_path;
    struct temporary temporaries[STORE_TEMPORARIES];
    struct trash trash;
    uint64_t *found; /* at start-up */
};

void snapshots_init(struct snapshots *snapshots, struct fs *fs, const char *dir);
void snapshots_free(struct snapshots *snapshots);
/* Fills in the snapshots and the seed. Unless `read_only`, removes the temporary files of an earlier run. */
int snapshots_survey(struct snapshots *snapshots, bool read_only, struct store_contents *contents,
                     struct error *err);
/* The caller frees it. */
char *snapshots_path(const struct snapshots *snapshots, uint64_t index);
int snapshots_run(struct snapshots *snapshots, struct store_job *job, struct error *err);
int snapshots_prune(struct snapshots *snapshots, uint64_t before_index, struct error *err);
