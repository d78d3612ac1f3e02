#include "bootstrap/recovery.h"
#include "cli/inspect/inspection.h"
#include "cmdline/output.h"
#include "store/fs.h"

#include <inttypes.h>

/* A command counts under its kind, and the other types after the last of those. */
enum { TALLY_NO_OP = ENTRY_KINDS, TALLY_CONFIGURATION, TALLIES };

static void add_snapshot(struct inspection *inspection, struct store *store, uint64_t index)
{
    struct snapshot_loader loader = {0};
    struct error err;
    uint64_t bytes;
    if (store_read_snapshot(store, index, snapshot_loader_feed, &loader, &bytes, &err) ||
        snapshot_loader_finish(&loader, index, &err)) {
        inspection_add_damage(inspection, err.text);
    } else {
        const struct state *state = loader.machine->state;
        output_printf(stdout, "  snapshot %" PRIu64 ": zxid 0x%" PRIx64 ", %zu nodes, %" PRIu64 " bytes\n",
                      index, (uint64_t)state_zxid(state), state_totals(state).nodes, bytes);
    }
    snapshot_loader_free(&loader);
}

static int tally_record(void *arg, const struct store_record *record, struct error *err)
{
    uint64_t *tallies = arg;
    struct entry entry;
    if (record->type != ENTRY_COMMAND) {
        tallies[record->type == ENTRY_CONFIGURATION ? TALLY_CONFIGURATION : TALLY_NO_OP]++;
    } else {
        tallies[entry_decode(record->payload, &entry, err) ? 0 : entry.kind]++;
    }
    return 0;
}

static bool add_log(struct inspection *inspection, struct store *store)
{
    static const char *const names[TALLIES] = {"unknown",
                                               [ENTRY_REGISTER] = "register",
                                               [ENTRY_BATCH] = "batch",
                                               [ENTRY_EXPIRE] = "expire",
                                               [ENTRY_REAP] = "reap",
                                               [ENTRY_SEED_BEGIN] = "seed-begin",
                                               [ENTRY_SEED_CHUNK] = "seed-chunk",
                                               [ENTRY_BOOTSTRAP] = "found",
                                               [ENTRY_RECONFIG_END] = "reconfig",
                                               [ENTRY_VERSION] = "version",
                                               [ENTRY_MEMBERS] = "members",
                                               [TALLY_NO_OP] = "barrier",
                                               [TALLY_CONFIGURATION] = "roster"};
    uint64_t tallies[TALLIES] = {0};
    struct store_log_range range;
    struct error err;
    if (store_recover_log(store, 0, tally_record, tallies, &range, &err)) {
        inspection_add_damage(inspection, err.text);
        return false;
    }
    output_printf(stdout, "  log: %" PRIu64 " entries from %" PRIu64 ", known committed up to %" PRIu64,
                  range.next - range.first, range.first, range.committed);
    for (size_t i = 0, shown = 0; i < TALLIES; i++) {
        if (tallies[i] > 0) {
            output_printf(stdout, "%s %" PRIu64 " %s", shown++ ? "," : ":", tallies[i], names[i]);
        }
    }
    output_printf(stdout, "\n");
    return true;
}

static void add_identity(const struct recovered *recovered)
{
    const struct meta *meta = &recovered->meta;
    if (meta->hard_state.phase == PHASE_EMPTY) {
        output_printf(stdout, "  in no ensemble yet\n");
    } else if (meta->standalone) {
        output_printf(stdout, "  standalone, as ensemble %016" PRIx64 ", in term %" PRIu64 "\n",
                      meta->hard_state.ensemble_id, meta->hard_state.term);
    } else {
        output_printf(stdout, "  server %" PRIu64 ", %s ensemble %016" PRIx64 " (%s), in term %" PRIu64 "\n",
                      meta->server_id, meta->hard_state.phase == PHASE_JOINING ? "joining" : "a member of",
                      meta->hard_state.ensemble_id,
                      configuration_describe(raft_log_configuration(&recovered->log)).text,
                      meta->hard_state.term);
    }
}

/* What a start would make of the files. */
static void add_history(struct inspection *inspection, const struct store_options *options)
{
    struct store_contents contents;
    struct recovered recovered = {0};
    struct error err;
    struct store *store = store_open(fs_posix(), options, &contents, &err);
    if (store == NULL || recovery_load(store, &contents, false, &recovered, &err) ||
        recovery_apply_all(store, &recovered, &err)) {
        inspection_add_damage(inspection, err.text);
    } else {
        bool bootstrapped = recovered.machine->ensemble_id != 0;
        add_identity(&recovered);
        if (recovered.loss.code != 0) {
            inspection_add_damage(inspection,
                                  contents.has_log
                                      ? recovered.loss.text
                                      : "the log is missing; if it has a folder of its own, give --log-dir");
        }
        if (contents.has_seed) {
            output_printf(stdout, "  a seed, to count on from zxid 0x%" PRIx64 ":\n",
                          (uint64_t)recovered.seed.zxid_floor);
            inspection_add_seed(inspection, store_seed_path(store), !bootstrapped);
        }
        if (bootstrapped) {
            output_printf(stdout, "  with the whole log applied:\n");
            inspection_add_state(inspection, recovered.machine->state, true);
        }
    }
    recovery_free(&recovered);
    store_close(store);
}

bool inspection_add_paddock(struct inspection *inspection, const char *data_dir, const char *log_dir)
{
    struct store_options options = {.data_dir = data_dir, .log_dir = log_dir, .read_only = true};
    struct store_contents contents;
    struct error err;
    struct store *store = store_open(fs_posix(), &options, &contents, &err);
    if (store && !contents.meta.data && !contents.snapshot_count && !contents.has_seed && !contents.has_log) {
        store_close(store);
        return false;
    }
    output_printf(stdout, "Paddock's data in %s\n", data_dir);
    if (store == NULL) {
        inspection_add_damage(inspection, err.text);
        return true;
    }
    for (size_t i = contents.snapshot_count; i > 0; i--) {
        add_snapshot(inspection, store, contents.snapshots[i - 1]);
    }
    bool log_is_sound = !contents.has_log || add_log(inspection, store);
    store_close(store);
    if (log_is_sound) {
        add_history(inspection, &options);
    }
    return true;
}
