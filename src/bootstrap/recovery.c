#include "bootstrap/recovery.h"

#include "base/clock.h"
#include "base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define REPLAY_READ_BYTES MIB

/* Runs one job here and now. The caller frees it. */
static int run_job(struct store *store, struct store_job *job, struct error *err)
{
    struct list queue = {0};
    struct list done = {0};
    list_append(&queue, &job->link);
    while (list_empty(&done)) {
        (void)store_run(store, store_job_queue(job), &queue, &done);
    }
    if (job->error) {
        *err = *job->error;
    }
    return job->error ? err->code : 0;
}

static int replay(struct store *store, struct recovered *recovered, uint64_t through, struct error *err)
{
    struct machine *machine = recovered->machine;
    int rc = 0;
    while (rc == 0 && machine->applied < through) {
        struct store_job *job = store_job_new((struct store_job){
            STORE_READ_ENTRIES, .read_entries = {machine->applied + 1, .bytes = REPLAY_READ_BYTES}});
        const struct store_entries *entries = &job->read_entries.entries;
        rc = run_job(store, job, err);
        for (size_t i = 0; rc == 0 && i < entries->count && machine->applied < through; i++) {
            rc = machine_apply(machine, entries->all[i], &(struct apply_context){0}, err);
            recovered->replayed_entries++;
            recovered->replayed_bytes += entries->all[i]->size;
        }
        store_job_free(job);
    }
    return rc;
}

static int load_seed_header(struct store *store, struct seed_header *header, struct error *err)
{
    struct store_job *job =
        store_job_new((struct store_job){STORE_READ_CHUNK, .read_chunk.index = STORE_SEED});
    int rc = run_job(store, job, err);
    if (rc == 0 && seed_header_decode(buf_slice(&job->read_chunk.bytes), header, err)) {
        rc = error_wrap(err, "%s", store_seed_path(store));
    }
    store_job_free(job);
    return rc;
}

struct scan {
    struct recovered *recovered;
    struct snapshot_loader loader; /* with no machine if no snapshot could be read */
    struct error damage;           /* of the newest snapshot; its code is 0 if there is none */
    uint64_t committed;
};

static int load_snapshot(struct store *store, const struct store_contents *contents, struct scan *scan,
                         struct error *err)
{
    struct recovered *recovered = scan->recovered;
    for (size_t i = 0; i < contents->snapshot_count; i++) {
        uint64_t index = contents->snapshots[i];
        if (store_read_snapshot(store, index, snapshot_loader_feed, &scan->loader, &recovered->snapshot_bytes,
                                err) == 0 &&
            snapshot_loader_finish(&scan->loader, index, err) == 0) {
            size_t older = recovered->older_snapshot_count = contents->snapshot_count - i - 1;
            recovered->older_snapshots = must_alloc(older * sizeof index);
            memcpy(recovered->older_snapshots, contents->snapshots + i + 1, older * sizeof index);
            return 0;
        }
        snapshot_loader_free(&scan->loader);
        if (err->code == ENOTSUP) {
            return ENOTSUP;
        }
        log_warn("snapshot %" PRIu64 " is damaged, so trying what came before it: %s", index, err->text);
        scan->damage = i == 0 ? *err : scan->damage;
    }
    recovered->snapshot_bytes = 0;
    return 0;
}

static int note_record(void *arg, const struct store_record *record, struct error *err)
{
    struct scan *scan = arg;
    if (record->type > ENTRY_CONFIGURATION) {
        return error_too_new(err, "log entry %" PRIu64 " needs a newer Paddock: it is of the unknown type %u",
                             record->index, record->type);
    }
    struct raft_log *log = &scan->recovered->log;
    if (record->index == log->snapshot_index + 1 && record->index != log->last + 1) {
        raft_log_reset(log, &scan->loader.metadata); /* Damage has taken the snapshot's own entry. */
    }
    bool sound = raft_log_recover(log, record);
    return sound ? 0 : error_invalid(err, "log entry %" PRIu64 " is malformed", record->index);
}

