#include "server/last_backup.h"

#include "base/log.h"
#include "store/fs.h"

#include <inttypes.h>
#include <stdlib.h>

/* The same length each time, so that it is written in place. */
enum { DIGITS = 12 };

static int open_record(const struct config *config, enum fs_mode mode, struct fs_file **file,
                       struct error *err)
{
    char *path = must_format("%s/paddock/last-backup", config->data_dir);
    int rc = fs_open(fs_posix(), path, mode, file, err);
    free(path);
    return rc;
}

int64_t last_backup_read(const struct config *config)
{
    struct fs_file *file = NULL;
    struct error err;
    char text[DIGITS];
    size_t count = 0;
    uint64_t time_s = 0;
    bool sound = open_record(config, FS_READ, &file, &err) == 0 &&
                 fs_read(file, 0, text, sizeof text, &count, &err) == 0 &&
                 slice_parse_decimal(slice_of(text, count), INT64_MAX, &time_s);
    fs_close(file);
    return sound ? (int64_t)time_s : 0;
}

void last_backup_write(const struct config *config, int64_t time_s)
{
    struct fs_file *file = NULL;
    struct error err;
    char *text = must_format("%0*" PRId64 "\n", DIGITS, time_s);
    if (open_record(config, FS_UPDATE_OR_CREATE, &file, &err) ||
        fs_write(file, 0, slice_of_text(text), &err)) {
        log_warn("a restart will forget the time of this backup: %s", err.text);
    }
    fs_close(file);
    free(text);
}
