/* The server sends a snapshot. It is loaded here, which checks it against the state's digest, and written out
 * as a seed. */
#include "cluster/backup.h"
#include "cli/backup_folder.h"
#include "cli/offline.h"
#include "client/extend.h"
#include "cmdline/arguments.h"
#include "cmdline/output.h"
#include "datadir/migration.h"
#include "store/snapshot_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PAUSE_US_MIN = 200, PAUSE_US_MAX = 50000, REPLY_WAIT_MS = 60000, SAVED_WAIT_MS = 5000 };

struct order {
    struct connect_options connect;
    const char *path;
    bool to_stdout, allow_stale;
    const char *older_path; /* of the backup that this one takes the place of; may be NULL */
    int64_t replaced_zxid;  /* of that; 0 unless it is sound */
    int status;
};

struct download {
    pdk_client *client;
    struct slice key;
    enum backup_step step;
    struct buf chunk;
    struct snapshot_loader loader;
};

static int take_piece(struct download *download, struct slice reply, struct error *err)
{
    struct reader in = reader_of(reply);
    download->step = reader_u8(&in);
    struct slice bytes = reader_rest(&in);
    if (in.failed || download->step > BACKUP_FAILED || download->chunk.len > SNAPSHOT_FILE_CHUNK_BYTES_MAX) {
        return error_invalid(err, "the server's reply is malformed");
    }
    if (download->step == BACKUP_FAILED) {
        return error_invalid(err, "%.*s", SLICE_ARGS(bytes));
    }
    buf_put_slice(&download->chunk, bytes);
    if (download->step == BACKUP_WAIT || download->step == BACKUP_PART) {
        return 0;
    }
    int rc = snapshot_loader_feed(&download->loader, buf_slice(&download->chunk), err);
    download->chunk.len = 0;
    return rc;
}

static int ask(struct download *download, enum backup_request request, struct error *err)
{
    pdk_op op = pdk_op_of(CLIENT_OP_BACKUP, NULL);
    op.version = (int32_t)request;
    if (request == BACKUP_BEGIN) {
        op.data = download->key.data;
        op.data_len = download->key.len;
    }
    pdk_result *result = NULL;
    pdk_status status = pdk_call(download->client, &op, pdk_after_ms(REPLY_WAIT_MS), &result);
    int rc = status == PDK_OK ? take_piece(download, slice_of(result->data, result->data_len), err)
             : status == PDK_UNIMPLEMENTED
                 ? error_invalid(
                       err, "the server is not Paddock; for Apache ZooKeeper, copy its version-2 folders")
                 : error_invalid(err, "%s", pdk_error());
    pdk_result_free(result);
    return rc;
}

static int fetch(struct download *download, struct error *err)
{
    useconds_t pause_us = PAUSE_US_MIN;
    for (enum backup_request request = BACKUP_BEGIN; download->step != BACKUP_END; request = BACKUP_NEXT) {
        int rc = ask(download, request, err);
        if (rc != 0) {
            return rc;
        }
        if (download->step == BACKUP_WAIT) {
            (void)usleep(pause_us);
        }
        pause_us = download->step == BACKUP_WAIT ? MIN(2 * pause_us, PAUSE_US_MAX) : PAUSE_US_MIN;
    }
    return snapshot_loader_finish(&download->loader, download->loader.machine->applied, err);
}

/* For the server's metric of the last backup. The backup is good whatever comes of this. */
static void tell_saved(pdk_client *client)
{
    pdk_op op = pdk_op_of(CLIENT_OP_BACKUP, NULL);
    op.version = BACKUP_SAVED;
    (void)pdk_call(client, &op, pdk_after_ms(SAVED_WAIT_MS), NULL);
}

/* The shell that opened a file for us gave it the umask's mode. */
static struct snapshot_file_writer *write_to_stdout(void)
{
    struct stat facts;
    if (fstat(STDOUT_FILENO, &facts) == 0 && S_ISREG(facts.st_mode)) {
        (void)fchmod(STDOUT_FILENO, S_IRUSR | S_IWUSR);
    }
    return snapshot_file_writer_to_stream(STDOUT_FILENO, "stdout");
}

