#include "apache/fence.h"
#include "cli/offline.h"
#include "cmdline/arguments.h"
#include "cmdline/output.h"
#include "datadir/migration.h"
#include "state/import.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

struct exporting {
    const char *folder; /* NULL for the server's own dataDir */
    int64_t above_zxid;
};

/* Each member exports what it has, and Apache then elects the highest zxid and takes equal zxids for equal
 * data. So the zxid must order members as Raft orders their logs: by the last term, and then by length. */
static int choose_zxid(const struct state *state, const struct seed_header *header, int64_t above_zxid,
                       int64_t *zxid, struct error *err)
{
    int64_t base = MAX(header->zxid_floor, above_zxid ? seed_next_epoch(above_zxid) : 0);
    if (base >= STATE_ZXID_MAX || header->rank.epoch >= (uint64_t)(STATE_ZXID_MAX - base) >> 32) {
        return error_invalid(err, "that would leave too few zxids to count on with");
    }
    *zxid = base + (int64_t)(header->rank.epoch << 32) + (uint32_t)state_zxid(state);
    return 0;
}

static void report(const struct state *state, const char *folder, const struct apache_needs *needs)
{
    struct state_totals totals = state_totals(state);
    output_printf(stdout, "Wrote %zu nodes and %zu sessions to %s/version-2, at zxid 0x%" PRIx64 ".\n",
                  totals.nodes, totals.sessions, folder, (uint64_t)state_zxid(state));
    if (needs->extended_types) {
        output_printf(stdout, "There are TTL nodes: Apache needs -Dzookeeper.extendedTypesEnabled=true.\n");
    }
    if (needs->node_bytes_max > WIRE_FRAME_BYTES_DEFAULT_MAX) {
        output_printf(stdout,
                      "There are large nodes: Apache and its clients need -Djute.maxbuffer=%zu or more.\n",
                      needs->node_bytes_max + KIB);
    }
    output_printf(stdout, "Apache needs the right to read it, and no other log in its dataLogDir.\n");
}

/* Apache writes its own server lines into /zookeeper/config, so ours are of use only to the operator. */
static void export_members(struct state *state, int64_t zxid)
{
    struct slice lines = state_stored_config(state);
    if (lines.data) {
        output_printf(stdout,
                      "A reconfig has changed the members. Apache's configuration must have these:\n%.*s\n",
                      SLICE_ARGS(lines));
    }
    state_bootstrap(state, zxid);
}

static int set_aside(const char *folder, int64_t zxid, struct error *err)
{
    char *from = must_format("%s/version-2", folder);
    char *to = must_format("%s.before-%" PRIx64, from, (uint64_t)zxid);
    /* The same data may be exported twice. */
    for (unsigned copy = 2; access(to, F_OK) == 0; copy++) {
        free(to);
        to = must_format("%s.before-%" PRIx64 ".%u", from, (uint64_t)zxid, copy);
    }
    int rc = fs_rename(fs_posix(), from, to, err);
    if (rc == 0) {
        output_printf(stdout, "Moved Apache's older files to %s.\n", to);
    }
    free(from);
    free(to);
    return rc == ENOENT ? 0 : rc;
}

/* The old files give way only to a finished export. */
static int export_in_place(const struct config *config, const struct state *state, struct apache_needs *needs,
                           struct error *err)
{
    char *staging = must_format("%s/unfinished-export", config->data_dir);
    char *from = must_format("%s/version-2", staging);
    char *to = must_format("%s/version-2", config->data_dir);
    bool failed =
        apache_export(state, staging, needs, err) || set_aside(config->data_dir, state_zxid(state), err) ||
        set_aside(config->data_log_dir, state_zxid(state), err) || fs_rename(fs_posix(), from, to, err);
    (void)rmdir(from); /* Each only if it is empty. */
    (void)rmdir(staging);
    free(staging);
    free(from);
    free(to);
    return failed ? err->code : 0;
}

