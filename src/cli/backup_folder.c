#include "cli/backup_folder.h"

#include "store/snapshot_file.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define NAME_FORMAT "paddock-%Y%m%dT%H%M%SZ.backup"
#define NAME_PATTERN "paddock-[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]T[0-9][0-9][0-9][0-9][0-9][0-9]Z.backup"

enum { ABANDONED_AFTER_S = 24 * 3600 };

static int is_backup(const struct dirent *entry)
{
    return fnmatch(NAME_PATTERN, entry->d_name, 0) == 0;
}

static int is_unfinished(const struct dirent *entry)
{
    return fnmatch(NAME_PATTERN ".*" SNAPSHOT_FILE_TEMPORARY_SUFFIX, entry->d_name, 0) == 0;
}

struct listing {
    char **paths; /* the oldest first */
    size_t count;
};

static int list(const char *folder, int (*wanted)(const struct dirent *), struct listing *listing,
                struct error *err)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, wanted, versionsort);
    *listing = (struct listing){0};
    if (count < 0) {
        return error_set(err, errno, "list %s", folder);
    }
    *listing = (struct listing){must_alloc((size_t)count * sizeof(char *)), (size_t)count};
    for (size_t i = 0; i < listing->count; i++) {
        listing->paths[i] = must_format("%s/%s", folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return 0;
}

static void listing_free(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++) {
        free(listing->paths[i]);
    }
    free(listing->paths);
}

int backup_folder_plan(const char *folder, char **next, char **newest, struct error *err)
{
    struct listing backups;
    if (fs_make_dirs(fs_posix(), folder, err) || list(folder, is_backup, &backups, err)) {
        return err->code;
    }
    char name[sizeof "paddock-20000101T000000Z.backup"];
    time_t now = time(NULL);
    struct tm utc;
    (void)strftime(name, sizeof name, NAME_FORMAT, gmtime_r(&now, &utc));
    *next = must_format("%s/%s", folder, name);
    *newest = backups.count > 0 ? must_strdup(backups.paths[backups.count - 1]) : NULL;
    listing_free(&backups);
    return 0;
}

static int remove_file(const char *path, struct error *err)
{
    return unlink(path) == 0 || errno == ENOENT ? 0 : error_set(err, errno, "remove %s", path);
}

static int remove_abandoned(const char *folder, struct error *err)
{
    struct listing unfinished;
    int rc = list(folder, is_unfinished, &unfinished, err);
    for (size_t i = 0; rc == 0 && i < unfinished.count; i++) {
        struct stat facts;
        if (stat(unfinished.paths[i], &facts) == 0 && facts.st_mtime < time(NULL) - ABANDONED_AFTER_S) {
            rc = remove_file(unfinished.paths[i], err);
        }
    }
    listing_free(&unfinished);
    return rc;
}

int backup_folder_prune(const char *folder, const char *saved, size_t keep, struct error *err)
{
    struct listing backups;
    int rc = list(folder, is_backup, &backups, err);
    for (size_t i = 0, left = backups.count; rc == 0 && left > keep; i++) {
        if (strcmp(backups.paths[i], saved) != 0) { /* It is the oldest by name if the clock went back. */
            rc = remove_file(backups.paths[i], err);
            left--;
        }
    }
    listing_free(&backups);
    return rc ? rc : remove_abandoned(folder, err);
}