/* Through a name of this process's own, so that two backups at once do not write into one file. */
static struct snapshot_file_writer *write_to_file(const char *path, struct error *err)
{
    char *own_path = must_format("%s.%d", path, getpid());
    struct snapshot_file_writer *writer = snapshot_file_writer_create(fs_posix(), own_path, err);
    free(own_path);
    if (writer) {
        snapshot_file_writer_redirect(writer, path);
    }
    return writer;
}

static int save(const struct order *order, struct seed_header header, struct state *state, struct error *err)
{
    if (state_zxid(state) < order->replaced_zxid) {
        return error_invalid(err,
                             "%s is a backup as of zxid 0x%" PRIx64 ", and this server is only at 0x%" PRIx64
                             ", so it will not be replaced. Name another %s",
                             order->older_path, (uint64_t)order->replaced_zxid, (uint64_t)state_zxid(state),
                             order->older_path == order->path ? "file" : "folder");
    }
    struct snapshot_file_writer *writer =
        order->to_stdout ? write_to_stdout() : write_to_file(order->path, err);
    int rc = writer ? seed_write_into(writer, header, state, err) : err->code;
    if (rc == 0) {
        output_printf(order->to_stdout ? stderr : stdout, "Saved %zu nodes as of zxid 0x%" PRIx64 ".\n",
                      state_totals(state).nodes, (uint64_t)state_zxid(state));
    }
    return rc;
}

static int back_up_running(const struct order *order, struct slice key)
{
    struct download download = {.client = connect_client(&order->connect), .key = key};
    if (download.client == NULL) {
        return EXIT_FAILURE;
    }
    struct error err;
    int rc = fetch(&download, &err);
    if (rc == 0) {
        const struct machine *machine = download.loader.machine;
        struct seed_header header = {.rank = {true, download.loader.metadata.term, machine->applied},
                                     .zxid_floor = seed_next_epoch(state_zxid(machine->state)),
                                     .former_ensemble = machine->ensemble_id};
        rc = save(order, header, machine->state, &err);
    }
    snapshot_loader_free(&download.loader);
    if (rc == 0) {
        tell_saved(download.client);
    }
    pdk_close(download.client);
    buf_free(&download.chunk);
    return rc == 0 ? EXIT_SUCCESS : offline_fail(&err, EXIT_FAILURE);
}

static int back_up_own(const struct config *config, struct order *order, struct error *err)
{
    struct buf key = {0};
    char *address = NULL;
    if (offline_aim_at_own(config, &order->connect, &key, &address, err)) {
        return err->code;
    }
    order->status = back_up_running(order, buf_slice(&key));
    buf_free(&key);
    free(address);
    return 0;
}

static int back_up_stopped(const struct config *config, struct data *data, const struct order *order,
                           struct error *err)
{
    struct seed_header header;
    struct state *state = data_whole_state(data, &header, err);
    if (state == NULL || migration_check_current(config, err)) {
        return err->code;
    }
    const struct meta *meta = &data->recovered.meta;
    bool is_alone = config->standalone && (meta->standalone || meta->hard_state.phase == PHASE_EMPTY);
    if (!is_alone && !order->allow_stale) {
        return error_invalid(err,
                             "this member is stopped, so it may lack acknowledged writes. Back up one that "
                             "runs; or to save what this one has, give --allow-stale");
    }
    return save(order, header, state, err);
}

static int back_up_local(const struct config *config, void *arg, struct error *err)
{
    struct data data;
    int rc = data_open(config, &data, err);
    if (rc == EWOULDBLOCK) {
        return back_up_own(config, arg, err);
    }
    rc = rc != 0 ? rc : back_up_stopped(config, &data, arg, err);
    data_close(&data);
    return rc;
}

/* Read before the new state, so that only one is in memory. A damaged backup is not worth keeping. */
static int note_replaced(struct order *order, struct error *err)
{
    struct seed_header header;
    struct state *state = seed_read(fs_posix(), order->older_path, &header, err);
    if (state == NULL) {
        return err->code == EINVAL ? 0 : error_wrap(err, "the older backup will not be replaced");
    }
    order->replaced_zxid = state_zxid(state);
    state_free(state);
    return 0;
}

