#include "server/server.h"
#include "base/log.h"
#include "cmdline/command.h"
#include "server/logs.h"
#include "server/signals.h"

#include <stdio.h>

static const char help[] =
    "usage: paddock server [zoo.cfg]\n"
    "\n"
    "Runs a server in the foreground, logging to stderr or to logFile. With no file it serves alone\n"
    "on 127.0.0.1:2181, with its data in ./data.\n"
    "\n"
    "It takes the -D flags that ZooKeeper would get: from JVMFLAGS, JAVA_OPTS, KAFKA_OPTS,\n"
    "JAVA_TOOL_OPTIONS and others, after running the zookeeper-env.sh and java.env in ZOOCFGDIR\n"
    "or beside the file. paddock-zoo.cfg(5) has the rules.\n"
    "\n"
    "SIGTERM and SIGINT stop it, after any leadership transfer. SIGHUP reloads TLS certificates\n"
    "and reopens the log files. SIGQUIT, SIGUSR1 and SIGUSR2 do nothing.\n"
    "\n"
    "Exit status: 0 after a signal, 2 for a bad configuration, 3 for unusable data, 1 otherwise.\n";

static int run(int argc, char **argv)
{
    if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
        (void)fputs(help, stderr);
        return EXIT_USAGE;
    }
    signals_take();
    struct error err;
    logs_hold();
    struct config *config = config_load(argv[1], &err);
    int status = EXIT_BAD_CONFIG;
    if (logs_open(config, &err) || config == NULL) {
        log_fatal("%s", err.text);
    } else {
        status = server_run(config);
    }
    logs_finish();
    config_free(config);
    return status;
}

const struct command command_server = {"server", "run a server in the foreground", help, run};
