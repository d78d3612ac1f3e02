#include "cli/offline.h"
#include "cmdline/arguments.h"
#include "cmdline/output.h"
#include "datadir/migration.h"

#include <stdlib.h>

static int choose(const struct config *config, void *arg, struct error *err)
{
    bool apache = *(const bool *)arg;
    struct data data;
    char *saved = NULL;
    bool reseeded = false;
    bool failed =
        data_open(config, &data, err) || (apache ? migration_choose_apache(config, &data, &saved, err)
                                                 : migration_choose_paddock(config, &data, &reseeded, err));
    if (!failed && saved) {
        output_printf(stdout, "Kept Paddock's data as the backup %s.\n", saved);
    }
    if (!failed) {
        output_printf(stdout, "At its next start this server %s.\n",
                      apache ? "offers Apache's data to a new ensemble"
                      : reseeded
                          ? "offers Paddock's data to a new ensemble, which counts on above Apache's zxids"
                          : "goes on from Paddock's data");
    }
    free(saved);
    data_close(&data);
    return failed ? err->code : 0;
}

static int run(int argc, char **argv)
{
    struct arguments arguments = {.operand_count = 2, .offline = true};
    arguments_parse_or_exit(&arguments, argc, argv);
    bool apache = strcmp(arguments.operands[0], "apache") == 0;
    if (!apache && strcmp(arguments.operands[0], "paddock") != 0) {
        return arguments_refuse("the choice is apache or paddock");
    }
    return offline_run(arguments.operands[1], choose, &apache);
}

const struct command command_choose = {
    .name = "choose",
    .summary = "say whether Apache's data or Paddock's is current",
    .help =
        "usage: paddock choose apache|paddock zoo.cfg\n"
        "\n"
        "Says which data a stopped server goes on from, when Apache ZooKeeper has run since Paddock did.\n"
        "Make the same choice on every member.\n"
        "\n"
        "  apache   take version-2 over again; Paddock's data is kept as a backup in dataDir\n"
        "           (this also accepts files that a take-over refused for a missing log or their digest)\n"
        "  paddock  serve Paddock's data, without what Apache wrote since\n",
    .run = run,
};
