#include "cmdline/command.h"
#include "cmdline/output.h"
#include "cmdline/title.h"
#include "command_list.h"
#include "wire/protocol.h"

#include <stdio.h>
#include <string.h>

#define DECLARE(name) extern const struct command command_##name;
#define ADDRESS(name) &command_##name,

EACH_COMMAND(DECLARE)
static const struct command *const commands[] = {EACH_COMMAND(ADDRESS) NULL};

static void print_usage(FILE *out)
{
    (void)fputs("usage: paddock COMMAND [ARGUMENT...]\n       paddock --version\n\nCommands:\n", out);
    for (const struct command *const *command = commands; *command; command++) {
        (void)fprintf(out, "  %-10s %s\n", (*command)->name, (*command)->summary);
    }
    (void)fputs("\n`paddock COMMAND --help` tells more.\n", out);
}

static bool asks_for_help(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

int main(int argc, char **argv)
{
    argv = title_prepare(argc, argv);
    output_prepare();
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    if (asks_for_help(argv[1]) || strcmp(argv[1], "help") == 0) {
        print_usage(stdout);
        return 0;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("paddock " PADDOCK_VERSION " (ZooKeeper protocol " WIRE_ZOOKEEPER_VERSION ")");
        return 0;
    }
    for (const struct command *const *command = commands; *command; command++) {
        if (strcmp(argv[1], (*command)->name) != 0) {
            continue;
        }
        if (argc > 2 && asks_for_help(argv[2])) {
            (void)fputs((*command)->help, stdout);
            return 0;
        }
        command_running = *command;
        return (*command)->run(argc - 1, argv + 1);
    }
    (void)fprintf(stderr, "paddock: there is no command \"%s\"; `paddock --help` lists them\n", argv[1]);
    return EXIT_USAGE;
}
