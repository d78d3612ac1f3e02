/* The command line, checked and in one struct. */
#pragma once

#include "store/store.h"

enum { EXIT_USAGE = 2, URLS_MAX = 64 };

/* As bits, so that an option can name the commands that take it. */
enum command {
    COMMAND_STOCK = 1,
    COMMAND_SERVE = 2,
    COMMAND_RUSH = 4,
    COMMAND_RESET_TOKENS = 8,
    COMMAND_CHECK = 16,
    COMMAND_RESUME = 32,
};

enum lock_kind { LOCK_FAIR, LOCK_SIMPLE, LOCK_NONE };

/* Texts point into argv, the environment or `secrets`. */
struct settings {
    struct store_address store;
    int64_t product;
    bool help;
    char **secrets; /* copies of the arguments that were blanked */
    size_t secret_count;

    int64_t count; /* stock and resume */
    const char *name;

    const char *listen; /* serve */
    enum lock_kind lock;
    int64_t batch, queue, work_ms, wait_ms;

    const char *server, *auth, *auth_file, *jaas, *server_principal, *tls_ca, *tls_cert,
        *tls_key; /* the ensemble */
    int64_t session_timeout_ms, connect_timeout_ms;
    bool tls;

    const char *urls[URLS_MAX]; /* rush */
    size_t url_count;
    int64_t buyers, requests, timeout_ms;
    bool json;
};

/* argv[0] is the command's name. Passwords in argv are blanked, since `ps` shows it to every user.
 * Whether it fails or not, the caller frees `settings`. */
bool settings_parse(struct settings *settings, enum command command, int argc, char **argv,
                    struct problem *problem);
void settings_free(struct settings *settings);

/* Lists the command's options on stdout. */
void settings_print_options(enum command command);
