#include "cli/offline.h"
#include "cmdline/arguments.h"
#include "cmdline/output.h"
#include "store/fs.h"

#include <inttypes.h>

static int reseed(const struct config *config, void *unused, struct error *err)
{
    (void)unused;
    struct data data;
    if (data_open(config, &data, err)) {
        return err->code;
    }
    int rc = data_is_empty(&data) ? error_invalid(err, "%s holds no data of Paddock's", config->data_dir)
                                  : recovery_reseed(fs_posix(), data.store, &data.recovered, err);
    const struct machine *machine = data.recovered.machine;
    if (rc == 0 && data.recovered.loss.code != 0) {
        output_printf(stdout, "Going on without some writes: %s.\n", data.recovered.loss.text);
    }
    if (rc == 0 && machine->ensemble_id != 0 && !recovery_holds_only_a_seed(&data.recovered)) {
        output_printf(stdout, "Kept %zu nodes, up to zxid 0x%" PRIx64 ".\n",
                      state_totals(machine->state).nodes, (uint64_t)state_zxid(machine->state));
    }
    if (rc == 0) {
        output_printf(stdout, "At its next start this server offers its data to a new ensemble.\n");
    }
    data_close(&data);
    return rc;
}

static int run(int argc, char **argv)
{
    struct arguments arguments = {.operand_count = 1, .offline = true};
    arguments_parse_or_exit(&arguments, argc, argv);
    return offline_run(arguments.operands[0], reseed, NULL);
}

const struct command command_reseed = {
    .name = "reseed",
    .summary = "make a stopped server's data the seed of a new ensemble",
    .help = "usage: paddock reseed zoo.cfg\n"
            "\n"
            "Takes a stopped server out of its ensemble and keeps its data as the seed of a new one, which\n"
            "is bootstrapped with the server lines at the next start. The most advanced seed wins.\n"
            "\n"
            "After a majority is lost for good, run it on every survivor, and start them with empty\n"
            "replacements. Writes that no survivor had received are lost, and the old majority must\n"
            "never come back.\n"
            "\n"
            "If the log is damaged or has lost its end, it keeps the writes before that point, and moves\n"
            "the files to a folder paddock-aside-N.\n",
    .run = run,
};
