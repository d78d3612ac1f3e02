#include "store/fs.h"

#include "base/buf.h"
#include "base/cut.h"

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

int fs_list(struct fs *fs, const char *path, fs_name_visitor visit, void *arg, struct error *err)
{
    int rc = fs->list(fs, path, visit, arg);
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

struct prefixed_names {
    const char *prefix;
    struct buf names; /* each with its zero byte */
};

static void note_prefixed(void *arg, const char *name)
{
    struct prefixed_names *found = arg;
    if (slice_starts_with(slice_of_text(name), slice_of_text(found->prefix))) {
        buf_put(&found->names, name, strlen(name) + 1);
    }
}

static const char *take_name(struct slice *names)
{
    return (const char *)slice_cut(names, '\0').data;
}

int fs_move(struct fs *fs, const char *from_dir, const char *prefix, const char *to_dir, struct error *err)
{
    struct prefixed_names found = {.prefix = prefix};
    int rc = fs_list(fs, from_dir, note_prefixed, &found, err);
    for (struct slice names = buf_slice(&found.names); rc == 0 && names.len > 0;) {
        const char *name = take_name(&names);
        char *from = must_format("%s/%s", from_dir, name);
        char *to = must_format("%s/%s", to_dir, name);
        rc = fs_rename(fs, from, to, err);
        free(to);
        free(from);
    }
    buf_free(&found.names);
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
    struct prefixed_names found = {.prefix = prefix};
    int rc = fs_list(fs, dir, note_prefixed, &found, err);
    *numbers = NULL;
    *count = 0;
    for (struct slice names = buf_slice(&found.names); names.len > 0;) {
        struct slice digits = slice_of_text(take_name(&names) + strlen(prefix));
        uint64_t number;
        if (digits.len == NUMBER_DIGITS && slice_parse_decimal(digits, UINT64_MAX - 1, &number)) {
            *numbers = must_realloc(*numbers, (*count + 1) * sizeof number);
            (*numbers)[(*count)++] = number;
        }
    }
    if (*count > 1) {
        qsort(*numbers, *count, sizeof **numbers, highest_first);
    }
    buf_free(&found.names);
    return rc;
}

int fs_find(struct fs *fs, const char *dir, const char *name, bool *found, struct error *err)
{
    struct prefixed_names alike = {.prefix = name};
    int rc = fs_list(fs, dir, note_prefixed, &alike, err);
    *found = false;
    for (struct slice names = buf_slice(&alike.names); names.len > 0;) {
        *found |= strcmp(take_name(&names), name) == 0;
    }
    buf_free(&alike.names);
    return rc;
}
