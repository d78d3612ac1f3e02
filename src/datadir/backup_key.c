#include "datadir/backup_key.h"

#include "store/fs.h"

#include <stdlib.h>
#include <sys/random.h>

#define KEY_PATH "%s/paddock/backup-key"

/* Written in place, so that it needs no room, and not synced, since it ends with the process. */
int backup_key_publish(const struct config *config, struct backup_key *key, struct error *err)
{
    ASSERT(getentropy(key->bytes, sizeof key->bytes) == 0);
    char *path = must_format(KEY_PATH, config->data_dir);
    int rc = fs_write_start(fs_posix(), path, slice_of(key->bytes, sizeof key->bytes), err);
    free(path);
    return rc;
}

int backup_key_read(const struct config *config, struct backup_key *key, struct error *err)
{
    char *path = must_format(KEY_PATH, config->data_dir);
    size_t count = 0;
    int rc = fs_read_start(fs_posix(), path, key->bytes, sizeof key->bytes, &count, err);
    if (rc == 0 && count < sizeof key->bytes) {
        rc = error_invalid(err, "%s is cut short; a restart of the server writes it anew", path);
    }
    free(path);
    return rc;
}
