#include "store/fs.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>

#define NUMBER_DIGITS 20

int fs_open(struct fs *fs, const char *path, enum fs_mode mode, struct fs_file **file, struct error *err)
{
    *file = NULL;
    int rc = fs->open(fs, path, mode, file);
    if (rc != 0) {
        return error_set(err, rc, "%s %s", mode == FS_CREATE ? "create" : "open", path);
    }
    (*file)->fs = fs;
    (*file)->path = must_strdup(path);
    return 0;
}

int fs_create(struct fs *fs, const char *path, struct fs_file **file, struct error *err)
{
    int rc = fs_open(fs, path, FS_CREATE, file, err);
    if (rc == EEXIST) {
        rc = fs_remove(fs, path, err);
        return rc != 0 ? rc : fs_open(fs, path, FS_CREATE, file, err);
    }
    return rc;
}

void fs_close(struct fs_file *file)
{
    if (file) {
        free(file->path);
        file->fs->close(file);
    }
}

int fs_read(struct fs_file *file, uint64_t offset, void *out, size_t size, size_t *count, struct error *err)
{
    int rc = file->fs->read(file, offset, out, size, count);
    return rc == 0 ? 0 : error_set(err, rc, "read %s at offset %" PRIu64, file->path, offset);
}

int fs_write(struct fs_file *file, uint64_t offset, struct slice bytes, struct error *err)
{
    int rc = bytes.len == 0 ? 0 : file->fs->write(file, offset, bytes);
    return rc == 0 ? 0 : error_set(err, rc, "write %s", file->path);
}

int fs_read_start(struct fs *fs, const char *path, void *out, size_t size, size_t *count, struct error *err)
{
    struct fs_file *file = NULL;
    int rc = fs_open(fs, path, FS_READ, &file, err);
    rc = rc != 0 ? rc : fs_read(file, 0, out, size, count, err);
    fs_close(file);
    return rc;
}

int fs_write_start(struct fs *fs, const char *path, struct slice bytes, struct error *err)
{
    struct fs_file *file = NULL;
    int rc = fs_open(fs, path, FS_UPDATE_OR_CREATE, &file, err);
    rc = rc != 0 ? rc : fs_write(file, 0, bytes, err);
    fs_close(file);
    return rc;
}

static int sync_failed(struct error *err, int code, const char *path)
{
    error_set(err, code, "sync %s", path);
    err->code = EIO;
    return EIO;
}

int fs_sync(struct fs_file *file, struct error *err)
{
    int rc = file->fs->sync(file);
    return rc == 0 ? 0 : sync_failed(err, rc, file->path);
}

int fs_sync_dir(struct fs *fs, const char *path, struct error *err)
{
    int rc = fs->sync_dir(fs, path);
    if (rc == EMFILE || rc == ENFILE || rc == EACCES) {
        return error_set(err, rc, "open %s", path); /* No sync was tried, so nothing is lost. */
    }
    return rc == 0 ? 0 : sync_failed(err, rc, path);
}

static int sync_parent(struct fs *fs, const char *path, struct error *err)
{
    char *copy = must_strdup(path);
    int rc = fs_sync_dir(fs, dirname(copy), err);
    free(copy);
    return rc;
}

int fs_list(struct fs *fs, const char *path, struct buf *names, struct error *err)
{
    int rc = fs->list(fs, path, names);
    return rc == 0 || rc == ENOENT ? 0 : error_set(err, rc, "list %s", path);
}

int fs_remove(struct fs *fs, const char *path, struct error *err)
{
    int rc = fs->remove(fs, path);
    return rc == 0 || rc == ENOENT ? 0 : error_set(err, rc, "remove %s", path);
}

int fs_rename(struct fs *fs, const char *from, const char *to, struct error *err)
{
    int rc = fs->rename(fs, from, to);
    return rc == 0 ? sync_parent(fs, to, err) : error_set(err, rc, "rename %s to %s", from, to);
}

int fs_move(struct fs *fs, const char *from_dir, const char *prefix, const char *to_dir, struct error *err)
{
    struct buf names = {0};
    int rc = fs_list(fs, from_dir, &names, err);
    TEXTS_EACH (name, names) {
        if (rc == 0 && strncmp(name, prefix, strlen(prefix)) == 0) {
            char *from = must_format("%s/%s", from_dir, name);
            char *to = must_format("%s/%s", to_dir, name);
            rc = fs_rename(fs, from, to, err);
            free(to);
            free(from);
        }
    }
    buf_free(&names);
    return rc != 0 ? rc : fs_sync_dir(fs, from_dir, err);
}

static int make_dir(struct fs *fs, const char *path, struct error *err)
{
    int rc = fs->make_dir(fs, path);
    if (rc == EEXIST) {
        /* A killed process may have made it and not synced. More often the folder above is not ours,
         * and may be unreadable or read-only, so failing to sync it means nothing. */
        (void)sync_parent(fs, path, err);
        return 0;
    }
    return rc == 0 ? sync_parent(fs, path, err) : error_set(err, rc, "make the folder %s", path);
}

int fs_make_dirs(struct fs *fs, const char *path, struct error *err)
{
    char *prefix = must_format("%s/", path);
    int rc = 0;
    for (char *slash = strchr(prefix + 1, '/'); slash && rc == 0; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        rc = make_dir(fs, prefix, err);
        *slash = '/';
    }
    free(prefix);
    return rc;
}

bool fs_is_shortage(int code)
{
    return code == ENOSPC || code == EDQUOT || code == EMFILE || code == ENFILE;
}

char *fs_numbered_path(const char *dir, const char *prefix, uint64_t number)
{
    return must_format("%s/%s%0*" PRIu64, dir, prefix, NUMBER_DIGITS, number);
}

static int highest_first(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a < b) - (a > b);
}

int fs_list_numbered(struct fs *fs, const char *dir, const char *prefix, uint64_t **numbers, size_t *count,
                     struct error *err)
{
    struct buf names = {0};
    int rc = fs_list(fs, dir, &names, err);
    *numbers = NULL;
    *count = 0;
    TEXTS_EACH (name, names) {
        uint64_t number;
        if (strlen(name) == strlen(prefix) + NUMBER_DIGITS && strncmp(name, prefix, strlen(prefix)) == 0 &&
            slice_parse_decimal(slice_of_text(name + strlen(prefix)), UINT64_MAX - 1, &number)) {
            *numbers = must_realloc(*numbers, (*count + 1) * sizeof number);
            (*numbers)[(*count)++] = number;
        }
    }
    if (*count > 1) {
        qsort(*numbers, *count, sizeof **numbers, highest_first);
    }
    buf_free(&names);
    return rc;
}

int fs_find(struct fs *fs, const char *dir, const char *name, bool *found, struct error *err)
{
    struct buf names = {0};
    int rc = fs_list(fs, dir, &names, err);
    *found = false;
    TEXTS_EACH (listed, names) {
        *found |= strcmp(listed, name) == 0;
    }
    buf_free(&names);
    return rc;
}
