#include "cmdline/arguments.h"

#include "cmdline/output.h"
#include "cmdline/title.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>

/* getopt's code for an option is its index plus FIRST_CODE, which is above any character. */
enum { OPTIONS_MAX = 16, FIRST_CODE = 256, UNKNOWN_OPTION = -2 };

int arguments_refuse(const struct command *command, const char *format, ...)
{
    char *mistake;
    OUTPUT_FORMAT(mistake, format);
    output_printf(stderr, "paddock %s: %s\n%.*s\n", command->name, mistake, (int)strcspn(command->help, "\n"),
                  command->help);
    free(mistake);
    return EXIT_USAGE;
}

const char *arguments_option_name(const char *word)
{
    if (word[0] != '-' || word[1] == '\0' || isdigit((unsigned char)word[1])) {
        return NULL;
    }
    return word + (word[1] == '-' ? 2 : 1);
}

int arguments_take_number(const struct command *command, const char *name, const char *text, int32_t most,
                          int32_t *number)
{
    uint64_t value;
    if (!slice_parse_decimal(slice_of_text(text), (uint64_t)most, &value) || value == 0) {
        return arguments_refuse(command, "--%s takes a whole number from 1 to %d", name, most);
    }
    *number = (int32_t)value;
    return ARGUMENTS_READY;
}

/* Takes the word at `*at`, and any value, or gives UNKNOWN_OPTION if it names none of `options`. */
static int take_one_of(const struct command *command, const struct arguments_option *options, int argc,
                       char **argv, int *at)
{
    struct option table[OPTIONS_MAX + 1] = {0};
    for (int i = 0; options && options[i].name; i++) {
        ASSERT(i < OPTIONS_MAX);
        table[i] = (struct option){options[i].name, options[i].value != NULL, NULL, FIRST_CODE + i};
    }
    optind = 0;
    int code = getopt_long_only(argc - *at + 1, argv + *at - 1, "+:", table, NULL);
    int index = (code < FIRST_CODE ? optopt : code) - FIRST_CODE;
    /* getopt takes abbreviations, but `watch -r` must not mean --read-only. */
    if (index < 0 || strlen(table[index].name) != strcspn(arguments_option_name(argv[*at]), "=")) {
        return UNKNOWN_OPTION;
    }
    *at += optind - 1;
    const struct arguments_option *option = &options[index];
    if (code < FIRST_CODE || (option->value && *optarg == '\0')) {
        return arguments_refuse(command, "--%s %s value", option->name,
                                option->value ? "needs a" : "takes no");
    }
    if (option->value) {
        *option->value = optarg;
    } else {
        *option->is_set = true;
    }
    return ARGUMENTS_READY;
}

static int take_connect_option(const struct command *command, struct connect_options *connect, int argc,
                               char **argv, int *at)
{
    const char *session = NULL, *wait = NULL, *bytes = NULL;
    const struct arguments_option options[] = {
        {"server", .value = &connect->server},
        {"session-timeout", .value = &session},
        {"connect-timeout", .value = &wait},
        {"max-request-bytes", .value = &bytes},
        {"read-only", .is_set = &connect->read_only},
        {"auth", .value = &connect->auth},
        {"auth-file", .value = &connect->auth_file},
        {"jaas", .value = &connect->jaas},
        {"kerberos", .is_set = &connect->kerberos},
        {"server-principal", .value = &connect->server_principal},
        {"tls", .is_set = &connect->tls},
        {"tls-ca", .value = &connect->tls_ca},
        {"tls-cert", .value = &connect->tls_cert},
        {"tls-key", .value = &connect->tls_key},
        {argv[*at][1] != '-' ? "timeout" : NULL, .value = &session}, /* only as zkCli.sh spells it */
        {0},
    };
    int status = take_one_of(command, options, argc, argv, at);
    if (connect->auth) {
        title_mask(connect->auth);
    }
    return session ? arguments_take_number(command, "session-timeout", session, INT32_MAX,
                                           &connect->session_timeout_ms)
           : wait  ? arguments_take_number(command, "connect-timeout", wait, INT32_MAX,
                                           &connect->connect_timeout_ms)
           : bytes ? arguments_take_number(command, "max-request-bytes", bytes, INT32_MAX,
                                           &connect->request_bytes_max)
                   : status;
}

int arguments_take_option(struct arguments *arguments, int argc, char **argv, int *at)
{
    const struct command *command = arguments->command;
    const char *word = argv[*at], *name = arguments_option_name(word);
    if (strcmp(name, "help") == 0 || strcmp(name, "h") == 0) {
        (void)fputs(command->help, stdout);
        return EXIT_SUCCESS;
    }
    int status = take_one_of(command, arguments->options, argc, argv, at);
    if (status == UNKNOWN_OPTION && !arguments->offline) {
        status = take_connect_option(command, &arguments->connect, argc, argv, at);
    }
    return status == UNKNOWN_OPTION
               ? arguments_refuse(command, "there is no option %.*s", (int)strcspn(word, "="), word)
               : status;
}

static int take_program(struct arguments *arguments, char **rest)
{
    bool has_dashes = rest[0] != NULL;
    if (has_dashes && arguments->takes_program == ARGUMENTS_NO_PROGRAM) {
        return arguments_refuse(arguments->command, "it runs no command");
    }
    if (has_dashes ? rest[1] == NULL : arguments->takes_program == ARGUMENTS_NEED_PROGRAM) {
        return arguments_refuse(arguments->command, "a command must follow --");
    }
    if (has_dashes) {
        arguments->program = rest + 1;
        title_end_after(rest[1]); /* The program may hide a password of its own, but not our copy. */
    }
    return ARGUMENTS_READY;
}

int arguments_parse(struct arguments *arguments, int argc, char **argv)
{
    int at = 1;
    int count = 0;
    while (at < argc && strcmp(argv[at], "--") != 0) {
        if (arguments_option_name(argv[at])) {
            int status = arguments_take_option(arguments, argc, argv, &at);
            if (status != ARGUMENTS_READY) {
                return status;
            }
        } else if (count < arguments->operand_count) {
            arguments->operands[count++] = argv[at++];
        } else {
            return arguments_refuse(arguments->command, "\"%s\" is one argument too many", argv[at]);
        }
    }
    if (count < arguments->operand_count - arguments->optional_count) {
        return arguments_refuse(arguments->command, "an argument is missing");
    }
    return take_program(arguments, argv + at);
}
