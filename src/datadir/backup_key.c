#include "datadir/backup_key.h"

#include "store/fs.h"

#include <stdlib.h>
#include <sys/random.h>

static int open_key(const struct config *config, enum fs_mode mode, struct fs_file **file, struct error *err)
{
    char *path = must_format("%s/paddock/backup-key", config->data_dir);
    int rc = fs_open(fs_posix(), path, mode, file, err);
    free(path);
    return rc;
}

/* Written in place, so that it needs no room, and not synced, since it ends with the process. */
int backup_key_publish(const struct config *config, struct backup_key *key, struct error *err)
{
    struct fs_file *file = NULL;
    ASSERT(getentropy(key->bytes, sizeof key->bytes) == 0);
    int rc = open_key(config, FS_UPDATE_OR_CREATE, &file, err);
    rc = rc != 0 ? rc : fs_write(file, 0, slice_of(key->bytes, sizeof key->bytes), err);
    fs_close(file);
    return rc;
}

int backup_key_read(const struct config *config, struct backup_key *key, struct error *err)
{
    struct fs_file *file = NULL;
    size_t count = 0;
    int rc = open_key(config, FS_READ, &file, err);
    rc = rc != 0 ? rc : fs_read(file, 0, key->bytes, sizeof key->bytes, &count, err);
    if (rc == 0 && count < sizeof key->bytes) {
        rc = error_invalid(err, "%s is cut short; a restart of the server writes it anew", file->path);
    }
    fs_close(file);
    return rc;
}
