#include "cli/child/child.h"
#include "cmdline/arguments.h"
#include "cmdline/output.h"
#include "cmdline/session.h"
#include "cmdline/system.h"

#include <limits.h>
#include <paddock/registry.h>
#include <stdlib.h>
#include <unistd.h>

static char *instance_path(const char *given)
{
    size_t length = strlen(given);
    if (length == 0 || given[length - 1] != '/') {
        return must_strdup(given);
    }
    /* Host and process id would not do: containers often share both. */
    char host[HOST_NAME_MAX + 1] = "";
    (void)gethostname(host, sizeof host - 1);
    return must_format("%s%s-%08x", given, host, system_random());
}

static int run_program(struct session *session, char **program)
{
    session_lend_signals(session);
    struct child child;
    int failure = child_start(&child, &(struct guard_program){.argv = program, .kill_at = PDK_FOREVER});
    return failure ? failure : child_see_through(&child);
}

static _Noreturn void stay_until_signal(const char *path)
{
    output_printf(stdout, "%s\n", path);
    (void)output_flush(); /* A reader may take the one line and go. */
    for (;;) {
        (void)pause();
    }
}

static int run(int argc, char **argv)
{
    struct arguments arguments = {.operand_count = 2, .takes_program = ARGUMENTS_MAY_HAVE_PROGRAM};
    arguments_parse_or_exit(&arguments, argc, argv);
    int exit_status = arguments.program ? EXIT_OWN_FAILURE : EXIT_FAILURE;
    struct session session = {.reports_contact = true};
    if (!session_open(&session, &arguments.connect)) {
        return exit_status;
    }
    char *path = instance_path(arguments.operands[0]);
    const char *data = arguments.operands[1];
    pdk_registration *registration;
    if (session_check(pdk_register(session.client, path, data, strlen(data), session_deadline(&session),
                                   &registration))) {
        if (!arguments.program) {
            stay_until_signal(path);
        }
        exit_status = run_program(&session, arguments.program);
        (void)pdk_unregister(registration, pdk_after_ms(0)); /* The close waits for the server. */
    }
    session_close(&session);
    free(path);
    return exit_status;
}

const struct command command_register = {
    .name = "register",
    .summary = "announce an instance of a service while it runs",
    .help =
        "usage: paddock register [OPTION...] PATH DATA [-- COMMAND [ARGUMENT...]]\n"
        "\n"
        "Keeps an ephemeral node with DATA at PATH, which is SERVICE/ID, and makes it again after a lost\n"
        "session. A PATH that ends in / gets an id of its own. The node stays while COMMAND runs; signals\n"
        "and the exit status are passed on. Without a COMMAND it prints the path and stays until a signal.\n"
        "\n" CONNECT_HELP "\n"
        "Example: paddock register /services/web/ 10.0.0.5:8080 -- ./web --port 8080\n",
    .run = run,
};
