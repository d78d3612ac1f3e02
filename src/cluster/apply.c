/* Applying committed entries, a bounded amount a turn, and what follows from them for the cluster itself. */
#include "cluster/internal.h"
#include "cluster/reconfig_request.h"

#define TURN_BYTES_MAX MIB

static void show_local_config(struct cluster *cluster)
{
    struct buf text = {0};
    if (!cluster->options.standalone) {
        members_format(&cluster->options.members, &text);
        buf_printf(&text, "version=%" PRIx64,
                   cluster->options.rules & STATE_RECONFIG ? (uint64_t)CONFIG_VERSION_FIRST : 0);
    }
    state_show_local_config(cluster->machine->state, buf_slice(&text));
    buf_free(&text);
}

void apply_ensemble_changed(struct cluster *cluster)
{
    show_local_config(cluster);
    founding_settle(cluster);
    cluster->reconfig = (struct reconfig_driver){0};
    cluster->host.members_changed(cluster->host.arg);
}

static void apply_entry(struct cluster *cluster, const struct log_entry *entry)
{
    struct machine *machine = cluster->machine;
    struct apply_context context = {.listener = &cluster->listener.machine,
                                    .server_id = own_id(cluster),
                                    .incarnation = cluster->forwarder.incarnation,
                                    .next_batch = forward_next_batch(cluster)};
    enum version version = machine->version;
    struct error err;
    if (machine->seed_loader) {
        snapshot_abandon(cluster); /* The seed may replace the tree that it walks. */
    }
    if (machine_apply(machine, entry, &context, &err)) {
        cluster_fail(cluster, "%s", err.text);
        return;
    }
    if (machine->version > version) {
        log_info("version %u is now active, so no older Paddock can run in this ensemble", machine->version);
    }
    if (context.ensemble_changed) {
        apply_ensemble_changed(cluster);
    }
    if (machine_is_paused(machine)) {
        cluster->paused_entry = entry;
        return;
    }
    cluster->turn_bytes += sizeof *entry + entry->size;
    cluster->metrics.commits++;
    cluster->snapshotter.log_bytes += sizeof *entry + entry->size;
    divergence_entry_applied(cluster);
    if (entry->type == ENTRY_ROSTER && entry->index > 1) {
        log_info("the members are now %s",
                 roster_describe(&journal_roster_at(&cluster->journal, entry->index)->roster).text);
    }
    if (context.founding_ended) {
        cluster->founding.seeding = SEEDING_IDLE;
    }
    if (context.founding_ended && context.ensemble_changed) {
        if (cluster->forwarder.incarnation != 0) {
            log_info("the unused tree has given way to another server's data");
            forward_start_over(cluster);
        }
        cluster->snapshotter.zxid = state_zxid(machine->state);
        /* A seed brings its sessions with it. */
        cluster->listener.leading_changed(cluster->listener.machine.arg, cluster->leading);
    }
    forward_applied(cluster, &context);
}

bool apply_has_work(const struct cluster *cluster)
{
    return cluster->machine->applied < cluster->committed && !cluster->apply_window.loading;
}

bool apply_committed(struct cluster *cluster)
{
    if (machine_is_paused(cluster->machine)) {
        apply_entry(cluster, cluster->paused_entry);
    }
    while (!machine_is_paused(cluster->machine) && cluster->turn_bytes < TURN_BYTES_MAX &&
           apply_has_work(cluster) && !cluster->failed) {
        const struct log_entry *entry =
            disk_entry(cluster, &cluster->apply_window, NO_SERVER, cluster->machine->applied + 1);
        if (entry) {
            apply_entry(cluster, entry);
        }
    }
    if (machine_is_paused(cluster->machine)) {
        return true;
    }
    cluster->turn_bytes = 0;
    if (is_leader(cluster) && !cluster->leading &&
        cluster->machine->applied >= cluster->proposals.first_index) {
        cluster->leading = true;
        cluster->listener.leading_changed(cluster->listener.machine.arg, true);
    }
    journal_evict(&cluster->journal, cluster->machine->applied);
    return false;
}

bool cluster_digest_at(const struct cluster *cluster, uint64_t index, uint64_t *digest)
{
    return machine_digest_at(cluster->machine, index, digest);
}
