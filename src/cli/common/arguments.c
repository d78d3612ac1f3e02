#include "cli/common/arguments.h"

#include "cli/common/output.h"
#include "cli/common/title.h"

#include <ctype.h>
#include <stdlib.h>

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

static int refuse_unknown(const struct command *command, const char *word)
{
    return arguments_refuse(command, "there is no option %.*s", (int)strcspn(word, "="), word);
}

static int refuse_empty(const struct command *command, const struct arguments_option *option)
{
    return arguments_refuse(command, "--%s needs a value", option->name);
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

/* Takes the word at `*at`, which names `option`, and any value. */
static int take_known(const struct command *command, const struct arguments_option *option, int argc,
                      char **argv, int *at)
{
    const char *equals = strchr(argv[(*at)++], '=');
    if (option->is_set) {
        *option->is_set = true;
        return equals ? arguments_refuse(command, "--%s takes no value", option->name) : ARGUMENTS_READY;
    }
    if (!equals && *at == argc) {
        return refuse_empty(command, option);
    }
    *option->value = equals ? equals + 1 : argv[(*at)++];
    return ARGUMENTS_READY;
}

static int take_connect_option(struct arguments *arguments, struct slice name, int argc, char **argv, int *at)
{
    struct connect_options *connect = &arguments->connect;
    const char *digits = "";
    const struct {
        struct arguments_option option;
        int32_t *number;
    } known[] = {
        {{"server", .value = &connect->server}, NULL},
        {{"session-timeout", .value = &digits}, &connect->session_timeout_ms},
        {{"connect-timeout", .value = &digits}, &connect->connect_timeout_ms},
        {{"max-request-bytes", .value = &digits}, &connect->request_bytes_max},
        {{"read-only", .is_set = &connect->read_only}, NULL},
        {{"auth", .value = &connect->auth}, NULL},
        {{"auth-file", .value = &connect->auth_file}, NULL},
        {{"tls", .is_set = &connect->tls}, NULL},
        {{"tls-ca", .value = &connect->tls_ca}, NULL},
        {{"tls-cert", .value = &connect->tls_cert}, NULL},
        {{"tls-key", .value = &connect->tls_key}, NULL},
    };
    if (argv[*at][1] != '-' && slice_is(name, "timeout")) { /* as zkCli.sh spells it */
        name = SLICE_LITERAL("session-timeout");
    }
    for (size_t i = 0; i < ARRAY_COUNT(known); i++) {
        const struct arguments_option *option = &known[i].option;
        if (!slice_is(name, option->name)) {
            continue;
        }
        int status = take_known(arguments->command, option, argc, argv, at);
        if (status != ARGUMENTS_READY || option->is_set) {
            return status;
        }
        if (option->value == &connect->auth) {
            title_mask(connect->auth);
        }
        if (**option->value == '\0') {
            return refuse_empty(arguments->command, option);
        }
        return known[i].number ? arguments_take_number(arguments->command, option->name, digits, INT32_MAX,
                                                       known[i].number)
                               : status;
    }
    return refuse_unknown(arguments->command, argv[*at]);
}

int arguments_take_option(struct arguments *arguments, int argc, char **argv, int *at)
{
    const char *text = arguments_option_name(argv[*at]);
    struct slice name = slice_of(text, strcspn(text, "="));
    for (const struct arguments_option *option = arguments->options; option && option->name; option++) {
        if (slice_is(name, option->name)) {
            return take_known(arguments->command, option, argc, argv, at);
        }
    }
    if (strcmp(text, "help") == 0 || strcmp(text, "h") == 0) {
        (void)fputs(arguments->command->help, stdout);
        return EXIT_SUCCESS;
    }
    return arguments->offline ? refuse_unknown(arguments->command, argv[*at])
                              : take_connect_option(arguments, name, argc, argv, at);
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
