/* Which of Apache's files a folder holds. */
#pragma once

#include "apache/apache.h"

#define APACHE_VERSION_FOLDER "version-2"

struct apache_file {
    char *path;
    int64_t zxid; /* from its name */
    uint64_t size_bytes;
};

/* By zxid, oldest first. */
struct apache_files {
    struct apache_file *all;
    size_t count;
};

struct listing {
    char *snapshot_dir, *log_dir;
    enum apache_log_folder log_folder;
    struct apache_files snapshots, logs;
};

/* Call listing_free afterwards, whatever the result. */
int listing_read(struct listing *listing, const struct apache_folder *folder, struct error *err);
void listing_free(struct listing *listing);

enum { LISTING_EPOCH_BYTES = 31 };
/* `name` is "currentEpoch" or "acceptedEpoch", of which it reads that many bytes. Gives 0 if there is no such
 * file. */
int listing_read_epoch(const struct listing *listing, const char *name, int64_t *epoch, struct error *err);
