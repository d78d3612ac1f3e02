#include "store/snapshots.h"

#include "store/history.h"

#include <errno.h>
#include <stdlib.h>

#define SEED_NAME "seed"

static const char *const temporary_names[STORE_TEMPORARIES] = {
    [STORE_SNAPSHOT_OWN] = "snapshot-own",
    [STORE_SNAPSHOT_RECEIVED] = "snapshot-received",
};

void snapshots_init(struct snapshots *snapshots, struct fs *fs, const char *dir)
{
    *snapshots = (struct snapshots){.fs = fs, .dir = dir, .seed_path = must_format("%s/" SEED_NAME, dir)};
}

void snapshots_free(struct snapshots *snapshots)
{
    for (size_t i = 0; i < STORE_TEMPORARIES; i++) {
        snapshot_file_writer_abandon(snapshots->temporaries[i].writer);
    }
    trash_clear(&snapshots->trash);
    free(snapshots->seed_path);
    free(snapshots->found);
}

char *snapshots_path(const struct snapshots *snapshots, uint64_t index)
{
    return index == STORE_SEED ? must_strdup(snapshots->seed_path)
                               : fs_numbered_path(snapshots->dir, SNAPSHOT_PREFIX, index);
}

static int trash_unfinished(struct snapshots *snapshots, const char *name, struct error *err)
{
    char *path = must_format("%s/%s" SNAPSHOT_FILE_TEMPORARY_SUFFIX, snapshots->dir, name);
    int rc = trash_add(&snapshots->trash, snapshots->fs, path, err);
    free(path);
    return rc;
}

int snapshots_survey(struct snapshots *snapshots, bool read_only, struct store_contents *contents,
                     struct error *err)
{
    int rc = fs_list_numbered(snapshots->fs, snapshots->dir, SNAPSHOT_PREFIX, &snapshots->found,
                              &contents->snapshot_count, err);
    contents->snapshots = snapshots->found;
    rc = rc != 0 ? rc : fs_find(snapshots->fs, snapshots->dir, SEED_NAME, &contents->has_seed, err);
    if (rc != 0 || read_only) {
        return rc;
    }
    rc = trash_unfinished(snapshots, SEED_NAME, err);
    for (size_t i = 0; i < STORE_TEMPORARIES && rc == 0; i++) {
        rc = trash_unfinished(snapshots, temporary_names[i], err);
    }
    trash_clear(&snapshots->trash);
    return rc;
}

static void drop_temporary(struct snapshots *snapshots, enum store_temporary which)
{
    struct temporary *temporary = &snapshots->temporaries[which];
    if (temporary->writer) {
        struct error ignored; /* The next attempt replaces the file. */
        (void)trash_unfinished(snapshots, temporary_names[which], &ignored);
        snapshot_file_writer_abandon(temporary->writer);
    }
    *temporary = (struct temporary){0};
}

static int check_under_way(const struct snapshots *snapshots, const struct temporary *temporary,
                           struct error *err)
{
    if (temporary->failure.code != 0) {
        *err = temporary->failure;
        return err->code;
    }
    return temporary->writer ? 0 : error_invalid(err, "no snapshot is being written in %s", snapshots->dir);
}

static int write_chunk(struct snapshots *snapshots, const struct store_write_chunk *job, struct error *err)
{
    struct temporary *temporary = &snapshots->temporaries[job->file];
    if (job->first) {
        drop_temporary(snapshots, job->file);
        char *path = must_format("%s/%s", snapshots->dir, temporary_names[job->file]);
        temporary->writer = snapshot_file_writer_create(snapshots->fs, path, err);
        temporary->failure = temporary->writer ? (struct error){0} : *err;
        free(path);
    }
    int rc = check_under_way(snapshots, temporary, err);
    rc = rc != 0 ? rc : snapshot_file_writer_add(temporary->writer, buf_slice(&job->bytes), err);
    if (rc != 0) {
        drop_temporary(snapshots, job->file); /* The log may need the room. */
        temporary->failure = *err;
    }
    return rc;
}

static int finish_snapshot(struct snapshots *snapshots, struct store_finish_snapshot *job, struct error *err)
{
    struct temporary *temporary = &snapshots->temporaries[job->file];
    int rc = check_under_way(snapshots, temporary, err);
    if (rc != 0) {
        return rc;
    }
    char *path = snapshots_path(snapshots, job->index);
    snapshot_file_writer_redirect(temporary->writer, path);
    free(path);
    rc = snapshot_file_writer_commit(temporary->writer, &job->size, err);
    temporary->writer = NULL;
    return rc;
}

static int read_chunk(const struct snapshots *snapshots, struct store_read_chunk *job, struct error *err)
{
    char *path = snapshots_path(snapshots, job->index);
    job->bytes.len = 0;
    int rc = snapshot_file_read_chunk(snapshots->fs, path, &job->offset, &job->bytes, &job->last, err);
    free(path);
    return rc;
}

/* A file may shrink only once its name is durably gone, or a crash could bring back half of it. */
static int sync_removals(struct snapshots *snapshots, int rc, struct error *err)
{
    rc = rc != 0 ? rc : fs_sync_dir(snapshots->fs, snapshots->dir, err);
    if (rc != 0) {
        trash_clear(&snapshots->trash);
    }
    return rc;
}

static int trash_snapshot(struct snapshots *snapshots, uint64_t index, struct error *err)
{
    char *path = snapshots_path(snapshots, index);
    int rc = trash_add(&snapshots->trash, snapshots->fs, path, err);
    free(path);
    return rc;
}

int snapshots_prune(struct snapshots *snapshots, uint64_t before_index, struct error *err)
{
    uint64_t *indexes = NULL;
    size_t count = 0;
    int rc = fs_list_numbered(snapshots->fs, snapshots->dir, SNAPSHOT_PREFIX, &indexes, &count, err);
    for (; rc == 0 && count > 0 && indexes[count - 1] < before_index; count--) {
        uint64_t index = indexes[count - 1];
        if (!snapshots->keeps_history ||
            !history_keep(snapshots->fs, snapshots->dir, SNAPSHOT_PREFIX, index)) {
            rc = trash_snapshot(snapshots, index, err);
        }
    }
    free(indexes);
    return sync_removals(snapshots, rc, err);
}

static int retire_seed(struct snapshots *snapshots, bool keep, struct error *err)
{
    if (!keep) {
        return sync_removals(snapshots, trash_snapshot(snapshots, STORE_SEED, err), err);
    }
    char *path = must_format("%s.retired", snapshots->seed_path);
    int rc = fs_rename(snapshots->fs, snapshots->seed_path, path, err);
    free(path);
    return rc == ENOENT ? 0 : rc;
}

int snapshots_run(struct snapshots *snapshots, struct store_job *job, struct error *err)
{
    switch (job->kind) {
    case STORE_WRITE_CHUNK:
        return write_chunk(snapshots, &job->write_chunk, err);
    case STORE_FINISH_SNAPSHOT:
        return finish_snapshot(snapshots, &job->finish_snapshot, err);
    case STORE_DROP_SNAPSHOT:
        drop_temporary(snapshots, job->drop_snapshot);
        return 0;
    case STORE_READ_CHUNK:
        return read_chunk(snapshots, &job->read_chunk, err);
    case STORE_PRUNE:
        return snapshots_prune(snapshots, job->prune_before, err);
    case STORE_REMOVE_SNAPSHOT:
        return sync_removals(snapshots, trash_snapshot(snapshots, job->remove_snapshot, err), err);
    default:
        ASSERT(job->kind == STORE_RETIRE_SEED);
        return retire_seed(snapshots, job->keep_seed, err);
    }
}
