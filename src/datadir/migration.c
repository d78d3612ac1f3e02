/* Migration to and from Apache ZooKeeper, whose files lie in version-2 beside ours.
 *
 * The danger is to serve the older of the two copies. So the migration record keeps a fingerprint of
 * Apache's files as Paddock last saw them, which grows as Apache writes. At a start:
 *
 *     Paddock's folder    Apache's files     what happens
 *     empty               have grown         they are taken over, as the seed of a new ensemble
 *     empty               have not grown     they are stale: copy the ensemble's data, or fail
 *     has data            are unchanged      Paddock's data is served
 *     has data            have changed       fail until the operator runs `paddock choose`
 *
 * The record's stage lets a take-over survive a crash, and remembers an export. */
#include "datadir/migration.h"

#include "apache/fence.h"
#include "base/log.h"
#include "base/reader.h"
#include "datadir/settings.h"
#include "state/import.h"
#include "store/two_copy_file.h"

#include <errno.h>
#include <inttypes.h>
#include <uv.h>

#define RECORD_NAME "paddock-handover"
enum { PROGRESS_INTERVAL_US = 2000000 };

static const struct format record_format = {"PDKHANDO", 1, "migration record"};

/* The record stores these numbers. */
enum stage {
    STAGE_SETTLED,
    STAGE_TAKING,            /* a take-over was cut short, and must run again */
    STAGE_EXPORTED,          /* and Apache may serve that where Paddock cannot see it */
    STAGE_EXPORTED_IN_PLACE, /* and Paddock has not started since */
};

/* Zeroed if there is none. */
struct record {
    enum stage stage;
    int64_t fingerprint;
    int64_t zxid_floor;   /* where the last take-over or export began to count */
    uint64_t seed_digest; /* of what that take-over made */
};

struct situation {
    const struct config *config;
    struct apache_folder folder;
    struct record record;
    struct apache_survey files; /* the fingerprint is 0 if Apache's files, if any, show no write */
    int64_t next_epoch_zxid;
};

static int load_record(const struct config *config, struct record *record, struct error *err)
{
    struct two_copy_file file;
    two_copy_init(&file, fs_posix(), config->data_dir, RECORD_NAME, &record_format);
    int rc = two_copy_load(&file, true, err);
    if (rc == 0) {
        struct reader in = reader_of(buf_slice(&file.loaded));
        record->stage = reader_u8(&in);
        record->fingerprint = reader_i64(&in);
        record->zxid_floor = reader_i64(&in);
        record->seed_digest = reader_u64(&in);
        if (!reader_done(&in) || record->stage > STAGE_EXPORTED_IN_PLACE || record->zxid_floor < 0) {
            rc = error_invalid(err, "%s is malformed", file.path);
        }
    }
    two_copy_free(&file);
    return rc == ENOENT ? 0 : rc;
}

static int save_record(struct situation *now, enum stage stage, struct error *err)
{
    struct two_copy_file file;
    struct buf bytes = {0};
    now->record.stage = stage;
    two_copy_init(&file, fs_posix(), now->config->data_dir, RECORD_NAME, &record_format);
    /* Once it is loaded, a save writes in place. */
    int rc = two_copy_load(&file, false, err);
    if (rc == 0 || rc == ENOENT) {
        buf_put_u8(&bytes, (uint8_t)stage);
        buf_put_i64(&bytes, now->record.fingerprint);
        buf_put_i64(&bytes, now->record.zxid_floor);
        buf_put_u64(&bytes, now->record.seed_digest);
        rc = two_copy_save(&file, buf_slice(&bytes), err);
    }
    two_copy_free(&file);
    buf_free(&bytes);
    return rc;
}

static int look(const struct config *config, struct situation *now, struct error *err)
{
    *now = (struct situation){config, .folder = {config->data_dir, config->data_log_dir}};
    if (load_record(config, &now->record, err)) {
        return err->code;
    }
    if (apache_survey(&now->folder, &now->files, err)) {
        return error_wrap(err, "Apache ZooKeeper's files cannot be read");
    }
    now->next_epoch_zxid =
        seed_next_epoch(MAX(now->files.fingerprint, MIN(now->files.accepted_epoch, INT32_MAX) << 32));
    /* Stored at once, since a later export in place would hide it. */
    bool export_was_carried_off =
        now->record.stage == STAGE_EXPORTED_IN_PLACE && now->files.fingerprint < now->record.fingerprint;
    return export_was_carried_off ? save_record(now, STAGE_EXPORTED, err) : 0;
}

