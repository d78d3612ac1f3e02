#include "cli/backup_folder.h"

#include "cmdline/text_list.h"
#include "store/snapshot_file.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#define NAME_FORMAT "paddock-%Y%m%dT%H%M%SZ.backup"
#define NAME_PATTERN "paddock-[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]T[0-9][0-9][0-9][0-9][0-9][0-9]Z.backup"

enum { ABANDONED_AFTER_S = 24 * 3600 };

/* Adds the paths of the files whose names match, the oldest first. */
static int list(const char *folder, const char *pattern, struct text_list *paths, struct error *err)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, versionsort);
    for (int i = 0; i < count; i++) {
        if (fnmatch(pattern, entries[i]->d_name, 0) == 0) {
            text_list_add(paths, must_format("%s/%s", folder, entries[i]->d_name));
        }
        free(entries[i]);
    }
    int rc = count < 0 ? error_set(err, errno, "list %s", folder) : 0;
    free(entries);
    return rc;
}

int backup_folder_plan(const char *folder, char **next, char **newest, struct error *err)
{
    struct text_list backups = {0};
    if (fs_make_dirs(fs_posix(), folder, err) || list(folder, NAME_PATTERN, &backups, err)) {
        return err->code;
    }
    char name[sizeof "paddock-20000101T000000Z.backup"];
    time_t now = time(NULL);
    struct tm utc;
    (void)strftime(name, sizeof name, NAME_FORMAT, gmtime_r(&now, &utc));
    *next = must_format("%s/%s", folder, name);
    *newest = backups.count > 0 ? must_strdup(backups.all[backups.count - 1]) : NULL;
    text_list_free(&backups);
    return 0;
}

static int remove_abandoned(const char *folder, struct error *err)
{
    struct text_list unfinished = {0};
    int rc = list(folder, NAME_PATTERN ".*" SNAPSHOT_FILE_TEMPORARY_SUFFIX, &unfinished, err);
    for (size_t i = 0; rc == 0 && i < unfinished.count; i++) {
        struct stat facts;
        if (stat(unfinished.all[i], &facts) == 0 && facts.st_mtime < time(NULL) - ABANDONED_AFTER_S) {
            rc = fs_remove(fs_posix(), unfinished.all[i], err);
        }
    }
    text_list_free(&unfinished);
    return rc;
}

int backup_folder_prune(const char *folder, const char *saved, size_t keep, struct error *err)
{
    struct text_list backups = {0};
    int rc = list(folder, NAME_PATTERN, &backups, err);
    for (size_t i = 0, left = backups.count; rc == 0 && left > keep; i++) {
        if (strcmp(backups.all[i], saved) != 0) { /* It is the oldest by name if the clock went back. */
            rc = fs_remove(fs_posix(), backups.all[i], err);
            left--;
        }
    }
    text_list_free(&backups);
    return rc ? rc : remove_abandoned(folder, err);
}
