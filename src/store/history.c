#include "store/history.h"

#include <stdlib.h>

char *history_path(const char *dir, const char *prefix, uint64_t number)
{
    char *longer = must_format(HISTORY_PREFIX "%s", prefix);
    char *path = fs_numbered_path(dir, longer, number);
    free(longer);
    return path;
}

bool history_keep(struct fs *fs, const char *dir, const char *prefix, uint64_t number)
{
    char *from = fs_numbered_path(dir, prefix, number), *to = history_path(dir, prefix, number);
    bool is_kept = fs->rename(fs, from, to) == 0;
    free(to);
    free(from);
    return is_kept;
}

int history_drop(struct fs *fs, const char *dir, size_t *count, struct error *err)
{
    struct buf names = {0};
    size_t before = *count;
    int rc = fs_list(fs, dir, &names, err);
    TEXTS_EACH (name, names) {
        if (rc == 0 && slice_starts_with(slice_of_text(name), SLICE_LITERAL(HISTORY_PREFIX))) {
            char *path = must_format("%s/%s", dir, name);
            rc = fs_remove(fs, path, err);
            *count += rc == 0;
            free(path);
        }
    }
    buf_free(&names);
    return rc != 0 || *count == before ? rc : fs_sync_dir(fs, dir, err);
}
