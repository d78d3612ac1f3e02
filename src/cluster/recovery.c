#include "cluster/recovery.h"

#include "base/log.h"

#include <inttypes.h>
#include <stdlib.h>

#define REPLAY_READ_BYTES MIB

static const char way_back[] =
    "In an ensemble, empty this server's data folders and start it again, and it will "
    "copy the data from the others. A lone server needs `paddock restore`";

/* Runs one job here and now. The caller frees it. */
static int run_job(struct store *store, struct store_job *job, struct error *err)
{
    struct list queue = {0};
    struct list done = {0};
    list_append(&queue, &job->link);
    while (list_empty(&done)) {
        (void)store_run(store, store_job_lane(job), &queue, &done);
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
        struct store_job *job = store_job_new(STORE_READ_ENTRIES);
        job->index = machine->applied + 1;
        job->size = REPLAY_READ_BYTES;
        rc = run_job(store, job, err);
        for (size_t i = 0; rc == 0 && i < job->entry_count && machine->applied < through; i++) {
            rc = machine_apply(machine, job->entries[i], &(struct apply_context){0}, err);
            recovered->replayed_bytes += job->entries[i]->size;
        }
        store_job_free(job);
    }
    return rc;
}

static int load_seed_header(struct store *store, struct seed_header *header, struct error *err)
{
    struct store_job *job = store_job_new(STORE_READ_CHUNK);
    job->index = STORE_SEED;
    int rc = run_job(store, job, err);
    if (rc == 0 && seed_header_decode(buf_slice(&job->bytes), header, err)) {
        rc = error_wrap(err, "%s", store_seed_path(store));
    }
    store_job_free(job);
    return rc;
}

struct scan {
    struct recovered *recovered;
    struct checkpoint checkpoint; /* with no machine if no snapshot could be read */
    struct error damage;          /* of the newest snapshot; its code is 0 if there is none */
    bool started;
};

static void note_older_snapshots(struct recovered *recovered, const uint64_t *indexes, size_t count)
{
    if (count > 0) {
        recovered->older_snapshots = must_alloc(count * sizeof *indexes);
        recovered->older_snapshot_count = count;
        memcpy(recovered->older_snapshots, indexes, count * sizeof *indexes);
    }
}

static void load_snapshot(struct store *store, const struct store_contents *contents, struct scan *scan)
{
    for (size_t i = 0; i < contents->snapshot_count; i++) {
        struct error err;
        uint64_t index = contents->snapshots[i];
        if (store_read_snapshot(store, index, checkpoint_feed, &scan->checkpoint,
                                &scan->recovered->snapshot_bytes, &err) == 0 &&
            checkpoint_finish(&scan->checkpoint, index, &err) == 0) {
            note_older_snapshots(scan->recovered, contents->snapshots + i + 1,
                                 contents->snapshot_count - i - 1);
            return;
        }
        checkpoint_free(&scan->checkpoint);
        log_warn("snapshot %" PRIu64 " is damaged, so trying what came before it: %s", index, err.text);
        scan->damage = i == 0 ? err : scan->damage;
    }
    scan->recovered->snapshot_bytes = 0;
}

static int note_record(void *arg, const struct store_record *record, struct error *err)
{
    struct scan *scan = arg;
    struct journal *journal = &scan->recovered->journal;
    if (!scan->started && record->index != journal->first) {
        /* The log reaches behind the snapshot, for followers that lag; or it leaves a gap, found below. */
        journal->first = record->index;
        journal->last = record->index - 1;
        journal->run_count = 0;
    }
    scan->started = true;
    bool sound = record->term > 0 && record->term >= journal_term(journal, journal->last) &&
                 record->type >= ENTRY_COMMAND && record->type <= ENTRY_ROSTER &&
                 journal_note(journal, record);
    return sound ? 0 : error_invalid(err, "log entry %" PRIu64 " is malformed", record->index);
}

static int load_history(struct store *store, const struct store_contents *contents, struct scan *scan,
                        struct error *err)
{
    struct recovered *recovered = scan->recovered;
    struct journal *journal = &recovered->journal;
    struct checkpoint *checkpoint = &scan->checkpoint;
    load_snapshot(store, contents, scan);
    recovered->machine = checkpoint->machine ? checkpoint->machine : machine_new();
    uint64_t base = recovered->machine->applied;
    journal_reset(journal, base, checkpoint->term, &checkpoint->roster);

