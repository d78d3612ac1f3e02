#include "server/last_backup.h"

#include "base/log.h"
#include "store/fs.h"

#include <inttypes.h>
#include <stdlib.h>

/* The same length each time, so that it is written in place. */
enum { DIGITS = 12 };

#define RECORD_PATH "%s/paddock/last-backup"

int64_t last_backup_read(const struct config *config)
{
    char *path = must_format(RECORD_PATH, config->data_dir);
    struct error err;
    char text[DIGITS];
    size_t count = 0;
    uint64_t time_s = 0;
    bool sound = fs_read_start(fs_posix(), path, text, sizeof text, &count, &err) == 0 &&
                 slice_parse_decimal(slice_of(text, count), INT64_MAX, &time_s);
    free(path);
    return sound ? (int64_t)time_s : 0;
}

void last_backup_write(const struct config *config, int64_t time_s)
{
    char *path = must_format(RECORD_PATH, config->data_dir);
    struct error err;
    char *text = must_format("%0*" PRId64 "\n", DIGITS, time_s);
    if (fs_write_start(fs_posix(), path, slice_of_text(text), &err)) {
        log_warn("a restart will forget the time of this backup: %s", err.text);
    }
    free(path);
    free(text);
}