static int export_data(const struct config *config, struct data *data, const struct exporting *exporting,
                       struct error *err)
{
    struct seed_header header;
    struct apache_needs needs;
    int64_t zxid = 0;
    struct state *state = data_whole_state(data, &header, err);
    if (state == NULL || migration_check_seen(config, err) ||
        choose_zxid(state, &header, exporting->above_zxid, &zxid, err)) {
        return err->code;
    }
    export_members(state, zxid);
    const struct config *apache = config->neighbour ? config->neighbour : config;
    const char *folder = exporting->folder ? exporting->folder : apache->data_dir;
    bool in_place = fs_posix_same_folder(folder, apache->data_dir);
    if (in_place && config->neighbour &&
        (data->recovered.machine->followed.stage != FOLLOW_CUT_OVER ||
         !apache_is_fenced(&(struct apache_folder){apache->data_dir, apache->data_log_dir}))) {
        return error_invalid(
            err,
            "no cut-over has fenced %s, so Apache's own files there may be the newer, or in use. "
            "Export to another folder",
            folder);
    }
    if ((in_place ? export_in_place(apache, state, &needs, err)
                  : apache_export(state, folder, &needs, err)) ||
        migration_note_export(config, state_zxid(state), in_place && apache == config, err)) {
        return err->code;
    }
    report(state, folder, &needs);
    if (!config->standalone) {
        output_printf(stdout,
                      "Export on every member, and do not copy this one: a member that has not exported "
                      "can start Paddock again and serve data that is older than Apache's.\n");
    }
    return 0;
}

static int export_server(const struct config *config, void *arg, struct error *err)
{
    struct data data;
    int rc = data_open(config, &data, err);
    if (rc == EWOULDBLOCK) {
        (void)error_wrap(err, "stop the server first, or export a backup");
    }
    rc = rc != 0 ? rc : export_data(config, &data, arg, err);
    data_close(&data);
    return rc;
}

static int export_backup(const char *path, const struct exporting *exporting, struct error *err)
{
    struct seed_header header;
    struct apache_needs needs;
    struct state *state = offline_read_backup(path, &header, err);
    if (state == NULL) {
        return err->code;
    }
    int rc = offline_leap(state, &header, exporting->above_zxid, err);
    if (rc == 0) {
        export_members(state, seed_next_epoch(header.zxid_floor));
        rc = apache_export(state, exporting->folder, &needs, err);
    }
    if (rc == 0) {
        report(state, exporting->folder, &needs);
        output_printf(stdout,
                      "Give each of Apache's members a copy. No Paddock server knows of this export.\n");
    }
    state_free(state);
    return rc;
}

static int run(int argc, char **argv)
{
    const char *above = "0";
    const struct arguments_option options[] = {{"zxid-above", .value = &above}, {0}};
    struct arguments arguments = {options, .operand_count = 2, .optional_count = 1, .offline = true};
    arguments_parse_or_exit(&arguments, argc, argv);
    const char *source = arguments.operands[0];
    struct exporting exporting = {arguments.operands[1], offline_parse_zxid(above)};
    if (!offline_is_backup(source)) {
        return offline_run(source, export_server, &exporting);
    }
    if (exporting.folder == NULL) {
        return arguments_refuse("a backup needs a folder to go to");
    }
    struct error err;
    return export_backup(source, &exporting, &err) ? offline_fail(&err, EXIT_BAD_FOLDER) : 0;
}

const struct command command_export = {
    .name = "export",
    .summary = "write a data folder that Apache ZooKeeper starts from",
    .help = "usage: paddock export [--zxid-above ZXID] zoo.cfg [FOLDER] | BACKUP FOLDER\n"
            "\n"
            "Writes a stopped server's data, or a backup's, as FOLDER/version-2, and says which settings\n"
            "Apache ZooKeeper needs for it. Without FOLDER it goes into the server's own dataDir, and\n"
            "Apache's older files are moved aside; with a follow line, it goes into Apache's dataDir.\n"
            "Stop every member, export on each, and start Apache.\n"
            "\n"
            "From a backup, sessions end and the zxid leaps as in `paddock restore`.\n"
            "\n" OFFLINE_ZXID_HELP,
    .run = run,
};
