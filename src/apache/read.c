/* Reading a folder as Apache would at its start: the newest valid snapshot, and then the logged
 * transactions after the zxid in its name. A gap in the zxids is an error, since it means that a log is
 * missing. */
#include "apache/input.h"
#include "apache/log.h"
#include "apache/snapshot.h"
#include "apache/survey.h"
#include "state/import.h"

#include <inttypes.h>

struct recovery {
    struct listing listing;
    const struct apache_listener *listener;
    struct apache_history *history;
    struct replay replay;
    const struct apache_file *passed_over; /* the newest snapshot, if it is not valid */
    struct error its_fault;
};

/* With no valid snapshot the replay starts from nothing, as Apache 3.4 does before it has taken one. */
static void load_snapshot(struct recovery *recovery)
{
    for (size_t i = recovery->listing.snapshots.count; i > 0; i--) {
        const struct apache_file *file = &recovery->listing.snapshots.all[i - 1];
        struct error fault;
        if (apache_read_snapshot(file, recovery->listener, &recovery->replay, &fault) == 0) {
            recovery->history->last_zxid = recovery->history->snapshot_zxid = file->zxid;
            return;
        }
        apache_warn(recovery->listener, "%s; going on from older files", fault.text);
        if (recovery->passed_over == NULL) {
            recovery->passed_over = file;
            recovery->its_fault = fault;
        }
        state_free(recovery->replay.state);
        recovery->replay = replay_new();
    }
}

static int replay_transaction(void *arg, const struct transaction *transaction, struct error *err)
{
    struct recovery *recovery = arg;
    int64_t last = recovery->history->last_zxid, zxid = transaction->zxid;
    recovery->history->logged_zxid = MAX(recovery->history->logged_zxid, zxid);
    if (zxid <= last) {
        return 0; /* It is in the snapshot, or Apache logged it twice. */
    }
    if (!apache_zxid_follows(zxid, last)) {
        return error_invalid(err, "there is a gap: zxid 0x%" PRIx64 " follows 0x%" PRIx64, (uint64_t)zxid,
                             (uint64_t)last);
    }
    recovery->history->last_zxid = zxid;
    return replay_apply(&recovery->replay, transaction, err);
}

static int replay_logs(struct recovery *recovery, struct error *err)
{
    const struct apache_files *logs = &recovery->listing.logs;
    size_t first = 0;
    while (first + 1 < logs->count && logs->all[first + 1].zxid - 1 <= recovery->history->last_zxid) {
        first++;
    }
    /* A log is named for the zxid after the last of the log before. */
    recovery->history->logged_zxid = first > 0 ? logs->all[first].zxid - 1 : 0;
    for (size_t i = first; i < logs->count; i++) {
        bool torn;
        if (apache_read_log(&logs->all[i], recovery->listener, replay_transaction, recovery, &torn, err) !=
            0) {
            return recovery->passed_over ? error_wrap(err, "%s; and older files cannot make up for it",
                                                      recovery->its_fault.text)
                                         : err->code;
        }
    }
    if (recovery->passed_over && recovery->history->last_zxid < recovery->passed_over->zxid) {
        return error_invalid(err,
                             "%s; and older files reach only zxid 0x%" PRIx64 ". Move it away to accept that",
                             recovery->its_fault.text, (uint64_t)recovery->history->last_zxid);
    }
    if (logs->count == 0 && recovery->history->last_zxid > 0) {
        apache_warn(recovery->listener, "%s holds no log, so any write after the snapshot is missing",
                    recovery->listing.log_dir);
    }
    return 0;
}

/* Apache writes a snapshot before the epoch that goes with it, and standalone it writes no epoch at all. */
static int settle_epochs(struct recovery *recovery, struct error *err)
{
    struct apache_history *history = recovery->history;
    if (listing_read_epoch(&recovery->listing, "currentEpoch", &history->current_epoch, err) != 0 ||
        listing_read_epoch(&recovery->listing, "acceptedEpoch", &history->accepted_epoch, err) != 0) {
        return err->code;
    }
    history->current_epoch = MAX(history->current_epoch, apache_epoch_of(history->last_zxid));
    history->accepted_epoch = MAX(history->accepted_epoch, history->current_epoch);
    int64_t highest = MAX(history->accepted_epoch, apache_epoch_of(recovery->replay.highest_zxid));
    if (highest >= apache_epoch_of(STATE_ZXID_MAX)) {
        return error_invalid(err, "%s: the epoch %" PRId64 " is too high", recovery->listing.snapshot_dir,
                             highest);
    }
    history->next_epoch_zxid = (highest + 1) << APACHE_EPOCH_SHIFT;
    return 0;
}

static int recover(struct recovery *recovery, const struct apache_folder *folder, struct error *err)
{
    struct listing *listing = &recovery->listing;
    struct apache_history *history = recovery->history;
    if (listing_read(listing, folder, err) != 0 ||
        survey_fingerprint(listing, &history->fingerprint, err) != 0) {
        return err->code;
    }
    if (listing->snapshots.count + listing->logs.count == 0) {
        return error_invalid(err, "%s holds no ZooKeeper snapshot or log", listing->snapshot_dir);
    }
    load_snapshot(recovery);
    if (replay_logs(recovery, err) != 0 || settle_epochs(recovery, err) != 0) {
        return err->code;
    }
    history->fuzzy_zxid = recovery->replay.highest_zxid;
    history->log_folder = listing->log_folder;
    history->digest = replay_finish(&recovery->replay, history->last_zxid, recovery->listener);
    return 0;
}

struct state *apache_read(const struct apache_folder *folder, const struct apache_listener *listener,
                          struct apache_history *history, struct error *err)
{
    *history = (struct apache_history){0};
    struct recovery recovery = {.listener = listener, .history = history, .replay = replay_new()};
    int result = recover(&recovery, folder, err);
    listing_free(&recovery.listing);
    if (result != 0) {
        state_free(recovery.replay.state);
        return NULL;
    }
    return recovery.replay.state;
}

/* snapshot.0 with no log is what Apache leaves if it never stored a write, and also what remains of a young
 * server whose dataLogDir is not mounted. A member may pass for empty, since its peers then decide. */
static bool lacks_all_logs(const struct apache_history *history, bool standalone)
{
    return history->logged_zxid == 0 &&
           (history->snapshot_zxid > 0 || history->log_folder == APACHE_LOG_FOLDER_ABSENT ||
            (history->log_folder == APACHE_LOGS_APART && standalone));
}

int apache_check_whole(const struct apache_history *history, bool standalone, struct error *err)
{
    if (lacks_all_logs(history, standalone)) {
        return error_invalid(err, "there is a snapshot and no log, so any later write is missing");
    }
    /* A member's snapshot can come from the leader, or be ahead of its log after a crash. Another member's
     * history then wins. A standalone server applies only what it has logged. */
    int64_t shown = MAX(history->snapshot_zxid, history->fuzzy_zxid);
    if (standalone && shown > history->logged_zxid) {
        return error_invalid(err, "the snapshot shows zxid 0x%" PRIx64 ", and the logs end at 0x%" PRIx64,
                             (uint64_t)shown, (uint64_t)history->logged_zxid);
    }
    if (history->digest == APACHE_DIGEST_DIFFERENT) {
        return error_invalid(err, "the tree differs from the digest that Apache recorded");
    }
    return 0;
}
