/* Listing the writes in a server's log and history, from the oldest snapshot that they follow. */
#include "cli/inspect/inspection.h"
#include "cmdline/output.h"
#include "past/replay.h"
#include "server/process.h"
#include "shell/past_row.h"

#include <errno.h>

static void print_row(void *arg, const struct state_node *node, const struct past_row *row)
{
    (void)node;
    if (row && ((const struct inspection *)arg)->as_json) {
        output_print_json(stdout, past_row_json(row));
    } else if (row) {
        struct text_list cells = past_row_cells(row, SIZE_MAX);
        struct buf line = {0};
        for (size_t i = 0; i < cells.count; i++) {
            output_put_column(&line, slice_of_text(cells.all[i]));
            buf_put_u8(&line, i + 1 < cells.count ? '\t' : '\n');
        }
        output_write(stdout, buf_slice(&line));
        buf_free(&line);
        text_list_free(&cells);
    }
}

static bool is_being_read(void *arg, const struct state *state)
{
    (void)arg, (void)state;
    return !ferror(stdout);
}

int inspection_list_writes(struct inspection *inspection, const char *data_dir, const char *log_dir,
                           struct error *err)
{
    struct past_files files = past_files_of(fs_posix(), data_dir, log_dir);
    int rc = past_files_survey(&files, process_wall_clock_ms(NULL), err);
    const struct past_base *base = rc == 0 ? past_files_oldest(&files) : NULL;
    if (base) {
        struct past_listener listener = {SLICE_LITERAL("/"), .takes_subtree = true, .takes_sessions = true,
                                         .arg = inspection,  .changed = print_row,  .goes_on = is_being_read};
        struct machine *machine;
        int end = past_replay(&files, base, UINT64_MAX, &listener, &machine, err);
        machine_free(machine);
        if (end != ENODATA && end != ECANCELED) {
            output_complain("%s", err->text);
            inspection->damaged = true;
        }
    } else if (rc == 0) {
        rc =
            error_invalid(err, "%s holds no log of Paddock's that begins at its start or at a snapshot in %s",
                          log_dir, data_dir);
    }
    past_files_free(&files);
    return rc;
}