static const char *config_name(const struct config *config)
{
    return config->path ? config->path : "zoo.cfg";
}

static void log_progress(void *arg, const char *path, uint64_t done_bytes, uint64_t size_bytes)
{
    uint64_t *due_us = arg;
    uint64_t now_us = uv_hrtime() / 1000;
    if (now_us >= *due_us) {
        *due_us = now_us + PROGRESS_INTERVAL_US;
        log_info("reading %s: %" PRIu64 " of %" PRIu64 " bytes", path, done_bytes, size_bytes);
    }
}

static void log_warning(void *arg, const char *text)
{
    (void)arg;
    log_warn("%s", text);
}

/* Clients may have seen Paddock's zxids since Apache last ran, so the new zxids must start above those
 * too. */
static struct seed_header header_for(const struct situation *now, const struct recovered *recovered,
                                     const struct apache_history *history)
{
    const struct machine *machine = recovered->machine;
    int64_t shown = MAX(now->record.zxid_floor, state_zxid(machine->state));
    return (struct seed_header){
        .rank = {true, (uint64_t)history->current_epoch, (uint64_t)history->last_zxid},
        .zxid_floor = MAX(MAX(history->next_epoch_zxid, recovered->seed.zxid_floor), seed_next_epoch(shown)),
        .former_ensemble = machine->ensemble_id ? machine->ensemble_id : recovered->seed.former_ensemble};
}

static bool weights_differ(const struct weights *a, const struct weights *b)
{
    bool differ = a->count != b->count;
    for (const struct weighted_server *one = a->all; one < a->all + a->count; one++) {
        bool is_in_both = false;
        for (const struct weighted_server *other = b->all; other < b->all + b->count; other++) {
            is_in_both |= one->id == other->id && one->group == other->group && one->weight == other->weight;
        }
        differ |= !is_in_both;
    }
    return differ;
}

/* If Apache's members were not ours, or had weights, a majority of ours may lack its last writes. So the seed
 * names them. Its snapshot may be older than its lines, so for the same servers those lines count. */
static void name_apaches_members(const struct config *config, const struct state *state,
                                 struct seed_header *header)
{
    struct cluster_options options = settings_for_cluster(config);
    struct configuration ours = configuration_of_members(&options.members);
    struct members members = {0};
    struct weights weights = {0};
    struct state_node node;
    struct error ignored;
    if (!state_inspect(state, SLICE_LITERAL("/zookeeper/config"), &node) ||
        weights_parse(node.data, &members, &weights, &ignored) != 0) {
        members.count = weights.count = 0;
    }
    bool are_ours = true;
    for (size_t i = 0; i < members.count; i++) {
        are_ours &= configuration_find(&ours, members.all[i].id) != NULL;
    }
    /* Apache may last have run under either. Then no seed counts for its voter, and it takes all of them. */
    bool in_doubt =
        weights.count > 0 && config->weights.count > 0 && weights_differ(&weights, &config->weights);
    if (are_ours && config->weights.count > 0) {
        members = options.members;
        weights = config->weights;
    }
    struct configuration theirs = configuration_of_members(&members);
    if (weights.count > 0 ||
        (configuration_voters(&theirs) > 1 && configuration_hash(&theirs) != configuration_hash(&ours))) {
        header->former_members = theirs;
        header->former_weights = weights;
        header->voter = in_doubt ? NO_SERVER : options.server_id;
    }
}

static int check_whole(const struct config *config, const struct apache_history *history, struct error *err)
{
    struct error loss;
    if (apache_check_whole(history, config->standalone, &loss) == 0) {
        return 0;
    }
    return error_invalid(err,
                         "Apache ZooKeeper's files are not whole: %s. So a log may be missing from "
                         "%s/version-2. Mount it or put it back%s; or to take the files as they are, run "
                         "`paddock choose apache %s`",
                         loss.text, config->data_log_dir,
                         config->standalone ? "" : "; or move version-2 away, to copy another member's data",
                         config_name(config));
}

