#include "auth/credentials.h"
#include "cli/control/daemon.h"
#include "cli/control/invocation.h"
#include "cmdline/command.h"
#include "datadir/data.h"
#include "server/logs.h"

#include <stdlib.h>

static int restart(const struct invocation *invocation)
{
    struct error err;
    invocation_announce(invocation);
    struct config *config = invocation_load_config(invocation, true, &err);
    if (!config || credentials_check(config, &err) || logs_check(config, &err) ||
        data_check_mounted(config, &err)) {
        config_free(config);
        (void)error_wrap(&err, "nothing was stopped");
        return report_failure(&err, EXIT_FAILURE);
    }
    if (daemon_stop(config->data_dir) != EXIT_SUCCESS) {
        config_free(config);
        return EXIT_FAILURE;
    }
    return daemon_start(config, &err);
}

static int run(int argc, char **argv)
{
    return invocation_run(argc, argv, NULL, restart);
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
