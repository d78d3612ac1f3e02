#include "datadir/arming.h"

#include "store/fs.h"

#include <stdlib.h>
#include <unistd.h>

#define ARMING_PATH "%s/paddock-cutover"

bool arming_is_set(const struct config *config)
{
    char *path = must_format(ARMING_PATH, config->data_dir);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

int arming_set(const struct config *config, bool armed, struct error *err)
{
    char *path = must_format(ARMING_PATH, config->data_dir);
    int rc = armed ? fs_write_start(fs_posix(), path, SLICE_NULL, err) : fs_remove(fs_posix(), path, err);
    free(path);
    return rc != 0 ? rc : fs_sync_dir(fs_posix(), config->data_dir, err);
}