/* Files that show no write count as none, unless the writes may be in logs that are not there. */
static int check_never_written(const struct situation *now, struct error *err)
{
    struct apache_history history;
    struct state *state = apache_read(&now->folder, NULL, &history, err);
    if (state == NULL) {
        return error_wrap(err, "Apache ZooKeeper's files cannot be read");
    }
    state_free(state);
    return check_whole(now->config, &history, err);
}

/* `chosen` if the operator has accepted the files as they are. */
static int take_over(struct situation *now, struct data *data, bool chosen, struct error *err)
{
    log_info("taking over Apache ZooKeeper's data in %s/version-2", now->config->data_dir);
    struct apache_history history;
    uint64_t due_us = uv_hrtime() / 1000 + PROGRESS_INTERVAL_US;
    struct apache_listener listener = {log_progress, log_warning, &due_us};
    struct state *state = apache_read(&now->folder, &listener, &history, err);
    if (state == NULL) {
        return error_wrap(err, "Apache ZooKeeper's data cannot be taken over");
    }
    if (!chosen && check_whole(now->config, &history, err)) {
        state_free(state);
        return err->code;
    }
    if (chosen && apache_check_whole(&history, now->config->standalone, err)) {
        log_warn("taking the files as they are, though %s", err->text);
    }
    struct seed_header header = header_for(now, &data->recovered, &history);
    name_apaches_members(now->config, state, &header);
    struct state_totals totals = state_totals(state);
    now->record = (struct record){.fingerprint = history.fingerprint,
                                  .zxid_floor = header.zxid_floor,
                                  .seed_digest = state_digest(state)};
    log_info("read %zu nodes and %zu sessions up to zxid 0x%" PRIx64 " of epoch %" PRId64 "; storing them",
             totals.nodes, totals.sessions, (uint64_t)history.last_zxid, history.current_epoch);
    bool failed = save_record(now, STAGE_TAKING, err) ||
                  seed_write(fs_posix(), store_seed_path(data->store), header, state, err) ||
                  store_erase(data->store, err) || save_record(now, STAGE_SETTLED, err);
    state_free(state);
    return failed ? err->code : data_reopen(now->config, data, err);
}

/* Whether our folder holds just the seed of the last take-over. That happens when Paddock was started
 * while Apache still ran, and found the ports taken. */
static bool holds_only_apaches(const struct situation *now, const struct recovered *recovered)
{
    return recovered->meta.hard_state.phase == PHASE_EMPTY && recovered->seed.rank.present &&
           recovered->seed.former_ensemble == 0 && recovered->seed.digest == now->record.seed_digest;
}

static int stay_off_old_data(const struct situation *now, struct recovered *recovered, struct error *err)
{
    const struct config *config = now->config;
    struct cluster_options options = settings_for_cluster(config);
    struct configuration configuration = configuration_of_members(&options.members);
    (void)error_invalid(
        err,
        "Paddock's data is gone from %s, and what version-2 holds is older. To go on from a "
        "backup, run `paddock restore BACKUP %s`; from version-2, `paddock choose apache %s`; "
        "from nothing, move version-2 away",
        config->data_dir, config_name(config), config_name(config));
    if (configuration_has_sole_voter(&configuration, options.server_id)) {
        return err->code;
    }
    log_warn("this server will copy the ensemble's data. If no member has any: %s", err->text);
    recovered->meta.seed_required.present = true;
    return 0;
}

static int ask(const struct config *config, const char *why, struct error *err)
{
    return error_invalid(
        err,
        "%s, so Paddock's data may be the older. On every member, run `paddock choose apache "
        "%s` to go on from %s/version-2, or `paddock choose paddock %s` to give up what Apache "
        "wrote",
        why, config_name(config), config->data_dir, config_name(config));
}

static bool has_unseen_writes(const struct situation *now)
{
    return now->files.fingerprint != 0 && now->files.fingerprint != now->record.fingerprint;
}