static int load_history(struct store *store, const struct store_contents *contents, struct scan *scan,
                        struct error *err)
{
    struct recovered *recovered = scan->recovered;
    struct raft_log *log = &recovered->log;
    struct snapshot_loader *loader = &scan->loader;
    uint64_t start_ms = clock_ms(CLOCK_MONOTONIC);
    if (load_snapshot(store, contents, scan, err)) {
        return err->code;
    }
    recovered->snapshot_load_ms = clock_ms(CLOCK_MONOTONIC) - start_ms;
    recovered->machine = loader->machine ? loader->machine : machine_new();
    uint64_t base = recovered->machine->applied;
    raft_log_reset(log, &loader->metadata);

    if (contents->mark.ensemble_id != recovered->meta.hard_state.ensemble_id ||
        recovered->meta.hard_state.phase == PHASE_EMPTY) {
        store_ignore_mark(store); /* A Paddock that kept no mark has reseeded this server since. */
    }
    struct store_log_range range;
    int rc = store_recover_log(store, base, note_record, scan, &range, err);
    if (rc != 0 && (rc != EINVAL || recovered->meta.hard_state.phase == PHASE_EMPTY)) {
        return rc;
    }
    recovered->log_end = range.end;
    recovered->loss = rc != 0 ? *err : range.loss;
    scan->committed = range.committed;
    if (range.first > base + 1) {
        if (scan->damage.code) {
            *err = scan->damage;
            return error_wrap(err, "the log does not reach back to an older snapshot");
        }
        return error_invalid(err, "the log starts at entry %" PRIu64 ", and no snapshot covers those before",
                             range.first);
    }
    if (base > 0 && (range.next <= base || raft_log_term(log, base) != loader->metadata.term)) {
        /* The server stopped between storing the leader's snapshot and dropping its own log. */
        raft_log_reset(log, &loader->metadata);
        recovered->log_is_stale = true;
    }
    return 0;
}

static int advise(struct error *err, const char *advice)
{
    struct error cause = *err;
    (void)error_invalid(err, "%s. %s", cause.text, advice);
    return err->code = cause.code;
}

static int load(struct store *store, const struct store_contents *contents, bool among_peers,
                struct recovered *recovered, struct error *err)
{
    struct meta *meta = &recovered->meta;
    if ((contents->meta.data && meta_decode(contents->meta, meta, err)) ||
        (contents->has_seed && load_seed_header(store, &recovered->seed, err))) {
        return err->code;
    }
    if (meta->hard_state.ensemble_id != 0 &&
        meta->hard_state.ensemble_id == recovered->seed.former_ensemble) {
        recovered->half_reseeded = true;
        recovered->machine = machine_new();
        return 0;
    }
    struct scan scan = {.recovered = recovered};
    int rc = load_history(store, contents, &scan, err);
    if (rc == EINVAL && among_peers && meta->hard_state.phase != PHASE_EMPTY && !meta->standalone) {
        recovered->loss = *err;
        recovery_forget_history(recovered);
        return 0;
    }
    if (rc != 0) {
        return rc != EINVAL
                   ? rc
                   : advise(err, "A member of an ensemble mends this by itself when it is started. A lone "
                                 "server needs `paddock restore`");
    }
    /* A bootstrap stores the first configuration just before its meta record, so that much alone is no
     * history. */
    if (meta->hard_state.phase == PHASE_EMPTY && recovered->log.last > 1) {
        return error_invalid(
            err, "there is a log or a snapshot, but the meta record in dataDir is gone. Put it back; "
                 "or if a majority of the ensemble is sound without this server, move the folder "
                 "paddock away from dataDir and dataLogDir, and it will copy their data");
    }
    if (meta->hard_state.phase == PHASE_MEMBER && recovered->loss.code == 0 &&
        (!contents->has_log || recovered->log.last == 0)) {
        (void)error_invalid(&recovered->loss, "the log is gone from dataLogDir");
    }
    uint64_t last_term = raft_log_term(&recovered->log, recovered->log.last);
    if (meta->hard_state.phase != PHASE_EMPTY && meta->hard_state.term < last_term) {
        /* The leader's snapshot reached the disk before its term did. */
        meta->hard_state.term = last_term;
        meta->hard_state.voted_for = NO_SERVER;
    }
    return replay(store, recovered, MIN(scan.committed, recovered->log.last), err);
}

