#include "shell/shell.h"

#include "cli/offline.h"
#include "cmdline/arguments.h"
#include "cmdline/title.h"

#include <stdlib.h>
#include <unistd.h>

static int aim_at_own(const struct config *config, void *arg, struct error *err)
{
    struct shell *shell = arg;
    return offline_aim_at_own(config, &shell->connect, &shell->key, &shell->server, err);
}

/* Takes the options before the command, and gives its index. */
static int take_options(struct shell *shell, int argc, char **argv)
{
    bool always = false;
    const char *java_settings = NULL, *config_path = NULL;
    struct arguments arguments = {0};
    const struct arguments_option options[] = {
        {"json", .is_set = &shell->json},
        {"config", .value = &config_path},
        {"r", .is_set = &arguments.connect.read_only},
        {"waitforconnection", .is_set = &always},
        {"client-configuration", .value = &java_settings},
        {0},
    };
    arguments.options = options;
    int at = 1;
    while (at < argc && arguments_option_name(argv[at]) && strcmp(argv[at], "--") != 0) {
        arguments_take_option(&arguments, argc, argv, &at);
    }
    shell->connect = arguments.connect;
    if (java_settings) {
        exit(arguments_refuse("a Java client's settings are not read; use --tls-ca and --tls-cert"));
    }
    int status = config_path ? offline_run(config_path, aim_at_own, shell) : EXIT_SUCCESS;
    if (status != EXIT_SUCCESS) {
        exit(status);
    }
    return at < argc && strcmp(argv[at], "--") == 0 ? at + 1 : at;
}

static int run_one(struct shell *shell, int count, char **texts)
{
    title_end_after(texts[0]); /* Credentials, an ACL or the data may hold a password. */
    struct words words = {0};
    if (count > WORDS_MAX) {
        return arguments_refuse("a command has at most %d words", WORDS_MAX);
    }
    for (int i = 0; i < count; i++) {
        words.all[words.count++].text = texts[i];
    }
    return shell_run_words(shell, &words);
}

static int run(int argc, char **argv)
{
    struct shell shell = {0};
    int at = take_options(&shell, argc, argv);
    bool at_terminal = isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
    shell.mode = at < argc ? SHELL_ONE_COMMAND : at_terminal ? SHELL_TERMINAL : SHELL_SCRIPT;
    events_init(&shell.events, shell.json, shell.mode == SHELL_TERMINAL);
    int status;
    if (shell.mode == SHELL_ONE_COMMAND) {
        status = run_one(&shell, argc - at, argv + at);
    } else {
        status = at_terminal ? shell_run_terminal(&shell) : shell_run_script(&shell);
    }
    shell_free(&shell);
    return status;
}

const struct command command_shell = {
    .name = "shell",
    .summary = "look at and change nodes, with the commands of zkCli.sh",
    .help =
        "usage: paddock shell [-server HOSTS] [--json] [OPTION...] [COMMAND [ARGUMENT...]]\n"
        "\n"
        "Runs one COMMAND, or those on stdin: at a terminal with editing, history and Tab completion.\n"
        "`paddock shell help` lists the commands. Results go to stdout; errors and events go to stderr.\n"
        "Leaving ends the session, and so removes its ephemeral nodes.\n"
        "\n"
        "  --json                    print each result, error and event as one line of JSON\n"
        "  --config zoo.cfg          on a server's machine: connect to it, and use access to its files\n"
        "                            to be the super user for sessions, top, du, evict, leader and drain,\n"
        "                            and for reading the past\n"
        "  -r                        the same as --read-only\n"
        "  -timeout MS               the same as --session-timeout\n"
        "\n" CONNECT_HELP "\n"
        "Exit status: 0; 1 if the command, or any command of a script, failed; 127 no such command.\n"
        "\n"
        "Examples: paddock shell -server zk1:2181 tree /services\n"
        "          paddock shell set /config/web -f - <web.json\n"
        "          paddock shell history /config/web\n"
        "          paddock shell undo /config -at 10m\n",
    .run = run,
};
