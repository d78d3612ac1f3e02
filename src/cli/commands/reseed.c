#include "cli/command.h"
#include "server/data.h"
#include "store/fs.h"

#include <inttypes.h>
#include <stdio.h>

static const char help[] =
    "usage: paddock reseed zoo.cfg\n"
    "\n"
    "Takes a stopped server out of its ensemble and keeps its data as the seed of a new one, which\n"
    "is founded on the server lines at the next start. The most advanced seed wins.\n"
    "\n"
    "After a majority is lost for good, run it on a survivor, empty the data folders of the others,\n"
    "and start them all. Writes that the survivor had not received are lost, and the old majority\n"
    "must never come back. To change the server lines, stop every server and run it on each.\n";

static int reseed(const struct config *config, struct error *err)
{
    struct data data;
    if (data_open(config, &data, err)) {
        return err->code;
    }
    struct recovered *recovered = &data.recovered;
    int rc = recovered->meta.phase == PHASE_EMPTY && !recovered->seed.rank.present
                 ? error_invalid(err, "%s holds no data of Paddock's", config->data_dir)
                 : recovery_reseed(fs_posix(), data.store, recovered, err);
    if (rc == 0 && recovered->machine->ensemble_id != 0) {
        printf("Kept %zu nodes, up to zxid 0x%" PRIx64 ".\n", state_totals(recovered->machine->state).nodes,
               (uint64_t)state_zxid(recovered->machine->state));
    }
    if (rc == 0) {
        printf("At its next start this server offers its data to a new ensemble.\n");
    }
    data_close(&data);
    return rc;
}

static int run(int argc, char **argv)
{
    if (argc != 2 || argv[1][0] == '-') {
        (void)fputs(help, stderr);
        return EXIT_USAGE;
    }
    struct error err;
    struct config *config = config_load(argv[1], &err);
    int status = config == NULL ? EXIT_BAD_CONFIG : reseed(config, &err) ? EXIT_BAD_FOLDER : 0;
    if (status != 0) {
        (void)fprintf(stderr, "paddock reseed: %s\n", err.text);
    }
    if (config) {
        config_free(config);
    }
    return status;
}

const struct command command_reseed = {"reseed", "make a stopped server's data the seed of a new ensemble",
                                       help, run};
