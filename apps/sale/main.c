/* paddock-sale: a flash sale over HTTP that sells exactly its stock. See docs/flash-sale.md. */
#include "commands.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct command_entry {
    enum command command;
    const char *name, *operands, *summary;
    bool (*run)(const struct settings *settings, struct store *store, struct problem *problem);
};

static bool stock(const struct settings *settings, struct store *store, struct problem *problem)
{
    struct restock restock = {settings->product, settings->count, .name = settings->name};
    if (store_set_stock(store, &restock, problem) != STORE_OK) {
        return false;
    }
    (void)printf("product %" PRId64 " has a stock of %" PRId64 "\n", settings->product, settings->count);
    return true;
}

static bool reset_tokens(const struct settings *settings, struct store *store, struct problem *problem)
{
    (void)settings;
    if (store_reset_tokens(store, problem) != STORE_OK) {
        return false;
    }
    (void)puts("the fencing tokens are reset");
    return true;
}

static const struct command_entry commands[] = {
    {COMMAND_STOCK, "stock", " ID COUNT [NAME]", "Set a product's stock, creating the tables if needed",
     stock},
    {COMMAND_SERVE, "serve", "", "Sell over HTTP until SIGTERM or SIGINT", serve},
    {COMMAND_RUSH, "rush", " URL...", "Play the buyers against these instances, then audit the store", rush},
    {COMMAND_CHECK, "check", "", "Tell for each product whether the store has gone back in time", check},
    {COMMAND_RESUME, "resume", " ID COUNT", "Sell a product again after its store went back, with this stock",
     resume},
    {COMMAND_RESET_TOKENS, "reset-tokens", "", "Forget the fencing tokens of an ensemble that was replaced",
     reset_tokens},
};

static void print_usage(FILE *out)
{
    (void)fputs("usage: paddock-sale COMMAND [ARGUMENT...]\n       paddock-sale --version\n\nCommands:\n",
                out);
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++) {
        (void)fprintf(out, "  %-14s %s\n", commands[i].name, commands[i].summary);
    }
    (void)fputs("\n`paddock-sale COMMAND --help` tells more.\n", out);
}

static int run_on_store(const struct command_entry *entry, const struct settings *settings)
{
    struct problem problem;
    struct store *store = store_new(&settings->store);
    bool done = store_prepare(store, &problem) == STORE_OK && entry->run(settings, store, &problem);
    store_free(store);
    if (!done) {
        (void)fflush(stdout);
        report("%s", problem.text);
    }
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run_command(const struct command_entry *entry, int argc, char **argv)
{
    struct settings settings;
    struct problem problem;
    int status = EXIT_SUCCESS;
    if (!settings_parse(&settings, entry->command, argc, argv, &problem)) {
        report("%s\n`paddock-sale %s --help` tells more.", problem.text, entry->name);
        status = EXIT_USAGE;
    } else if (settings.help) {
        (void)printf("usage: paddock-sale %s [OPTION...]%s\n\n%s.\n\nOptions:\n", entry->name,
                     entry->operands, entry->summary);
        settings_print_options(entry->command);
    } else {
        status = run_on_store(entry, &settings);
    }
    settings_free(&settings);
    return status;
}

int main(int argc, char **argv)
{
    (void)signal(SIGPIPE, SIG_IGN); /* hiredis writes to its socket without MSG_NOSIGNAL. */
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0) {
            return run_command(&commands[i], argc - 1, argv + 1);
        }
    }
    if (strcmp(argv[1], "--version") == 0) {
        (void)puts("paddock-sale " PADDOCK_VERSION);
    } else if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0) {
        print_usage(stdout);
    } else {
        report("the first argument must be a command; `paddock-sale --help` lists them");
        return EXIT_USAGE;
    }
    return EXIT_SUCCESS;
}
