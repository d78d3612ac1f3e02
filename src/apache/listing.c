#include "apache/listing.h"

#include "apache/format.h"
#include "state/import.h"
#include "store/fs.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static char *version_folder(const char *dir)
{
    size_t length = strlen(dir);
    while (length > 1 && dir[length - 1] == '/') {
        length--;
    }
    char *nested = must_format("%.*s/" APACHE_VERSION_FOLDER, (int)length, dir);
    char *itself = must_format("%.*s", (int)length, dir);
    struct stat status;
    bool named_itself = stat(nested, &status) != 0 && strcmp(basename(itself), APACHE_VERSION_FOLDER) == 0;
    free(named_itself ? nested : itself);
    return named_itself ? itself : nested;
}

/* The zxid in a name such as "snapshot.1a.gz", or -1 if it is some other file's. */
static int64_t zxid_in_name(const char *name, const char *prefix, bool may_be_compressed)
{
    if (strncmp(name, prefix, strlen(prefix)) != 0 || !isxdigit((unsigned char)name[strlen(prefix)])) {
        return -1;
    }
    char *suffix;
    unsigned long long zxid = strtoull(name + strlen(prefix), &suffix, 16);
    bool compressed = strcmp(suffix, ".gz") == 0 || strcmp(suffix, ".snappy") == 0;
    return zxid <= INT64_MAX && (*suffix == '\0' || (compressed && may_be_compressed)) ? (int64_t)zxid : -1;
}

static int add_if_apaches(struct listing *listing, const char *dir, const char *name, struct error *err)
{
    int64_t snapshot_zxid = zxid_in_name(name, "snapshot.", true),
            log_zxid = zxid_in_name(name, "log.", false);
    if (snapshot_zxid < 0 && log_zxid < 0) {
        return 0;
    }
    bool is_log = log_zxid >= 0;
    const char *home = is_log ? listing->log_dir : listing->snapshot_dir;
    if (strcmp(dir, home) != 0) {
        return error_invalid(err, "%s/%s belongs in %s: check dataDir and dataLogDir", dir, name, home);
    }
    struct apache_files *files = is_log ? &listing->logs : &listing->snapshots;
    files->all = must_realloc(files->all, (files->count + 1) * sizeof *files->all);
    struct apache_file *file = &files->all[files->count++];
    *file = (struct apache_file){must_format("%s/%s", dir, name), .zxid = MAX(snapshot_zxid, log_zxid)};
    struct stat status;
    if (stat(file->path, &status) != 0) {
        return error_set(err, errno, "read %s", file->path);
    }
    file->size_bytes = (uint64_t)status.st_size;
    return S_ISREG(status.st_mode) ? 0 : error_invalid(err, "%s is not a regular file", file->path);
}

static int scan(struct listing *listing, const char *dir, struct error *err)
{
    struct buf names = {0};
    int result = fs_list(fs_posix(), dir, &names, err);
    TEXTS_EACH (name, names) {
        result = result ? result : add_if_apaches(listing, dir, name, err);
    }
    buf_free(&names);
    return result;
}

static int compare_files(const void *left, const void *right)
{
    const struct apache_file *a = left, *b = right;
    return a->zxid == b->zxid ? strcmp(a->path, b->path) : a->zxid < b->zxid ? -1 : 1;
}

static void sort(struct apache_files *files)
{
    if (files->count > 0) {
        qsort(files->all, files->count, sizeof *files->all, compare_files);
    }
}

int listing_read(struct listing *listing, const struct apache_folder *folder, struct error *err)
{
    *listing = (struct listing){.snapshot_dir = version_folder(folder->data_dir)};
    listing->log_dir = version_folder(folder->log_dir ? folder->log_dir : folder->data_dir);
    bool apart = !fs_posix_same_folder(listing->snapshot_dir, listing->log_dir);
    if (apart) {
        listing->log_folder =
            access(listing->log_dir, F_OK) == 0 ? APACHE_LOGS_APART : APACHE_LOG_FOLDER_ABSENT;
    } else {
        free(listing->log_dir);
        listing->log_dir = must_strdup(listing->snapshot_dir);
    }
    if (scan(listing, listing->snapshot_dir, err) != 0 ||
        (apart && scan(listing, listing->log_dir, err) != 0)) {
        return err->code;
    }
    sort(&listing->snapshots);
    sort(&listing->logs);
    return 0;
}

static void free_files(struct apache_files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        free(files->all[i].path);
    }
    free(files->all);
}

void listing_free(struct listing *listing)
{
    free_files(&listing->snapshots);
    free_files(&listing->logs);
    free(listing->snapshot_dir);
    free(listing->log_dir);
}

static int parse_epoch(FILE *file, const char *path, int64_t *epoch, struct error *err)
{
    char text[LISTING_EPOCH_BYTES + 1] = {0}, *end;
    if (fread(text, 1, sizeof text - 1, file) == 0 && ferror(file)) {
        return error_set(err, errno, "read %s", path);
    }
    *epoch = strtoll(text, &end, 10);
    if (end == text || end[strspn(end, " \t\r\n")] != '\0' || *epoch < 0 ||
        *epoch >= STATE_ZXID_MAX >> APACHE_EPOCH_SHIFT) {
        return error_invalid(err, "%s does not hold an epoch", path);
    }
    return 0;
}

int listing_read_epoch(const struct listing *listing, const char *name, int64_t *epoch, struct error *err)
{
    char *path = must_format("%s/%s", listing->snapshot_dir, name);
    FILE *file = fopen(path, "re");
    int result = 0;
    *epoch = 0;
    if (file) {
        result = parse_epoch(file, path, epoch, err);
        (void)fclose(file);
    } else if (errno != ENOENT) {
        result = error_set(err, errno, "open %s", path);
    }
    free(path);
    return result;
}