int recovery_load(struct store *store, const struct store_contents *contents, bool among_peers,
                  struct recovered *recovered, struct error *err)
{
    *recovered = (struct recovered){.meta.hard_state.voted_for = NO_SERVER};
    uint64_t start_ms = clock_ms(CLOCK_MONOTONIC);
    int rc = load(store, contents, among_peers, recovered, err);
    recovered->log_load_ms = clock_ms(CLOCK_MONOTONIC) - start_ms - recovered->snapshot_load_ms;
    if (rc != 0) {
        recovery_free(recovered);
    }
    return rc == ENOTSUP ? advise(err, "The data is sound: leave it as it is, and run the newer Paddock")
                         : rc;
}

void recovery_forget_history(struct recovered *recovered)
{
    recovery_free(recovered);
    *recovered =
        (struct recovered){recovered->meta, machine_new(), .seed = recovered->seed, .loss = recovered->loss};
    raft_log_reset(&recovered->log, &(struct snapshot_metadata){0});
}

int recovery_set_aside(struct fs *fs, const struct store_options *options, struct error *err)
{
    struct store_contents contents;
    struct meta meta;
    struct store *store = store_open(fs, options, &contents, err);
    int rc = store ? meta_decode(contents.meta, &meta, err) : err->code;
    if (rc == 0) {
        /* First, so that the files that a crash leaves behind are not taken for a member's damaged log. */
        struct store_job *job = store_job_new((struct store_job){.kind = STORE_SAVE_META});
        meta.hard_state.phase = PHASE_JOINING;
        meta_encode(&meta, &meta.hard_state, &job->save_meta);
        rc = run_job(store, job, err);
        store_job_free(job);
    }
    rc = rc != 0 ? rc : store_set_aside(store, err);
    store_close(store);
    return rc;
}

void recovery_free(struct recovered *recovered)
{
    machine_free(recovered->machine);
    recovered->machine = NULL;
    raft_log_free(&recovered->log);
    free(recovered->older_snapshots);
    recovered->older_snapshots = NULL;
}

int recovery_apply_all(struct store *store, struct recovered *recovered, struct error *err)
{
    return replay(store, recovered, recovered->log.last, err);
}

/* If the ensemble was bootstrapped without data, a server that joins keeps its seed until it is taken in. */
bool recovery_holds_only_a_seed(const struct recovered *recovered)
{
    return recovered->seed.rank.present && !recovered->machine->seeded_from.present;
}

struct seed_header recovery_seed_header(const struct recovered *recovered)
{
    const struct machine *machine = recovered->machine;
    int64_t zxid = state_zxid(machine->state);
    /* Members compare as Raft's logs do. Clones of a standalone server share no terms, so zxids decide. */
    struct seed_rank rank = {true, raft_log_term(&recovered->log, machine->applied), machine->applied};
    if (recovered->meta.standalone) {
        rank = (struct seed_rank){true, 0, (uint64_t)zxid};
    }
    return (struct seed_header){rank, seed_next_epoch(zxid), state_digest(machine->state),
                                .former_ensemble = machine->ensemble_id};
}

void recovery_name_former_members(const struct recovered *recovered, struct seed_header *header)
{
    const struct meta *meta = &recovered->meta;
    if (!meta->standalone && recovered->machine->ensemble_id != 0 && !recovery_holds_only_a_seed(recovered)) {
        header->former_members = *raft_log_configuration(&recovered->log);
        header->voter =
            meta->hard_state.phase == PHASE_MEMBER && recovered->loss.code == 0 ? meta->server_id : NO_SERVER;
    }
}

int recovery_reseed(struct fs *fs, struct store *store, struct recovered *recovered, struct error *err)
{
    if (recovery_apply_all(store, recovered, err)) {
        return err->code;
    }
    if (recovered->meta.standalone && recovered->loss.code != 0 && recovered->machine->ensemble_id == 0 &&
        !recovered->seed.rank.present) {
        return error_invalid(
            err,
            "%s, and nothing before that is left to keep. Run `paddock restore`; or to start "
            "empty, move the folder paddock away from dataDir and dataLogDir",
            recovered->loss.text);
    }
    if (recovered->machine->ensemble_id != 0 && !recovery_holds_only_a_seed(recovered)) {
        struct seed_header header = recovery_seed_header(recovered);
        recovery_name_former_members(recovered, &header);
        if (seed_write(fs, store_seed_path(store), header, recovered->machine->state, err)) {
            return err->code;
        }
    }
    /* What follows the damage may yet be of use to someone. */
    if (recovered->loss.code != 0 && store_set_aside(store, err)) {
        return err->code;
    }
    return store_erase(store, err);
}