static int ask_if_in_doubt(const struct situation *now, struct error *err)
{
    if (has_unseen_writes(now)) {
        return ask(
            now->config,
            now->files.fingerprint > now->record.fingerprint
                ? "Apache ZooKeeper's files have changed since Paddock last saw them"
                : "Apache ZooKeeper's files end earlier than when Paddock last saw them (if its logs are "
                  "gone, put them back or move all of version-2 away)",
            err);
    }
    if (now->record.stage == STAGE_EXPORTED) {
        return ask(now->config,
                   "the data was exported, and Apache ZooKeeper may have written more in another folder",
                   err);
    }
    return 0;
}

int migration_settle(const struct config *config, struct data *data, struct error *err)
{
    struct situation now;
    struct recovered *recovered = &data->recovered;
    if (look(config, &now, err)) {
        return err->code;
    }
    bool empty = data_is_empty(data);
    bool advanced = now.files.fingerprint > now.record.fingerprint;
    if (now.record.stage == STAGE_TAKING && !now.files.has_data) {
        return error_invalid(
            err,
            "a take-over was cut short, and version-2 is gone from %s. Put it back; or to do "
            "without it, remove " RECORD_NAME " there",
            config->data_dir);
    }
    if (now.record.stage == STAGE_TAKING || (advanced && (empty || holds_only_apaches(&now, recovered)))) {
        /* The run that was cut short had accepted the files, but only as they then stood. */
        bool accepted = now.record.stage == STAGE_TAKING && now.files.fingerprint == now.record.fingerprint;
        return take_over(&now, data, accepted, err);
    }
    if (empty && now.files.has_data && now.files.fingerprint == 0 && check_never_written(&now, err)) {
        return err->code;
    }
    if (empty ? now.files.fingerprint != 0 && stay_off_old_data(&now, recovered, err)
              : ask_if_in_doubt(&now, err)) {
        return err->code;
    }
    return now.record.stage == STAGE_SETTLED ? 0 : save_record(&now, STAGE_SETTLED, err);
}

int migration_fence(const struct config *config, struct error *err)
{
    struct situation now;
    struct apache_folder folder = {config->data_dir, config->data_log_dir};
    if (apache_is_fenced(&folder)) {
        return 0;
    }
    if (look(config, &now, err)) {
        return err->code;
    }
    if (now.files.fingerprint > now.record.fingerprint) {
        return error_invalid(err,
                             "Apache ZooKeeper wrote more while Paddock was starting. Start Paddock again");
    }
    /* A standalone Apache never reads the fence, and only ever has the port that we hold. */
    if (now.files.has_data && !config->standalone) {
        if (apache_fence(&folder, err)) {
            log_warn("Apache ZooKeeper could start again on %s/version-2, since it cannot be fenced: %s",
                     config->data_dir, err->text);
        } else {
            log_info("fenced %s/version-2, so that Apache ZooKeeper cannot start on it", config->data_dir);
        }
    }
    return 0;
}

int migration_lift_fence(const struct config *config, const struct data *data, bool forced, struct error *err)
{
    struct situation now;
    if (look(config, &now, err)) {
        return err->code;
    }
    if (!forced && !holds_only_apaches(&now, &data->recovered)) {
        return error_invalid(
            err,
            "Paddock may have served writes that Apache's files lack. To keep them, run `paddock "
            "export %s`. To give them up, stop every member and add --force on each",
            config_name(config));
    }
    return apache_lift_fence(&now.folder, err);
}

static int save_backup(const struct config *config, struct data *data, char **path, struct error *err)
{
    struct seed_header header;
    struct state *state = data_whole_state(data, &header, err);
    if (state == NULL) {
        return err->code;
    }
    *path = must_format("%s/paddock-%" PRIx64 ".backup", config->data_dir, (uint64_t)state_zxid(state));
    return seed_write(fs_posix(), *path, header, state, err);
}

int migration_choose_apache(const struct config *config, struct data *data, char **saved_path,
                            struct error *err)
{
    struct situation now;
    *saved_path = NULL;
    if (look(config, &now, err)) {
        return err->code;
    }
    if (!now.files.has_data || (now.files.fingerprint == 0 && data_has_state(data))) {
        return error_invalid(err, "%s/version-2 holds no data of Apache ZooKeeper's", config->data_dir);
    }
    if (now.record.stage == STAGE_EXPORTED && !has_unseen_writes(&now)) {
        return error_invalid(err,
                             "%s/version-2 is from before the export; put Apache's current one in its place",
                             config->data_dir);
    }
    if (data_has_state(data) && !holds_only_apaches(&now, &data->recovered) &&
        save_backup(config, data, saved_path, err)) {
        return err->code;
    }
    return take_over(&now, data, true, err);
}

