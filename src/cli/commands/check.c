#include "auth/credentials.h"
#include "cli/control/invocation.h"
#include "cmdline/command.h"
#include "datadir/data.h"
#include "server/logs.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The server makes a missing folder, so then the nearest one above it must be writable. */
static int check_folder(const struct config *config, const char *const *setting, struct error *err)
{
    char *copy = must_strdup(*setting);
    int code = ENOENT;
    int rc = 0;
    for (char *folder = copy; code == ENOENT; folder = dirname(folder)) {
        char *inside = must_format("%s/.", folder);
        code = access(inside, W_OK | X_OK) == 0 ? 0 : errno;
        free(inside);
        if (code != 0 && (code != ENOENT || strcmp(folder, ".") == 0)) {
            (void)error_set(err, code, "write to %s", folder);
            rc = config_blame(config, setting, err);
            break;
        }
    }
    free(copy);
    return rc;
}

static int check_files(const struct config *config, struct error *err)
{
    if (credentials_check(config, err) || logs_check(config, err)) {
        return EXIT_BAD_CONFIG;
    }
    if (data_check_mounted(config, err) || check_folder(config, &config->data_dir, err) ||
        check_folder(config, &config->data_log_dir, err)) {
        return EXIT_BAD_FOLDER;
    }
    return EXIT_SUCCESS;
}

static void print_settings(const struct config *config, const struct scripts *scripts)
{
    struct buf text = {0};
    if (config->standalone) {
        buf_printf(&text, "# a standalone server\n");
    } else {
        buf_printf(&text, "# server %llu, in an ensemble of %zu\n", (unsigned long long)config->myid,
                   config->members.count);
    }
    if (scripts->folder) {
        config_format_line("# after the scripts in ZOOCFGDIR", scripts->folder, &text);
    }
    config_format(config, &text);
    (void)fwrite(text.data, 1, text.len, stdout);
    buf_free(&text);
}

static int run(int argc, char **argv)
{
    struct invocation invocation = invocation_parse_or_exit(argc, argv, NULL);
    struct error err;
    const struct config *config = invocation_load_config(&invocation, true, &err);
    int status = config ? check_files(config, &err) : EXIT_BAD_CONFIG;
    if (status == EXIT_SUCCESS) {
        print_settings(config, &invocation.scripts);
    } else {
        (void)report_failure(&err, status);
    }
    invocation_free(&invocation);
    return status;
}

const struct command command_check = {
    .name = "check",
    .summary = "check a zoo.cfg and print the settings in force",
    .help = "usage: paddock check [--config DIR] [FILE]\n"
            "\n"
            "Reads the file, myid, the key stores and the JAAS file as a server would, and prints the\n"
            "settings in force with secrets hidden. It changes nothing and opens no port. Run it as the\n"
            "server's user. Exits with 2 for a bad setting or a certificate that others would refuse,\n"
            "and 3 for a folder that cannot be written, or that is missing and may not be made.\n"
            "\n"
            "Options:\n" INVOCATION_OPTION_HELP "\n" INVOCATION_HELP,
    .run = run,
};
