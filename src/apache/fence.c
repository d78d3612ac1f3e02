#include "apache/fence.h"

#include "apache/log.h"
#include "store/fs.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define FENCE_WORDS "fenced by Paddock"

static char *epoch_path(const struct listing *listing)
{
    return must_format("%s/acceptedEpoch", listing->snapshot_dir);
}

static bool has_fence(const struct listing *listing)
{
    char *path = epoch_path(listing);
    char text[128] = {0};
    struct fs_file *file = NULL;
    struct error ignored;
    if (fs_open(fs_posix(), path, FS_READ, &file, &ignored) == 0) {
        (void)fs_read(file, 0, text, sizeof text - 1, &(size_t){0}, &ignored);
    }
    fs_close(file);
    free(path);
    return strstr(text, FENCE_WORDS) != NULL;
}

/* The new file gets the old one's owner and mode, so that Apache can read it whoever we are. */
static int replace_epoch(const struct listing *listing, const char *text, struct error *err)
{
    char *path = epoch_path(listing);
    char *temporary = must_format("%s.paddock", path);
    struct fs_file *file = NULL;
    struct stat old;
    bool failed = fs_create(fs_posix(), temporary, &file, err) || fs_write(file, 0, slice_of_text(text), err);
    if (!failed && (stat(path, &old) == 0 || stat(listing->snapshot_dir, &old) == 0)) {
        bool has_its_owner = chown(temporary, old.st_uid, old.st_gid) == 0;
        (void)chmod(temporary, has_its_owner ? old.st_mode & 0666 : 0644);
    }
    failed = failed || fs_sync(file, err) || fs_rename(fs_posix(), temporary, path, err);
    fs_close(file);
    free(temporary);
    free(path);
    return failed ? err->code : 0;
}

static int set_fence(const struct apache_folder *folder, bool stands, struct error *err)
{
    struct listing listing;
    int64_t epoch = 0;
    int rc = listing_read(&listing, folder, err);
    rc = rc != 0 ? rc : listing_read_epoch(&listing, "acceptedEpoch", &epoch, err);
    if (rc == 0 && has_fence(&listing) != stands) {
        /* Without the file, as in an export, Apache goes by the newest zxid. */
        const struct apache_files *snapshots = &listing.snapshots;
        epoch = MAX(epoch, snapshots->count ? apache_epoch_of(snapshots->all[snapshots->count - 1].zxid) : 0);
        /* The blanks fill all that listing_read_epoch looks at, in every release. */
        char *text = stands ? must_format("%-*" PRId64 FENCE_WORDS, LISTING_EPOCH_BYTES, epoch)
                            : must_format("%" PRId64, epoch);
        rc = replace_epoch(&listing, text, err);
        free(text);
    }
    listing_free(&listing);
    return rc;
}

int apache_fence(const struct apache_folder *folder, struct error *err)
{
    return set_fence(folder, true, err);
}

int apache_lift_fence(const struct apache_folder *folder, struct error *err)
{
    return set_fence(folder, false, err);
}

/* Apache makes both folders at each start, so one that is missing is not mounted here. */
int apache_check_reach(const struct apache_folder *folder, struct error *err)
{
    struct listing listing;
    int rc = listing_read(&listing, folder, err);
    const struct apache_files *logs = &listing.logs;
    const char *log = logs->count > 0 ? logs->all[logs->count - 1].path : listing.log_dir;
    if (rc == 0 && access(listing.snapshot_dir, W_OK) != 0) {
        rc = error_set(err, errno, "write to %s", listing.snapshot_dir);
    } else if (rc == 0 && access(log, R_OK) != 0) {
        rc = error_set(err, errno, "read %s", log);
    }
    listing_free(&listing);
    return rc;
}

bool apache_is_fenced(const struct apache_folder *folder)
{
    struct listing listing;
    struct error ignored;
    (void)listing_read(&listing, folder, &ignored);
    bool fenced = has_fence(&listing);
    listing_free(&listing);
    return fenced;
}

struct gathering {
    struct apache_ending *ending;
    int64_t after_zxid;
};

static int gather(void *arg, const struct transaction *transaction, struct error *err)
{
    (void)err;
    const struct gathering *gathering = arg;
    struct apache_ending *ending = gathering->ending;
    ending->last_zxid = MAX(ending->last_zxid, transaction->zxid);
    if (transaction->zxid > gathering->after_zxid) {
        ending->reconfig_zxid =
            transaction->type == WIRE_RECONFIG ? transaction->zxid : ending->reconfig_zxid;
        if (ending->tail.len + transaction->payload.len < APACHE_TAIL_BYTES_MAX) {
            buf_put_sized(&ending->tail, transaction->payload);
        }
    }
    return 0;
}

static int read_ending(const struct listing *listing, struct gathering *gathering, struct error *err)
{
    struct apache_ending *ending = gathering->ending;
    const struct apache_files *logs = &listing->logs, *snapshots = &listing->snapshots;
    ending->last_zxid = snapshots->count > 0 ? snapshots->all[snapshots->count - 1].zxid : 0;
    size_t first = 0;
    while (first + 1 < logs->count && logs->all[first + 1].zxid <= gathering->after_zxid) {
        first++;
    }
    for (size_t i = first; i < logs->count; i++) {
        if (apache_read_log(&logs->all[i], NULL, gather, gathering, &(bool){false}, err)) {
            return err->code;
        }
    }
    if (listing_read_epoch(listing, "currentEpoch", &ending->current_epoch, err) ||
        listing_read_epoch(listing, "acceptedEpoch", &ending->accepted_epoch, err)) {
        return err->code;
    }
    bool has_data = snapshots->count + logs->count > 0;
    ending->current_epoch = has_data ? MAX(ending->current_epoch, apache_epoch_of(ending->last_zxid)) : 0;
    ending->accepted_epoch = has_data ? MAX(ending->accepted_epoch, ending->current_epoch) : 0;
    return 0;
}

int apache_read_ending(const struct apache_folder *folder, int64_t after_zxid, struct apache_ending *ending,
                       struct error *err)
{
    struct listing listing;
    *ending = (struct apache_ending){0};
    int rc = listing_read(&listing, folder, err);
    rc = rc != 0 ? rc : read_ending(&listing, &(struct gathering){ending, after_zxid}, err);
    listing_free(&listing);
    return rc;
}
