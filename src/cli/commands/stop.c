#include "cli/control/daemon.h"
#include "cli/control/invocation.h"
#include "cmdline/command.h"
#include "cmdline/output.h"

#include <stdlib.h>

/* A mistake in the file, made since the start, must not keep anyone from stopping the server. */
static int run(int argc, char **argv)
{
    struct invocation invocation = invocation_parse_or_exit(argc, argv, NULL);
    invocation_announce(&invocation);
    if (invocation.scripts.fault.code != 0) {
        output_complain("warning: %s", invocation.scripts.fault.text);
    }
    struct error err;
    char *data_dir = config_load_data_dir(&invocation.scripts, invocation.config_path, &err);
    int status = data_dir ? daemon_stop(data_dir) : report_failure(&err, EXIT_FAILURE);
    free(data_dir);
    invocation_free(&invocation);
    return status;
}

const struct command command_stop = {
    .name = "stop",
    .summary = "stop a server that runs in the background",
    .help = "usage: paddock stop [--config DIR] [FILE]\n"
            "\n"
            "Sends SIGTERM to the server in the pid file, and waits two minutes at most for it to exit.\n"
            "That may also be an Apache ZooKeeper. Exits with 0 if it stopped or none was running.\n"
            "\n"
            "Options:\n" INVOCATION_OPTION_HELP "\n" INVOCATION_HELP,
    .run = run,
};