    struct store_log_range range;
    if (store_recover_log(store, note_record, scan, &range, err)) {
        return err->code;
    }
    if (range.first > base + 1) {
        if (scan->damage.code) {
            *err = scan->damage;
            return error_wrap(err, "the log does not reach back to an older snapshot");
        }
        return error_invalid(err, "the log starts at entry %" PRIu64 ", and no snapshot covers those before",
                             range.first);
    }
    if (base > 0 && (range.next <= base || journal_term(journal, base) != checkpoint->term)) {
        /* The server stopped between storing the leader's snapshot and dropping its own log. */
        journal_reset(journal, base, checkpoint->term, &checkpoint->roster);
        recovered->log_is_stale = true;
    }
    journal->durable = journal->last;
    return replay(store, recovered, MIN(range.committed, journal->last), err);
}

static int load(struct store *store, const struct store_contents *contents, struct recovered *recovered,
                struct error *err)
{
    struct meta *meta = &recovered->meta;
    if (contents->has_seed && load_seed_header(store, &recovered->seed, err)) {
        return err->code;
    }
    if (meta->ensemble_id != 0 && meta->ensemble_id == recovered->seed.former_ensemble) {
        recovered->half_reseeded = true;
        recovered->machine = machine_new();
        return 0;
    }
    struct scan scan = {.recovered = recovered};
    if (load_history(store, contents, &scan, err)) {
        return err->code;
    }
    /* A founder stores the first roster just before its meta record, so that much alone is no history. */
    if (meta->phase == PHASE_EMPTY && recovered->journal.last > 1) {
        return error_invalid(err, "there is a log or a snapshot, but the meta record in dataDir is gone");
    }
    recovered->log_is_missing =
        meta->phase == PHASE_MEMBER && (!contents->has_log || recovered->journal.last == 0);
    uint64_t last_term = journal_term(&recovered->journal, recovered->journal.last);
    if (meta->phase != PHASE_EMPTY && meta->term < last_term) {
        /* The leader's snapshot reached the disk before its term did. */
        meta->term = last_term;
        meta->voted_for = NO_SERVER;
    }
    return 0;
}

int recovery_load(struct store *store, const struct store_contents *contents, struct recovered *recovered,
                  struct error *err)
{
    *recovered = (struct recovered){.meta.voted_for = NO_SERVER};
    if (contents->meta.data && meta_decode(contents->meta, &recovered->meta, err)) {
        return err->code;
    }
    if (load(store, contents, recovered, err) == 0) {
        return 0;
    }
    recovery_free(recovered);
    struct error cause = *err;
    return error_invalid(err, "%s. %s", cause.text, way_back);
}

void recovery_free(struct recovered *recovered)
{
    machine_free(recovered->machine);
    recovered->machine = NULL;
    journal_free(&recovered->journal);
    free(recovered->older_snapshots);
    recovered->older_snapshots = NULL;
}

int recovery_apply_all(struct store *store, struct recovered *recovered, struct error *err)
{
    return replay(store, recovered, recovered->journal.last, err);
}

struct seed_header recovery_seed_header(const struct recovered *recovered)
{
    const struct machine *machine = recovered->machine;
    int64_t zxid = state_zxid(machine->state);
    /* Members compare as Raft's logs do. Clones of a standalone server share no terms, so zxids decide. */
    struct seed_rank rank = {true, journal_term(&recovered->journal, machine->applied), machine->applied};
    if (recovered->meta.standalone) {
        rank = (struct seed_rank){true, 0, (uint64_t)zxid};
    }
    return (struct seed_header){rank, seed_next_epoch(zxid), state_digest(machine->state),
                                .former_ensemble = machine->ensemble_id};
}

int recovery_reseed(struct fs *fs, struct store *store, struct recovered *recovered, struct error *err)
{
    if (recovery_apply_all(store, recovered, err)) {
        return err->code;
    }
    /* Before the founding there is nothing but the seed itself. */
    if (recovered->machine->ensemble_id != 0 &&
        seed_write(fs, store_seed_path(store), recovery_seed_header(recovered), recovered->machine->state,
                   err)) {
        return err->code;
    }
    return store_erase(store, err);
}
