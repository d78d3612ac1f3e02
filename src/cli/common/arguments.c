#include "cli/common/arguments.h"

#include "cli/common/output.h"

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

int arguments_take_option(struct arguments *arguments, int argc, char **argv, int *at)
{
    const char *word = argv[*at];
    const char *name = arguments_option_name(word);
    const char *equals = strchrnul(name, '=');
    for (const struct arguments_option *option = arguments->options; option && option->name; option++) {
        if (!slice_is(slice_of(name, (size_t)(equals - name)), option->name)) {
            continue;
        }
        ++*at;
        if (option->is_set && !*equals) {
            *option->is_set = true;
        } else if (option->is_set) {
            return arguments_refuse(arguments->command, "--%s takes no value", option->name);
        } else if (*equals || *at < argc) {
            *option->value = *equals ? equals + 1 : argv[(*at)++];
        } else {
            return arguments_refuse(arguments->command, "%s needs a value", word);
        }
        return ARGUMENTS_READY;
    }
    if (strcmp(name, "help") == 0 || strcmp(name, "h") == 0) {
        (void)fputs(arguments->command->help, stdout);
        return EXIT_SUCCESS;
    }
    enum connect_parse parsed =
        arguments->offline ? CONNECT_OTHER : connect_parse_option(&arguments->connect, argc, argv, at);
    if (parsed == CONNECT_OTHER) {
        return arguments_refuse(arguments->command, "there is no option %.*s", (int)(equals - word), word);
    }
    return parsed == CONNECT_TAKEN ? ARGUMENTS_READY : EXIT_USAGE;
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
    arguments->program = has_dashes ? rest + 1 : NULL;
    return ARGUMENTS_READY;
}

int arguments_parse(struct arguments *arguments, int argc, char **argv)
{
    output_prepare();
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
