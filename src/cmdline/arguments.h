/* A command's command line: options and operands in any order, then "-- COMMAND...". */
#pragma once

#include "base/base.h"
#include "cmdline/command.h"
#include "cmdline/connect.h"

enum { ARGUMENTS_OPERANDS_MAX = 2 };

/* Written with one dash or two. It has one of `is_set`, `value` and `number`. A value or a number follows a
 * space or "=". */
struct arguments_option {
    const char *name;
    bool *is_set;
    const char **value;
    int32_t *number; /* from 1 to `most` */
    int32_t most;
};

enum arguments_program { ARGUMENTS_NO_PROGRAM, ARGUMENTS_MAY_HAVE_PROGRAM, ARGUMENTS_NEED_PROGRAM };

struct arguments {
    /* What to expect. */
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

/* After printing the help or a mistake, it ends the process. */
void arguments_parse_or_exit(struct arguments *arguments, int argc, char **argv);
/* The same for the one option at `*at`, which it moves on. */
void arguments_take_option(struct arguments *arguments, int argc, char **argv, int *at);

/* Prints the mistake and the command's usage line, and gives EXIT_USAGE. */
int arguments_refuse(const char *format, ...) PRINTF_LIKE(1, 2);

/* An option's name without its dashes, or NULL for an operand, such as "-" or "-1". */
const char *arguments_option_name(const char *word);
