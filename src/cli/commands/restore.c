#include "cli/offline.h"
#include "cmdline/arguments.h"
#include "cmdline/output.h"
#include "datadir/migration.h"

#include <errno.h>
#include <inttypes.h>

struct restoring {
    const char *backup_path;
    int64_t above_zxid;
};

static int plant(const struct config *config, struct data *data, const struct restoring *restoring,
                 struct error *err)
{
    struct seed_header header;
    struct state *state = offline_read_backup(restoring->backup_path, &header, err);
    if (state == NULL) {
        return err->code;
    }
    /* The operator has chosen this data, so no other server's need be waited for. */
    header.former_members.count = 0;
    header.rank.epoch = MAX(header.rank.epoch, 1);
    int64_t zxid = state_zxid(state);
    size_t sessions = state_totals(state).sessions;
    bool failed = migration_raise_floor(config, &header.zxid_floor, err) ||
                  offline_leap(state, &header, restoring->above_zxid, err) ||
                  migration_note_seen(config, err) || store_erase(data->store, err) ||
                  seed_write(fs_posix(), store_seed_path(data->store), header, state, err);
    if (!failed) {
        output_printf(stdout,
                      "Restored %zu nodes as of zxid 0x%" PRIx64 ", and ended %zu sessions.\n"
                      "Do the same on every member, then start them. They count on from zxid 0x%" PRIx64
                      " or above.\n",
                      state_totals(state).nodes, (uint64_t)zxid, sessions, (uint64_t)header.zxid_floor);
    }
    state_free(state);
    return failed ? err->code : 0;
}

static int restore(const struct config *config, void *arg, struct error *err)
{
    struct data data;
    int rc = data_open(config, &data, err);
    if (rc == EINVAL) {
        (void)error_wrap(err, "move the damaged folder paddock away from dataDir and from dataLogDir first");
    } else if (rc == 0 && (data_has_state(&data) || data.recovered.log.last > 1)) {
        rc = error_invalid(err,
                           "%s already holds data, and a restore overwrites nothing. Move the folder paddock "
                           "away from dataDir and from dataLogDir first",
                           config->data_dir);
    }
    rc = rc != 0 ? rc : migration_check_seen(config, err);
    rc = rc != 0 ? rc : plant(config, &data, arg, err);
    data_close(&data);
    return rc;
}

static int run(int argc, char **argv)
{
    const char *above = "0";
    const struct arguments_option options[] = {{"zxid-above", .value = &above}, {0}};
    struct arguments arguments = {options, .operand_count = 2, .offline = true};
    arguments_parse_or_exit(&arguments, argc, argv);
    struct restoring restoring = {arguments.operands[0], offline_parse_zxid(above)};
    return offline_run(arguments.operands[1], restore, &restoring);
}

const struct command command_restore = {
    .name = "restore",
    .summary = "seed a new ensemble from a backup",
    .help =
        "usage: paddock restore [--zxid-above ZXID] BACKUP zoo.cfg\n"
        "\n"
        "Fills a stopped server's empty folders from BACKUP, or from stdin for \"-\". Run it on every\n"
        "member, as the user that the server runs as, and then start them.\n"
        "\n"
        "Sessions end and their ephemeral nodes go. The zxid leaps by 1024 epochs, and by a million for\n"
        "each second of the backup's age, so old clients learn that they expired and fencing tokens rise.\n"
        "\n" OFFLINE_ZXID_HELP,
    .run = run,
};