/* After a take-over that was cut short, our folder may hold the old data or Apache's. */
static int check_not_taking(const struct situation *now, struct error *err)
{
    if (now->record.stage == STAGE_TAKING) {
        return error_invalid(err, "a take-over was cut short in %s; start the server to finish it",
                             now->config->data_dir);
    }
    return 0;
}

/* If Apache counted further, we reseed above its zxids. Otherwise clients that saw those would be refused,
 * and fencing tokens would fall. */
int migration_choose_paddock(const struct config *config, struct data *data, bool *reseeded,
                             struct error *err)
{
    struct situation now;
    struct seed_header header;
    if (look(config, &now, err) || check_not_taking(&now, err)) {
        return err->code;
    }
    struct state *state = data_whole_state(data, &header, err);
    if (state == NULL) {
        return err->code;
    }
    recovery_name_former_members(&data->recovered, &header);
    *reseeded = has_unseen_writes(&now) && now.next_epoch_zxid > state_zxid(state);
    header.zxid_floor = MAX(header.zxid_floor, now.next_epoch_zxid);
    if (now.record.stage == STAGE_EXPORTED) {
        if (now.record.zxid_floor >= STATE_ZXID_MAX - MIGRATION_LEAP_ZXIDS) {
            return error_invalid(err, "the export left too few zxids to count on with");
        }
        *reseeded = true;
        header.zxid_floor = MAX(header.zxid_floor, now.record.zxid_floor + MIGRATION_LEAP_ZXIDS);
    }
    if (*reseeded && (seed_write(fs_posix(), store_seed_path(data->store), header, state, err) ||
                      store_erase(data->store, err))) {
        return err->code;
    }
    return migration_note_seen(config, err);
}

static int save_as_seen(struct situation *now, enum stage stage, struct error *err)
{
    now->record.fingerprint = now->files.fingerprint;
    now->record.seed_digest = 0;
    return save_record(now, stage, err);
}

int migration_note_seen(const struct config *config, struct error *err)
{
    struct situation now;
    if (look(config, &now, err)) {
        return err->code;
    }
    if (now.files.fingerprint == 0 && now.record.stage == STAGE_SETTLED) {
        return 0;
    }
    return save_as_seen(&now, STAGE_SETTLED, err);
}

int migration_note_export(const struct config *config, int64_t zxid, bool in_place, struct error *err)
{
    struct situation now;
    if (look(config, &now, err)) {
        return err->code;
    }
    now.record.zxid_floor = MAX(now.record.zxid_floor, zxid);
    if (!in_place) {
        return save_record(&now, STAGE_EXPORTED, err);
    }
    return save_as_seen(&now, now.record.stage == STAGE_EXPORTED ? STAGE_EXPORTED : STAGE_EXPORTED_IN_PLACE,
                        err);
}

int migration_raise_floor(const struct config *config, int64_t *zxid_floor, struct error *err)
{
    struct situation now;
    if (look(config, &now, err)) {
        return err->code;
    }
    int64_t recorded = MAX(now.record.zxid_floor, now.record.fingerprint);
    *zxid_floor = MAX(*zxid_floor, MAX(recorded, now.next_epoch_zxid));
    return 0;
}

int migration_check_seen(const struct config *config, struct error *err)
{
    struct situation now;
    if (look(config, &now, err)) {
        return err->code;
    }
    if (has_unseen_writes(&now) || now.record.stage == STAGE_TAKING) {
        return error_invalid(err,
                             "%s/version-2 holds writes that Paddock has not taken over. Settle that with "
                             "`paddock choose`, or move the folder away",
                             config->data_dir);
    }
    return 0;
}

int migration_check_current(const struct config *config, struct error *err)
{
    struct situation now;
    return look(config, &now, err) || check_not_taking(&now, err) ? err->code : ask_if_in_doubt(&now, err);
}
