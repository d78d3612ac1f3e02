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
    bool had_history = cluster_has_history(cluster);
    struct error err;
    if (machine_apply(machine, entry, &context, &err)) {
        cluster_fail(cluster, "%s", err.text);
        return;
    }
    cluster->metrics.commits++;
    cluster->snapshotter.log_bytes += sizeof *entry + entry->size;
    cluster->digests[entry->index % DIGESTS_KEPT] =
        (struct applied_digest){entry->index, state_digest(machine->state)};
    if (entry->type == ENTRY_ROSTER && entry->index > 1) {
        log_info("the members are now %s",
                 roster_describe(&journal_roster_at(&cluster->journal, entry->index)->roster).text);
    }
    if (context.ensemble_changed) {
        apply_ensemble_changed(cluster);
    }
    if (!had_history && cluster_has_history(cluster)) {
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

void apply_committed(struct cluster *cluster)
{
    for (size_t bytes = 0; bytes < TURN_BYTES_MAX && apply_has_work(cluster) && !cluster->failed;) {
        const struct log_entry *entry =
            disk_entry(cluster, &cluster->apply_window, NO_SERVER, cluster->machine->applied + 1);
        if (entry) {
            bytes += sizeof *entry + entry->size;
            apply_entry(cluster, entry);
        }
    }
    if (is_leader(cluster) && !cluster->leading &&
        cluster->machine->applied >= cluster->proposals.first_index) {
        cluster->leading = true;
        cluster->listener.leading_changed(cluster->listener.machine.arg, true);
    }
    journal_evict(&cluster->journal, cluster->machine->applied);
}

bool cluster_digest_at(const struct cluster *cluster, uint64_t index, uint64_t *digest)
{
    const struct applied_digest *kept = &cluster->digests[index % DIGESTS_KEPT];
    *digest = kept->digest;
    return index != 0 && kept->index == index;
}

/* Which of the two is wrong cannot be told here, so neither stops. */
void apply_compare_digest(struct cluster *cluster, const struct peer *peer)
{
    uint64_t ours;
    if (!cluster_has_history(cluster) || !cluster_digest_at(cluster, peer->status.applied, &ours) ||
        ours == peer->status.digest) {
        return;
    }
    if (cluster->metrics.digest_mismatches++ % 1000 == 0) {
        log_error("after entry %" PRIu64 " the state of server %" PRIu64
                  " differs from this server's. Empty the "
                  "data folders of the one that differs from the rest, and start it again",
                  peer->status.applied, peer->id);
    }
}
