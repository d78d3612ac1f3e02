#include "cli/inspect/inspection.h"
#include "cli/offline.h"
#include "cmdline/arguments.h"
#include "cmdline/output.h"
#include "cmdline/system.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

static int inspect_folders(struct inspection *inspection, const char *data_dir, const char *log_dir,
                           struct error *err)
{
    if (inspection->lists_writes) {
        return inspection_list_writes(inspection, data_dir, log_dir, err);
    }
    bool found = inspection_add_paddock(inspection, data_dir, log_dir);
    found |= inspection_add_apache(inspection, data_dir, log_dir);
    return found ? 0 : error_invalid(err, "%s holds no data of Paddock's or Apache ZooKeeper's", data_dir);
}

static int inspect_server(const struct config *config, void *inspection, struct error *err)
{
    return inspect_folders(inspection, config->data_dir, config->data_log_dir, err);
}

/* A store is opened by the folder above it, but a dataDir may itself be called paddock. The caller frees. */
static char *above_store(const char *folder)
{
    char *path = realpath(folder, NULL);
    if (path && strcmp(strrchr(path, '/'), "/paddock") == 0 && !folder_has(path, "paddock") &&
        !folder_has(path, "version-2")) {
        *strrchr(path, '/') = '\0';
        return path;
    }
    free(path);
    return must_strdup(folder);
}

static int inspect(struct inspection *inspection, const char *path, const char *log_dir)
{
    struct error err;
    struct stat status;
    bool from_stdin = strcmp(path, "-") == 0;
    if (!from_stdin && stat(path, &status) != 0) {
        (void)error_set(&err, errno, "%s", path);
        return offline_fail(&err, EXIT_BAD_FOLDER);
    }
    if (!from_stdin && S_ISDIR(status.st_mode)) {
        char *data_dir = above_store(path);
        char *data_log_dir = above_store(log_dir ? log_dir : path);
        int rc = inspect_folders(inspection, data_dir, data_log_dir, &err);
        free(data_dir);
        free(data_log_dir);
        return rc ? offline_fail(&err, EXIT_BAD_FOLDER) : EXIT_SUCCESS;
    }
    if (log_dir) {
        return arguments_refuse("--log-dir goes with a folder");
    }
    if (offline_is_backup(path) && inspection->lists_writes) {
        return arguments_refuse("a backup holds no log, and so no writes to list");
    }
    if (offline_is_backup(path)) {
        output_printf(stdout, "Backup %s\n", path);
        inspection_add_seed(inspection, path, true);
        return EXIT_SUCCESS;
    }
    return offline_run(path, inspect_server, inspection);
}

static int run(int argc, char **argv)
{
    struct inspection inspection = {0};
    const char *log_dir = NULL;
    const struct arguments_option options[] = {{"nodes", .is_set = &inspection.lists_nodes},
                                               {"writes", .is_set = &inspection.lists_writes},
                                               {"json", .is_set = &inspection.as_json},
                                               {"log-dir", .value = &log_dir},
                                               {0}};
    struct arguments arguments = {options, .operand_count = 1, .offline = true};
    arguments_parse_or_exit(&arguments, argc, argv);
    if (inspection.lists_writes ? inspection.lists_nodes : inspection.as_json) {
        return arguments_refuse("--writes goes without --nodes, and --json only with --writes");
    }
    int status = inspect(&inspection, arguments.operands[0], log_dir);
    if (status != EXIT_SUCCESS) {
        return status;
    }
    if (!inspection.lists_writes) {
        output_printf(stdout, "%s\n", inspection.damaged ? "Damage found." : "No damage found.");
    }
    return output_flush() && !inspection.damaged ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_inspect = {
    .name = "inspect",
    .summary = "verify and list a data folder or a backup, offline",
    .help =
        "usage: paddock inspect [--nodes | --writes [--json]] [--log-dir FOLDER] zoo.cfg|FOLDER|BACKUP\n"
        "\n"
        "Checks every file of Paddock's or Apache ZooKeeper's there, and says what they add up to. It\n"
        "changes nothing and takes no lock, so a running server's files can seem damaged as they change.\n"
        "\n"
        "  --nodes           also list each node: path, kind, data bytes, czxid, mzxid and version\n"
        "  --writes          only list the writes in Paddock's log and history, also of a running server:\n"
        "                    time, zxid, session, address, user, change, path and value\n"
        "  --json            print each of those as one line of JSON\n"
        "  --log-dir FOLDER  the dataLogDir, if it is not FOLDER\n"
        "\n"
        "Exit status: 0 if all is sound, 1 for damage, 2 for bad usage, 3 if there is no data.\n",
    .run = run,
};
