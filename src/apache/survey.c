/* Looking at a folder's files one by one. */
#include "apache/survey.h"

#include "apache/log.h"
#include "apache/snapshot.h"

static int count_transaction(void *arg, const struct transaction *transaction, struct error *err)
{
    (void)err;
    struct apache_file_report *report = arg;
    if (report->transactions++ == 0) {
        report->first_zxid = report->last_zxid = transaction->zxid;
    }
    report->last_zxid = MAX(report->last_zxid, transaction->zxid);
    return 0;
}

static int examine(const struct apache_file *file, bool is_log, const struct apache_listener *listener,
                   struct apache_file_report *report, struct error *err)
{
    *report = (struct apache_file_report){.path = file->path,
                                          .is_log = is_log,
                                          .size_bytes = file->size_bytes,
                                          .first_zxid = file->zxid,
                                          .last_zxid = file->zxid};
    if (is_log) {
        return apache_read_log(file, listener, count_transaction, report, &report->torn, err);
    }
    struct replay replay = replay_new();
    int result = apache_read_snapshot(file, listener, &replay, err);
    report->nodes = state_totals(replay.state).nodes;
    report->sessions = state_totals(replay.state).sessions;
    state_free(replay.state);
    return result;
}

int survey_fingerprint(const struct listing *listing, int64_t *fingerprint, struct error *err)
{
    const struct apache_files *snapshots = &listing->snapshots;
    *fingerprint = snapshots->count > 0 ? snapshots->all[snapshots->count - 1].zxid : 0;
    for (size_t i = listing->logs.count; i > 0; i--) {
        struct apache_file_report report;
        if (examine(&listing->logs.all[i - 1], true, NULL, &report, err) != 0) {
            return err->code;
        }
        if (report.transactions > 0) {
            *fingerprint = MAX(*fingerprint, report.last_zxid);
            break;
        }
    }
    return 0;
}

int apache_survey(const struct apache_folder *folder, struct apache_survey *survey, struct error *err)
{
    struct listing listing;
    int result = listing_read(&listing, folder, err);
    *survey = (struct apache_survey){.has_data = listing.snapshots.count + listing.logs.count > 0};
    result = result ? result : survey_fingerprint(&listing, &survey->fingerprint, err);
    result = result ? result : listing_read_epoch(&listing, "acceptedEpoch", &survey->accepted_epoch, err);
    listing_free(&listing);
    return result;
}

int apache_verify(const struct apache_folder *folder, const struct apache_listener *listener,
                  void (*visit)(void *arg, const struct apache_file_report *report), void *arg,
                  struct error *err)
{
    struct listing listing;
    int result = listing_read(&listing, folder, err);
    for (size_t i = 0; result == 0 && i < listing.snapshots.count + listing.logs.count; i++) {
        bool is_log = i >= listing.snapshots.count;
        const struct apache_file *file =
            is_log ? &listing.logs.all[i - listing.snapshots.count] : &listing.snapshots.all[i];
        struct apache_file_report report;
        struct error damage;
        if (examine(file, is_log, listener, &report, &damage) != 0) {
            report.damage = damage.text;
        }
        visit(arg, &report);
    }
    listing_free(&listing);
    return result;
}
