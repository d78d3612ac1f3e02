/* A command's command line: options and operands in any order, then "-- COMMAND...". */
#pragma once

#include "base/base.h"
#include "cmdline/command.h"
#include "cmdline/connect.h"

#include <stdlib.h>

enum { ARGUMENTS_OPERANDS_MAX = 2, ARGUMENTS_READY = -1 };

/* Written with one dash or two. It has one of `is_set` and `value`, which follows a space or "=". */
struct arguments_option {
    const char *name;
    bool *is_set;
    const char **value;
};

enum arguments_program { ARGUMENTS_NO_PROGRAM, ARGUMENTS_MAY_HAVE_PROGRAM, ARGUMENTS_NEED_PROGRAM };

struct arguments {
    /* What to expect. */
    const struct command *command;
    const struct arguments_option *options; /* ends with a zeroed one */
    int operand_count;
    enum arguments_program takes_program;
    int optional_count; /* of the operands, at the end; one that is left out is NULL */
    bool offline;       /* it takes no connection options */

    /* What was found. It points into argv. */
    struct connect_options connect;
    const char *operands[ARGUMENTS_OPERANDS_MAX];
    char **program; /* NULL if there is none */
};

/* Gives ARGUMENTS_READY, or the status to exit with once the help or the mistake has been printed. */
int arguments_parse(struct arguments *arguments, int argc, char **argv);

/* The same for the one option at `*at`, which it moves on. */
int arguments_take_option(struct arguments *arguments, int argc, char **argv, int *at);

/* The same for the value of the option `name`, which must be from 1 to `most`. */
int arguments_take_number(const struct command *command, const char *name, const char *text, int32_t most,
                          int32_t *number);

/* Prints the mistake and the command's usage line, and gives EXIT_USAGE. */
int arguments_refuse(const struct command *command, const char *format, ...) PRINTF_LIKE(2, 3);

/* An option's name without its dashes, or NULL for an operand, such as "-" or "-1". */
const char *arguments_option_name(const char *word);

/* arguments_parse, for a command that has nothing to clean up yet. */
static inline void arguments_parse_or_exit(struct arguments *arguments, int argc, char **argv)
{
    int status = arguments_parse(arguments, argc, argv);
    if (status != ARGUMENTS_READY) {
        exit(status);
    }
}
