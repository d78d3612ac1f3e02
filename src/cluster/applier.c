#include "cluster/applier.h"

#include "base/log.h"

#include <inttypes.h>
#include <stdlib.h>

#define TURN_BYTES_MAX MIB
enum { NODES_FREED_A_TURN = 8192 };

struct applier {
    struct applier_parts parts;
    struct log_reader unapplied;
    const struct log_entry *paused_entry;
    size_t turn_bytes;
    bool leading;
    struct snapshot_loader incoming;
};

/* No outcome will come for what the service has proposed or asked so far. */
static void register_again(struct applier *applier)
{
    const struct applier_parts *parts = &applier->parts;
    forwarder_start_over(parts->forwarder, host_random_id(parts->host));
    read_index_forget(parts->raft->read_index);
    parts->listener->reset(parts->listener->machine.arg);
    if (parts->relay->start_over) {
        parts->relay->start_over(parts->relay->arg);
    }
}

void applier_ensemble_changed(struct applier *applier)
{
    const struct applier_parts *parts = &applier->parts;
    uint64_t ensemble_id = parts->machine->ensemble_id;
    server_lines_note_stored(parts->lines);
    bootstrap_learn_ensemble(parts->bootstrap, ensemble_id, 0);
    if (ensemble_id != 0 && ensemble_id != parts->raft->hard_state->ensemble_id) {
        raft_fail(parts->raft->context,
                  "the log is another ensemble's than the meta record; empty this server's data folders");
    }
    reconfig_restart(parts->reconfig);
    parts->host->members_changed(parts->host->arg);
}

static void on_snapshot_begin(void *arg)
{
    snapshotter_abandon(((struct applier *)arg)->parts.snapshotter);
}

static int on_snapshot_chunk(void *arg, const struct snapshot_chunk *chunk,
                             struct snapshot_metadata *snapshot, struct error *err)
{
    struct applier *applier = arg;
    const struct applier_parts *parts = &applier->parts;
    struct snapshot_loader *incoming = &applier->incoming;
    if (snapshot_loader_feed(incoming, chunk->bytes, err) ||
        (chunk->last && snapshot_loader_finish(incoming, chunk->index, err))) {
        return err->code;
    }
    *snapshot = incoming->metadata;
    bool is_ours = incoming->machine->ensemble_id == parts->raft->hard_state->ensemble_id;
    return is_ours ? 0 : error_invalid(err, "it is another ensemble's");
}

static void on_snapshot_install(void *arg, uint64_t bytes)
{
    struct applier *applier = arg;
    const struct applier_parts *parts = &applier->parts;
    register_again(applier);
    /* Swapped, since the parts point to ours. The loader frees the old one, but for its state. */
    struct machine old = *parts->machine;
    state_trash_add(parts->trash, old.state);
    old.state = NULL;
    *parts->machine = *applier->incoming.machine;
    *applier->incoming.machine = old;
    raft_submit(parts->raft->context,
                (struct store_job){STORE_PRUNE, .prune_before = parts->machine->applied});
    snapshotter_start_from(parts->snapshotter, bytes, 0);
    retention_start_from(parts->retention, NULL, 0);
    applier_ensemble_changed(applier);
    log_info("installed the snapshot at zxid 0x%" PRIx64, (uint64_t)state_zxid(parts->machine->state));
}

static void on_snapshot_end(void *arg)
{
    struct applier *applier = arg;
    state_trash_add(applier->parts.trash, state_loader_abandon(applier->incoming.state));
    applier->incoming.state = NULL;
    snapshot_loader_free(&applier->incoming);
}

static void end_bootstrap(struct applier *applier, bool took_effect)
{
    const struct applier_parts *parts = &applier->parts;
    seeding_end(parts->seeding);
    proposer_bootstrap_ended(parts->proposer);
    if (took_effect && forwarder_incarnation(parts->forwarder) != 0) {
        if (parts->machine->followed.stage == FOLLOW_NEVER) {
            log_info("the unused tree has given way to another server's data");
        }
        register_again(applier);
    }
    if (took_effect) {
        snapshotter_note_leap(parts->snapshotter);
        /* A seed brings its sessions with it, and the leader must time them. */
        parts->listener->leading_changed(parts->listener->machine.arg, applier->leading);
    }
}

