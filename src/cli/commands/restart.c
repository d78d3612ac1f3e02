#include "auth/credentials.h"
#include "cli/control/daemon.h"
#include "cli/control/invocation.h"
#include "cmdline/command.h"
#include "datadir/data.h"
#include "server/logs.h"

#include <stdlib.h>

static int run(int argc, char **argv)
{
    struct invocation invocation = invocation_parse_or_exit(argc, argv, NULL);
    invocation_announce(&invocation);
    struct error err;
    const struct config *config = invocation_load_config(&invocation, true, &err);
    int status = EXIT_FAILURE;
    if (!config || credentials_check(config, &err) || logs_check(config, &err) ||
        data_check_mounted(config, &err)) {
        (void)error_wrap(&err, "nothing was stopped");
        (void)report_failure(&err, status);
    } else if (daemon_stop(config->data_dir) == EXIT_SUCCESS) {
        status = daemon_start(config, &err);
    }
    invocation_free(&invocation);
    return status;
}

const struct command command_restart = {
    .name = "restart",
    .summary = "stop a server in the background, and start it again",
    .help = "usage: paddock restart [--config DIR] [FILE]\n"
            "\n"
            "Does `paddock stop` and then `paddock start`. If the file, a certificate or the JAAS file has\n"
            "a mistake, the running server is left alone and the exit status is 1.\n"
            "\n"
            "Options:\n" INVOCATION_OPTION_HELP "\n" INVOCATION_HELP,
    .run = run,
};
