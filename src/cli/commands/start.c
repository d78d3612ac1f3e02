#include "cli/control/daemon.h"
#include "cli/control/invocation.h"
#include "cmdline/command.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void print_word(const char *word)
{
    (void)putchar('\'');
    for (; *word; word++) {
        printf(*word == '\'' ? "'\\%c'" : "%c", *word);
    }
    (void)putchar('\'');
}

static int print_command(const char *program, const struct invocation *invocation)
{
    const char *config_path = invocation->config_path;
    if (invocation->scripts.folder_was_named) {
        (void)fputs("env ZOOCFGDIR=", stdout);
        print_word(invocation->scripts.folder);
        (void)putchar(' ');
    }
    print_word(program);
    (void)fputs(config_path ? " server " : " server", stdout);
    if (config_path) {
        print_word(config_path);
    }
    (void)putchar('\n');
    return EXIT_SUCCESS;
}

static int run(int argc, char **argv)
{
    struct invocation invocation = invocation_parse_or_exit(argc, argv, "--foreground,--print-cmd");
    invocation_announce(&invocation);
    char *program = own_program();
    struct error err;
    int status;
    if (!invocation.option) {
        status = daemon_start(invocation_load_config(&invocation, true, &err), &err);
    } else if (strcmp(invocation.option, "--foreground") == 0) {
        (void)execl(program, program, "server", invocation.config_path, NULL);
        (void)error_set(&err, errno, "run %s", program);
        status = report_failure(&err, EXIT_FAILURE);
    } else {
        status = print_command(program, &invocation);
    }
    free(program);
    invocation_free(&invocation);
    return status;
}

const struct command command_start = {
    .name = "start",
    .summary = "start a server in the background",
    .help =
        "usage: paddock start [--config DIR] [--foreground | --print-cmd] [FILE]\n"
        "\n"
        "Starts a server in the background, and returns once it serves. It returns sooner if it has\n"
        "listened for a second and reaches no majority, and waits 10 s at most if it reaches one.\n"
        "Exits with 1 if one is already running, or with the reason why it did not start.\n"
        "\n"
        "Options:\n" INVOCATION_OPTION_HELP "  --foreground     become the server instead, with no pid file\n"
        "  --print-cmd      only print the command that would be run\n"
        "\n" INVOCATION_HELP,
    .run = run,
};
