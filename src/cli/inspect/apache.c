#include "apache/apache.h"
#include "cli/inspect/inspection.h"
#include "cmdline/output.h"

#include <inttypes.h>

static void add_file(void *inspection, const struct apache_file_report *report)
{
    if (report->damage) {
        inspection_add_damage(inspection, report->damage);
    } else if (report->is_log) {
        output_printf(stdout, "  %s: %" PRIu64 " transactions, zxids 0x%" PRIx64 " to 0x%" PRIx64 "%s\n",
                      report->path, report->transactions, (uint64_t)report->first_zxid,
                      (uint64_t)report->last_zxid, report->torn ? ", then an unfinished one" : "");
    } else {
        output_printf(stdout, "  %s: %" PRIu64 " nodes, %" PRIu64 " sessions, %" PRIu64 " bytes\n",
                      report->path, report->nodes, report->sessions, report->size_bytes);
    }
}

static void add_warning(void *unused, const char *text)
{
    (void)unused;
    output_printf(stdout, "  warning: %s\n", text);
}

static void add_history(struct inspection *inspection, const struct apache_folder *folder)
{
    static const char *const verdicts[] = {[APACHE_DIGEST_ABSENT] = "Apache recorded no digest",
                                           [APACHE_DIGEST_EQUAL] = "the tree matches Apache's digest",
                                           [APACHE_DIGEST_DIFFERENT] =
                                               "the tree differs from Apache's digest"};
    struct apache_history history;
    struct error err;
    struct state *state = apache_read(folder, &(struct apache_listener){.warn = add_warning}, &history, &err);
    if (state == NULL) {
        inspection_add_damage(inspection, err.text);
        return;
    }
    output_printf(stdout, "  current epoch %" PRId64 ", accepted epoch %" PRId64 "; %s\n",
                  history.current_epoch, history.accepted_epoch, verdicts[history.digest]);
    bool standalone = history.accepted_epoch == 0;
    if (apache_check_whole(&history, standalone, &err)) {
        (void)error_wrap(&err, "a take-over would stop");
        inspection_add_damage(inspection, err.text);
    }
    inspection_add_state(inspection, state, true);
    state_free(state);
}

bool inspection_add_apache(struct inspection *inspection, const char *data_dir, const char *log_dir)
{
    struct apache_folder folder = {data_dir, log_dir};
    struct apache_survey survey;
    struct error err;
    if (apache_survey(&folder, &survey, &err) == 0 && !survey.has_data) {
        return false;
    }
    output_printf(stdout, "Apache ZooKeeper's data in %s\n", data_dir);
    if (apache_verify(&folder, NULL, add_file, inspection, &err)) {
        inspection_add_damage(inspection, err.text);
    } else {
        add_history(inspection, &folder);
    }
    return true;
}
