/* A subcommand of `paddock`. commands/NAME.c defines `command_NAME`, and the build lists them all. */
#pragma once

enum { EXIT_USAGE = 2 };

struct command {
    const char *name;
    const char *summary; /* one line for `paddock --help` */
    const char *help;    /* all that `paddock NAME --help` prints, starting with "usage: " */
    /* argv[0] is the subcommand's name. Returns the exit status. */
    int (*run)(int argc, char **argv);
};

/* A process runs one command. Its messages name it, so main sets this first. */
extern const struct command *command_running;
