#include "cmdline/arguments.h"

#include "cmdline/output.h"
#include "cmdline/title.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>

/* getopt's code for an option is its index plus FIRST_CODE, which is above any character. */
enum { OPTIONS_MAX = 16, FIRST_CODE = 256 };

const struct command *command_running;

int arguments_refuse(const char *format, ...)
{
    const struct command *command = command_running;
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

static int32_t take_number(const char *name, const char *text, int32_t most)
{
    uint64_t value;
    if (!slice_parse_decimal(slice_of_text(text), (uint64_t)most, &value) || value == 0) {
        exit(arguments_refuse("--%s takes a whole number from 1 to %d", name, most));
    }
    return (int32_t)value;
}

/* Takes the word at `*at`, and any value. False if it names none of `options`. */
static bool take_one_of(const struct arguments_option *options, int argc, char **argv, int *at)
{
    struct option table[OPTIONS_MAX + 1] = {0};
    for (int i = 0; options && options[i].name; i++) {
        ASSERT(i < OPTIONS_MAX);
        table[i] = (struct option){options[i].name, options[i].is_set == NULL, NULL, FIRST_CODE + i};
    }
    optind = 0;
    int code = getopt_long_only(argc - *at + 1, argv + *at - 1, "+:", table, NULL);
    int index = (code < FIRST_CODE ? optopt : code) - FIRST_CODE;
    /* getopt takes abbreviations, but `watch -r` must not mean --read-only. */
    if (index < 0 || strlen(table[index].name) != strcspn(arguments_option_name(argv[*at]), "=")) {
        return false;
    }
    *at += optind - 1;
    const struct arguments_option *option = &options[index];
    if (code < FIRST_CODE || (!option->is_set && *optarg == '\0')) {
        exit(arguments_refuse("--%s %s value", option->name, option->is_set ? "takes no" : "needs a"));
    }
    if (option->is_set) {
        *option->is_set = true;
    } else if (option->value) {
        *option->value = optarg;
    } else {
        *option->number = take_number(option->name, optarg, option->most);
    }
    return true;
}

static bool take_connect_option(struct connect_options *connect, int argc, char **argv, int *at)
{
    const char *timeout = NULL;
    const struct arguments_option options[] = {
        {"server", .value = &connect->server},
        {"session-timeout", .number = &connect->session_timeout_ms, INT32_MAX},
        {"connect-timeout", .number = &connect->connect_timeout_ms, INT32_MAX},
        {"max-request-bytes", .number = &connect->request_bytes_max, INT32_MAX},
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
        {argv[*at][1] != '-' ? "timeout" : NULL, .value = &timeout}, /* only as zkCli.sh spells it */
        {0},
    };
    bool taken = take_one_of(options, argc, argv, at);
    if (connect->auth) {
        title_mask(connect->auth);
    }
    if (timeout) {
        connect->session_timeout_ms = take_number("session-timeout", timeout, INT32_MAX);
    }
    return taken;
}

void arguments_take_option(struct arguments *arguments, int argc, char **argv, int *at)
{
    const char *word = argv[*at], *name = arguments_option_name(word);
    if (strcmp(name, "help") == 0 || strcmp(name, "h") == 0) {
        (void)fputs(command_running->help, stdout);
        exit(EXIT_SUCCESS);
    }
    if (!take_one_of(arguments->options, argc, argv, at) &&
        (arguments->offline || !take_connect_option(&arguments->connect, argc, argv, at))) {
        exit(arguments_refuse("there is no option %.*s", (int)strcspn(word, "="), word));
    }
}

static void take_program(struct arguments *arguments, char **rest)
{
    bool has_dashes = rest[0] != NULL;
    if (has_dashes && arguments->takes_program == ARGUMENTS_NO_PROGRAM) {
        exit(arguments_refuse("it runs no command"));
    }
    if (has_dashes ? rest[1] == NULL : arguments->takes_program == ARGUMENTS_NEED_PROGRAM) {
        exit(arguments_refuse("a command must follow --"));
    }
    if (has_dashes) {
        arguments->program = rest + 1;
        title_end_after(rest[1]); /* The program may hide a password of its own, but not our copy. */
    }
}

void arguments_parse_or_exit(struct arguments *arguments, int argc, char **argv)
{
    int at = 1;
    int count = 0;
    while (at < argc && strcmp(argv[at], "--") != 0) {
        if (arguments_option_name(argv[at])) {
            arguments_take_option(arguments, argc, argv, &at);
        } else if (count < arguments->operand_count) {
            arguments->operands[count++] = argv[at++];
        } else {
            exit(arguments_refuse("\"%s\" is one argument too many", argv[at]));
        }
    }
    if (count < arguments->operand_count - arguments->optional_count) {
        exit(arguments_refuse("an argument is missing"));
    }
    take_program(arguments, argv + at);
}