static void apply_entry(struct applier *applier, const struct log_entry *entry)
{
    const struct applier_parts *parts = &applier->parts;
    struct machine *machine = parts->machine;
    struct apply_context context = forwarder_apply_context(parts->forwarder);
    context.listener = &parts->listener->machine;
    context.ephemerals_max = parts->options->ephemerals_a_turn;
    context.claim = parts->relay->claim;
    context.claim_arg = parts->relay->arg;
    context.trash = parts->trash;
    enum version version = machine->version;
    struct error err;
    if (machine->seed_loader) {
        snapshotter_abandon(parts->snapshotter); /* The seed may replace the tree that it walks. */
    }
    if (machine_apply(machine, entry, &context, &err)) {
        raft_fail(parts->raft->context, "%s", err.text);
        return;
    }
    if (machine->version > version) {
        log_info("version %u is now active, so no older Paddock can run in this ensemble", machine->version);
    }
    if (context.ensemble_changed) {
        applier_ensemble_changed(applier);
    }
    applier->paused_entry = machine->paused ? entry : NULL;
    if (machine->unfinished_write_session_id != 0) {
        applier->turn_bytes = TURN_BYTES_MAX;
    }
    if (machine->unfinished_write_session_id != 0 || applier->paused_entry) {
        return;
    }
    applier->turn_bytes += sizeof *entry + entry->size;
    parts->metrics->commits++;
    parts->metrics->commits_as_learner += !election_leads(parts->raft->election);
    snapshotter_note_entry(parts->snapshotter, entry);
    divergence_entry_applied(parts->divergence);
    if (entry->type == ENTRY_CONFIGURATION && entry->index > 1) {
        log_info(
            "the members are now %s",
            configuration_describe(&raft_log_in_force(parts->raft->log, entry->index)->configuration).text);
    }
    if (context.bootstrap_ended) {
        end_bootstrap(applier, context.ensemble_changed);
    }
    if (!forwarder_entry_applied(parts->forwarder, &context)) {
        log_warn(
            "a late registration from before this server's start has replaced its own; registering again");
        register_again(applier);
    }
}

static bool has_entry(const struct applier *applier)
{
    const struct applier_parts *parts = &applier->parts;
    return parts->machine->applied < engine_commit_index(parts->raft->engine) && !applier->unapplied.loading;
}

bool applier_has_work(const struct applier *applier)
{
    return has_entry(applier) || applier->parts.trash->first;
}

bool applier_run(struct applier *applier)
{
    const struct raft_parts *raft = applier->parts.raft;
    const struct cluster_listener *listener = applier->parts.listener;
    if (applier->paused_entry) {
        apply_entry(applier, applier->paused_entry);
    } else {
        state_trash_free_some(applier->parts.trash, NODES_FREED_A_TURN);
    }
    while (!applier->paused_entry && !raft->context->failed && applier->turn_bytes < TURN_BYTES_MAX &&
           has_entry(applier) && !listener->turn_is_spent(listener->machine.arg)) {
        const struct log_entry *entry =
            storage_entry(raft->storage, &applier->unapplied, applier->parts.machine->applied + 1);
        if (entry) {
            apply_entry(applier, entry);
        }
    }
    applier->turn_bytes = applier->paused_entry ? applier->turn_bytes : 0;
    return applier->paused_entry && !raft->context->failed;
}

void applier_set_leading(struct applier *applier, bool leading)
{
    if (applier->leading != leading) {
        applier->leading = leading;
        applier->parts.listener->leading_changed(applier->parts.listener->machine.arg, leading);
    }
}

bool applier_is_leading(const struct applier *applier)
{
    return applier->leading;
}

struct applier *applier_new(struct applier_parts parts)
{
    struct applier *applier = MUST_NEW(struct applier, .parts = parts);
    snapshot_receiver_listen(parts.raft->receiver,
                             (struct snapshot_restorer){applier, on_snapshot_begin, on_snapshot_chunk,
                                                        on_snapshot_install, on_snapshot_end});
    return applier;
}

void applier_free(struct applier *applier)
{
    store_entries_free(&applier->unapplied.fetched);
    snapshot_loader_free(&applier->incoming);
    free(applier);
}