/* NULL if there is none. With --config, only --server can name one. */
static const char *chroot_of(const struct connect_options *connect, bool has_config)
{
    const char *path = has_config && !connect->server ? NULL : strchr(connect_servers(connect), '/');
    return path && slice_trim(slice_of_text(path)).len > 1 && path[1] != '/' ? path : NULL;
}

static int back_up(struct order *order, const char *config_path)
{
    struct error err;
    if (order->older_path && note_replaced(order, &err)) {
        return offline_fail(&err, EXIT_FAILURE);
    }
    if (config_path == NULL) {
        return back_up_running(order, SLICE_NULL);
    }
    int status = offline_run(config_path, back_up_local, order);
    return status != EXIT_SUCCESS ? status : order->status;
}

/* The newest backup so far must not be ahead, or a server that lost its data would push out the good ones. */
static int back_up_into_folder(struct order order, const char *config_path, size_t keep)
{
    const char *folder = order.path;
    char *next = NULL;
    char *newest = NULL;
    struct error err;
    if (backup_folder_plan(folder, &next, &newest, &err)) {
        return offline_fail(&err, EXIT_FAILURE);
    }
    order.path = next;
    order.older_path = newest;
    int status = back_up(&order, config_path);
    if (status == EXIT_SUCCESS && backup_folder_prune(folder, next, keep, &err)) {
        status = offline_fail(&err, EXIT_FAILURE);
    }
    free(next);
    free(newest);
    return status;
}

static int run(int argc, char **argv)
{
    const char *config_path = NULL;
    int32_t keep = 0;
    bool allow_stale = false;
    const struct arguments_option options[] = {{"config", .value = &config_path},
                                               {"keep", .number = &keep, INT32_MAX},
                                               {"allow-stale", .is_set = &allow_stale},
                                               {0}};
    struct arguments arguments = {options, .operand_count = 1};
    arguments_parse_or_exit(&arguments, argc, argv);
    const char *path = arguments.operands[0];
    struct order order = {arguments.connect, path, strcmp(path, "-") == 0, .allow_stale = allow_stale};
    const char *chroot = chroot_of(&order.connect, config_path != NULL);
    if (chroot) {
        return arguments_refuse(
            "a backup holds the whole tree, and not only the chroot %s. To take one, name "
            "the servers without that",
            chroot);
    }
    if (allow_stale && config_path == NULL) {
        return arguments_refuse("--allow-stale goes with --config");
    }
    if (keep > 0) {
        return order.to_stdout ? arguments_refuse("--keep takes a folder")
                               : back_up_into_folder(order, config_path, (size_t)keep);
    }
    if (order.to_stdout && isatty(STDOUT_FILENO)) {
        return arguments_refuse("a backup is not for a terminal");
    }
    struct stat old;
    bool replaces = !order.to_stdout && stat(path, &old) == 0;
    if (replaces && !(S_ISREG(old.st_mode) && (old.st_size == 0 || offline_is_backup(path)))) {
        return arguments_refuse("%s exists and is no backup, so it will not be replaced", path);
    }
    order.older_path = replaces ? path : NULL;
    return back_up(&order, config_path);
}

const struct command command_backup = {
    .name = "backup",
    .summary = "copy a running ensemble's data into one file",
    .help = "usage: paddock backup [--config zoo.cfg] [OPTIONS] FILE\n"
            "\n"
            "Writes a consistent, checksummed copy to FILE, or to stdout for \"-\". It holds every write\n"
            "that was acknowledged before the command began. The server goes on serving meanwhile.\n"
            "It is of the whole tree, so a chroot is refused, and it never replaces a later backup.\n"
            "It needs the super user's credentials, or else:\n"
            "\n"
            "  --config zoo.cfg  use access to this server's files instead; a standalone one may be stopped\n"
            "  --allow-stale     also read a stopped member's files, which may lack acknowledged writes\n"
            "\n"
            "With --keep N, FILE is a folder. The backup is named by its time there, and once it is saved,\n"
            "all but the newest N are removed.\n"
            "\n" CONNECT_HELP,
    .run = run,
};
