#include "store/snapshots.h"

#include <errno.h>
#include <stdlib.h>

#define SEED_NAME "seed"

static const char *const draft_names[STORE_DRAFTS] = {
    [STORE_DRAFT_OWN] = "snapshot-own",
    [STORE_DRAFT_RECEIVED] = "snapshot-received",
};

void snapshots_init(struct snapshots *snapshots, struct fs *fs, const char *dir)
{
    *snapshots = (struct snapshots){.fs = fs, .dir = dir, .seed_path = must_format("%s/" SEED_NAME, dir)};
}

void snapshots_free(struct snapshots *snapshots)
{
    for (size_t i = 0; i < STORE_DRAFTS; i++) {
        image_writer_abandon(snapshots->drafts[i].writer);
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
    char *path = must_format("%s/%s" IMAGE_TEMPORARY_SUFFIX, snapshots->dir, name);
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
    for (size_t i = 0; i < STORE_DRAFTS && rc == 0; i++) {
        rc = trash_unfinished(snapshots, draft_names[i], err);
    }
    trash_clear(&snapshots->trash);
    return rc;
}

static void drop_draft(struct snapshots *snapshots, enum store_draft which)
{
    struct draft *draft = &snapshots->drafts[which];
    if (draft->writer) {
        struct error ignored; /* The next draft replaces the file. */
        (void)trash_unfinished(snapshots, draft_names[which], &ignored);
        image_writer_abandon(draft->writer);
    }
    *draft = (struct draft){0};
}

static int check_under_way(const struct snapshots *snapshots, const struct draft *draft, struct error *err)
{
    if (draft->failure.code != 0) {
        *err = draft->failure;
        return err->code;
    }
    return draft->writer ? 0 : error_invalid(err, "no snapshot is being written in %s", snapshots->dir);
}

static int write_chunk(struct snapshots *snapshots, const struct store_job *job, struct error *err)
{
    struct draft *draft = &snapshots->drafts[job->draft];
    if (job->first) {
        drop_draft(snapshots, job->draft);
        char *path = must_format("%s/%s", snapshots->dir, draft_names[job->draft]);
        draft->writer = image_writer_create(snapshots->fs, path, err);
        draft->failure = draft->writer ? (struct error){0} : *err;
        free(path);
    }
    int rc = check_under_way(snapshots, draft, err);
    rc = rc != 0 ? rc : image_writer_add(draft->writer, buf_slice(&job->bytes), err);
    if (rc != 0) {
        drop_draft(snapshots, job->draft); /* The log may need the room. */
        draft->failure = *err;
    }
    return rc;
}

static int commit_draft(struct snapshots *snapshots, struct store_job *job, struct error *err)
{
    struct draft *draft = &snapshots->drafts[job->draft];
    int rc = check_under_way(snapshots, draft, err);
    if (rc != 0) {
        return rc;
    }
    char *path = snapshots_path(snapshots, job->index);
    image_writer_redirect(draft->writer, path);
    free(path);
    rc = image_writer_commit(draft->writer, &job->size, err);
    draft->writer = NULL;
    return rc;
}

static int read_chunk(const struct snapshots *snapshots, struct store_job *job, struct error *err)
{
    char *path = snapshots_path(snapshots, job->index);
    job->bytes.len = 0;
    int rc = image_read_chunk(snapshots->fs, path, &job->offset, &job->bytes, &job->last, err);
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

int snapshots_prune(struct snapshots *snapshots, uint64_t before_index, struct error *err)
{
    uint64_t *indexes = NULL;
    size_t count = 0;
    int rc = fs_list_numbered(snapshots->fs, snapshots->dir, SNAPSHOT_PREFIX, &indexes, &count, err);
    for (; rc == 0 && count > 0 && indexes[count - 1] < before_index; count--) {
        char *path = snapshots_path(snapshots, indexes[count - 1]);
        rc = trash_add(&snapshots->trash, snapshots->fs, path, err);
        free(path);
    }
    free(indexes);
    return sync_removals(snapshots, rc, err);
}

static int remove_snapshot(struct snapshots *snapshots, uint64_t index, struct error *err)
{
    char *path = snapshots_path(snapshots, index);
    int rc = trash_add(&snapshots->trash, snapshots->fs, path, err);
    free(path);
    return sync_removals(snapshots, rc, err);
}

static int retire_seed(struct snapshots *snapshots, bool keep, struct error *err)
{
    int rc = 0;
    if (keep) {
        char *path = must_format("%s.retired", snapshots->seed_path);
        rc = fs_rename(snapshots->fs, snapshots->seed_path, path, err);
        free(path);
        return rc == ENOENT ? 0 : rc;
    }
    rc = trash_add(&snapshots->trash, snapshots->fs, snapshots->seed_path, err);
    return sync_removals(snapshots, rc, err);
}

int snapshots_run(struct snapshots *snapshots, struct store_job *job, struct error *err)
{
    ASSERT(job->draft < STORE_DRAFTS);
    switch (job->kind) {
    case STORE_WRITE_CHUNK:
        return write_chunk(snapshots, job, err);
    case STORE_COMMIT_DRAFT:
        return commit_draft(snapshots, job, err);
    case STORE_DROP_DRAFT:
        drop_draft(snapshots, job->draft);
        return 0;
    case STORE_READ_CHUNK:
        return read_chunk(snapshots, job, err);
    case STORE_PRUNE:
        return snapshots_prune(snapshots, job->index, err);
    case STORE_REMOVE_SNAPSHOT:
        return remove_snapshot(snapshots, job->index, err);
    default:
        ASSERT(job->kind == STORE_RETIRE_SEED);
        return retire_seed(snapshots, job->keep, err);
    }
}
