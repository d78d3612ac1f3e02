/* Every metric but those by namespace. A name without "paddock_" or "process_" is ZooKeeper's. */
#include "monitor/metric.h"

#include <dirent.h>
#include <sys/resource.h>
#include <uv.h>

struct membership {
    size_t voters, learners, synced_followers, synced_observers, synced_non_voting_followers;
    uint64_t lag_entries;
};

static struct membership count_members(const struct monitor *monitor, const struct cluster_view *view)
{
    struct membership counts = {0};
    struct members lines;
    cluster_members(monitor->cluster, &lines);
    for (size_t i = 0; i < view->peer_count; i++) {
        const struct peer_view *peer = &view->peers[i];
        counts.voters += peer->member.votes;
        if (peer->member.id != cluster_options(monitor->cluster)->server_id && peer->linked) {
            counts.learners++;
            /* A reconfig has a new voter catch up before it gets its vote. */
            const struct member *line = members_find(&lines, peer->member.id);
            *(peer->member.votes        ? &counts.synced_followers
              : line && !line->observer ? &counts.synced_non_voting_followers
                                        : &counts.synced_observers) += peer->synced;
            counts.lag_entries =
                MAX(counts.lag_entries + view->applied_index, peer->status.applied) - view->applied_index;
        }
    }
    return counts;
}

/* Negative if they cannot be counted. */
static double count_open_descriptors(void)
{
    DIR *dir = opendir("/proc/self/fd");
    double count = -1; /* The walk has one of its own. */
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        count += entry->d_name[0] != '.';
    }
    if (dir) {
        (void)closedir(dir);
    }
    return count;
}

struct process_use {
    double descriptors, descriptors_max, resident_bytes, cpu_seconds;
};

static struct process_use measure_process(void)
{
    struct rlimit limit = {0};
    size_t resident_bytes = 0;
    struct timespec cpu = {0};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    (void)uv_resident_set_memory(&resident_bytes);
    (void)clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    return (struct process_use){count_open_descriptors(), (double)limit.rlim_cur, (double)resident_bytes,
                                (double)cpu.tv_sec + (double)cpu.tv_nsec / 1e9};
}

static void visit_main_table(const struct monitor *monitor, struct metric_visitor visitor)
{
    const struct service_metrics *service = service_metrics(monitor->service);
    const struct cluster_metrics *cluster = cluster_metrics(monitor->cluster);
    struct cluster_view view;
    cluster_view(monitor->cluster, &view);
    struct membership members = count_members(monitor, &view);
    struct state_totals tree = state_totals(cluster_state(monitor->cluster));
    struct latency latency = status_latency(&service->traffic);
    struct buffer_sizes proposal = status_proposal_sizes(monitor);
    struct process_use process = measure_process();
    struct histogram load_ms = {0};
    histogram_add(&load_ms, monitor->disk->load_ms, 1);
    uint64_t now_ms = cluster_now_ms(monitor->cluster);
    bool alone = monitor->config->standalone;
    bool not_leading = !status_leads(monitor);

    /* clang-format off */
    const struct metric table[] = {
        NUMBER("uptime", GAUGE, now_ms - monitor->started_ms, "Milliseconds since the start."),
        NUMBER("quorum_size", GAUGE, members.voters, "Voting members.", .absent = alone),

        NUMBER("avg_latency", FRACTION, latency.average_ms,
               "Mean request latency in ms since the last reset."),
        NUMBER("min_latency", GAUGE, latency.min_ms, "Least request latency in ms since the last reset."),
        NUMBER("max_latency", GAUGE, latency.max_ms, "Greatest request latency in ms since the last reset."),
        NUMBER("packets_received", GAUGE, service->traffic.packets_received,
               "Requests since the last reset."),
        NUMBER("packets_sent", GAUGE, service->traffic.packets_sent,
               "Replies and events since the last reset."),
        NUMBER("num_alive_connections", GAUGE, service->connections, "Client connections."),
        NUMBER("outstanding_requests", GAUGE, service->outstanding_requests, "Requests not yet answered."),
        NUMBER("bytes_received_count", COUNTER, service->bytes_received, "Bytes from clients."),
        NUMBER("response_bytes", COUNTER, service->bytes_sent, "Bytes to clients."),

        NUMBER("znode_count", GAUGE, status_node_count(monitor), "Nodes, with the root counted twice."),
        NUMBER("watch_count", GAUGE, service->watches, "Watches of this server's clients."),
        NUMBER("ephemerals_count", GAUGE, tree.ephemerals, "Ephemeral nodes."),
        NUMBER("approximate_data_size", GAUGE, tree.path_and_data_bytes, "Bytes of all paths and data."),
        NUMBER("global_sessions", GAUGE, tree.sessions, "Sessions in the ensemble."),
        NUMBER("local_sessions", GAUGE, service->read_only_sessions, "Read-only sessions on this server."),

        NUMBER("open_file_descriptor_count", GAUGE, process.descriptors, "Open file descriptors.",
               .absent = process.descriptors < 0),
        NUMBER("max_file_descriptor_count", GAUGE, process.descriptors_max, "The limit on file descriptors."),
        NUMBER("process_resident_memory_bytes", GAUGE, process.resident_bytes, "Resident memory.",
               .absent = process.resident_bytes == 0),
        NUMBER("process_cpu_seconds_total", COUNTER, process.cpu_seconds, "CPU time, user and system."),

        NUMBER("learners", GAUGE, members.learners, "Followers and observers that answer.",
               .absent = not_leading),
        NUMBER("followers", GAUGE, members.learners, "The former name of learners.", .absent = not_leading),
        NUMBER("synced_followers", GAUGE, members.synced_followers, "Followers that have caught up.",
               .absent = not_leading),
        NUMBER("synced_observers", GAUGE, members.synced_observers, "Observers that have caught up.",
               .absent = not_leading),
        NUMBER("synced_non_voting_followers", GAUGE, members.synced_non_voting_followers,
               "Servers that have caught up, and that a reconfig is about to make voters.",
               .absent = not_leading),
        NUMBER("leader_uptime", GAUGE, now_ms - view.leader_since_ms, "Milliseconds as the leader.",
               .absent = not_leading),
        NUMBER("last_proposal_size", GAUGE, proposal.last, "Bytes of the last log entry.",
               .absent = not_leading),
        NUMBER("min_proposal_size", GAUGE, proposal.min, "Bytes of the smallest log entry.",
               .absent = not_leading),
        NUMBER("max_proposal_size", GAUGE, proposal.max, "Bytes of the largest log entry.",
               .absent = not_leading),

        TIMES("paddock_turn_wait_time", PERCENTILES, &service->turn_wait_ms, 1,
              "From a ticket's creation to its turn, of those released here."),
        TIMES("paddock_turn_hold_time", PERCENTILES, &service->turn_hold_ms, 1,
              "From a turn to its release."),
        NUMBER("paddock_turns_given_early_total", COUNTER, service->turns_given_early,
               "Turns that this server gave before the release ahead of them was committed."),
        NUMBER("paddock_tree_memory_bytes", GAUGE, state_memory_bytes(cluster_state(monitor->cluster)),
               "About how much memory the tree takes."),
        NUMBER("paddock_tree_memory_limit_bytes", GAUGE, cluster_tree_bytes_max(monitor->cluster),
               "From this much on, writes that grow the tree are refused. 0 for no limit."),
        NUMBER("paddock_tree_memory_refusals_total", COUNTER, service->writes_over_memory_limit,
               "Writes that this server refused at that limit."),
        NUMBER("paddock_active_version", GAUGE, cluster_active_version(monitor->cluster),
               "The version of what the ensemble stores and replicates."),
        NUMBER("paddock_newest_version", GAUGE, VERSION_NEWEST, "The newest version that this server knows."),
        NUMBER("proposal_count", COUNTER, cluster->proposals, "Log entries proposed as the leader."),
        NUMBER("commit_count", COUNTER, cluster->commits, "Log entries applied."),
        NUMBER("looking_count", COUNTER, cluster->elections, "Times that this server was without a leader."),
        NUMBER("snap_count", COUNTER, cluster->snapshots_sent, "Snapshots sent to other servers."),
        NUMBER("digest_mismatches_count", COUNTER, cluster->digest_mismatches,
               "Times that another server's state differed at the same log entry."),
        NUMBER("connection_request_count", COUNTER, service->connections_requested, "Handshakes accepted."),
        NUMBER("connection_drop_count", COUNTER, service->connections_dropped,
               "Connections that the server closed for a fault, a limit or want of a quorum."),
        NUMBER("connection_rejected", COUNTER, service->connections_rejected,
               "Connections over maxClientCnxns or maxCnxns."),
        NUMBER("stale_sessions_expired", COUNTER, service->sessions_expired,
               "Sessions expired as the leader."),
        NUMBER("auth_failed_count", GAUGE, service->auth_failures, "Failed or missing authentications."),

        TIMES("readlatency", PERCENTILES, &service->read_latency_us, 1000, "Time to answer a read.",
              .histogram_name = "paddock_read_duration_seconds"),
        TIMES("updatelatency", PERCENTILES, &service->write_latency_us, 1000, "Time to answer a write.",
              .histogram_name = "paddock_write_duration_seconds"),
        TIMES("fsynctime", SUMMARY, &monitor->disk->sync_us, 1000, "Time to sync the log.",
              .histogram_name = "paddock_fsync_duration_seconds"),
        TIMES("snapshottime", SUMMARY, &cluster->snapshot_ms, 1, "Time to take a snapshot."),
        TIMES("election_time", SUMMARY, &cluster->election_ms, 1, "Time without a leader."),
        TIMES("dbinittime", SUMMARY, &load_ms, 1, "Time to read the data at the start."),

        NUMBER("paddock_has_quorum", GAUGE, status_has_quorum(monitor), "1 while it serves with a quorum."),
        NUMBER("paddock_is_leader", GAUGE, status_has_quorum(monitor) && view.role == ROLE_LEADER,
               "1 on the leader, and on a standalone server."),
        NUMBER("paddock_drained", GAUGE, cluster_drain(monitor->cluster) != DRAIN_NONE, "1 from a drain until it is undone."),
        NUMBER("paddock_term", GAUGE, view.term, "The election term."),
        NUMBER("paddock_applied_index", GAUGE, view.applied_index, "The last log entry applied."),
        NUMBER("paddock_lag_entries", GAUGE, members.lag_entries,
               "Log entries that another server has applied and this one has not.", .absent = alone),
        NUMBER("paddock_highest_sequence_number", GAUGE,
               state_highest_counter(cluster_state(monitor->cluster)),
               "The highest sequence counter of any parent. Sequential creates fail at 2147483647."),
        NUMBER("paddock_slow_fsyncs_total", COUNTER, monitor->disk->slow_syncs,
               "Syncs over fsync.warningthresholdms."),
    };
    /* clang-format on */
    metrics_visit(visitor, table, ARRAY_COUNT(table));
}

static void visit_clients(const struct monitor *monitor, struct metric_visitor visitor)
{
    const struct service_metrics *service = service_metrics(monitor->service);
    const struct summary *told = service->watchers_told;
    struct buffer_sizes reply = status_reply_sizes(monitor);
    /* clang-format off */
    const struct metric table[] = {
        NUMBER("last_client_response_size", GAUGE, reply.last, "Bytes of the last reply."),
        NUMBER("min_client_response_size", GAUGE, reply.min, "Bytes of the smallest since the reset."),
        NUMBER("max_client_response_size", GAUGE, reply.max, "Bytes of the largest since the reset."),
        NUMBER("stale_replies", COUNTER, service->replies_stale,
               "Writes that were applied after their connection had closed."),
        NUMBER("watch_bytes", COUNTER, service->event_bytes, "Bytes of watch events."),
        SUMS("node_created_watch_count", told[WIRE_NODE_CREATED], "Clients told of a NodeCreated."),
        SUMS("node_deleted_watch_count", told[WIRE_NODE_DELETED], "Clients told of a NodeDeleted."),
        SUMS("node_changed_watch_count", told[WIRE_NODE_DATA_CHANGED],
               "Clients told of a NodeDataChanged."),
        SUMS("node_children_watch_count", told[WIRE_NODE_CHILDREN_CHANGED],
               "Clients told of a NodeChildrenChanged."),

        NUMBER("connection_revalidate_count", COUNTER, service->resumes_requested,
               "Handshakes that asked to resume a session."),
        NUMBER("revalidate_count", COUNTER, service->resumes_of_peers,
               "Sessions that were resumed on other servers while this one led."),
        NUMBER("sessionless_connections_expired", COUNTER, service->handshakes_late,
               "Connections closed for sending no handshake in time."),
        NUMBER("cnxn_closed_without_zk_server_running", COUNTER, service->connections_turned_away,
               "Handshakes turned away for want of a quorum."),
        NUMBER("ensemble_auth_success", COUNTER, service->ensemble_checks_passed,
               "Clients that named this ensemble."),
        NUMBER("ensemble_auth_fail", COUNTER, service->ensemble_checks_failed, "Those that named another."),
        NUMBER("ensemble_auth_skip", COUNTER, service->ensemble_checks_skipped,
               "Those where either side had no name."),
        NUMBER("outstanding_tls_handshake", GAUGE, monitor->clients.tls_handshakes, "TLS handshakes under way."),
        NUMBER("unsuccessful_handshake", COUNTER, monitor->clients.failed_tls_handshakes,
               "TLS handshakes of clients that failed."),
        NUMBER("non_mtls_local_conn_count", GAUGE, monitor->clients.plain_local,
               "Connections without TLS from loopback, since the start."),
        NUMBER("non_mtls_remote_conn_count", GAUGE, monitor->clients.plain_remote,
               "Connections without TLS from elsewhere, since the start."),
        NUMBER("insecure_admin_count", COUNTER, monitor->plain_admin_connections,
               "Connections without TLS to an admin port that offers it."),
    };
    /* clang-format on */
    metrics_visit(visitor, table, ARRAY_COUNT(table));
}

static struct summary once(uint64_t value)
{
    return (struct summary){1, value, value, value};
}

static void visit_replication(const struct monitor *monitor, struct metric_visitor visitor)
{
    const struct service_metrics *service = service_metrics(monitor->service);
    const struct availability *availability = &service->availability;
    const struct cluster_metrics *cluster = cluster_metrics(monitor->cluster);
    const struct disk_metrics *disk = monitor->disk;
    /* clang-format off */
    const struct metric table[] = {
        NUMBER("diff_count", COUNTER, cluster->catch_ups_from_log,
               "Times that, as the leader, it took up a server's log without a snapshot."),
        NUMBER("pending_syncs", GAUGE, cluster->read_indexes_pending,
               "Members' requests for the commit index, as for a sync, that are unanswered.",
               .absent = !status_leads(monitor)),
        NUMBER("learner_proposal_received_count", COUNTER, cluster->entries_received,
               "Log entries received from a leader."),
        NUMBER("learner_commit_received_count", COUNTER, cluster->commits_as_learner,
               "Log entries applied while another server led."),
        TIMES("propagation_latency", PERCENTILES, &service->propagation_ms, 1,
              "Time from the leader's proposing a change to its being applied here."),
        TIMES("quorum_ack_latency", PERCENTILES, &service->own_commit_ms, 1,
              "The same, of changes applied as the leader."),
        TIMES("commit_propagation_latency", PERCENTILES, &service->learnt_commit_ms, 1,
              "The same, of changes applied as a follower or an observer."),

        SUMS("unavailable_time", availability->outage_ms, "Milliseconds without a quorum."),
        SUMS("leader_unavailable_time", availability->leader_outage_ms,
               "The same, where it came out as the leader."),
        SUMS("follower_sync_time", availability->follower_sync_ms,
               "Milliseconds from having a leader to serving as a follower."),
        SUMS("observer_sync_time", availability->observer_sync_ms, "The same, as an observer."),

        SUMS("startup_txns_loaded", once(disk->replayed_entries), "Log entries replayed at the start."),
        SUMS("startup_txns_load_time", once(disk->log_load_ms),
               "Milliseconds to read and replay the log at the start."),
        SUMS("startup_snap_load_time", once(disk->snapshot_load_ms),
               "Milliseconds to read the snapshot at the start."),
        NUMBER("snapshot_error_count", COUNTER, monitor->snapshot_errors,
               "Times that the command snapshot failed."),
        NUMBER("snapshot_rate_limited_count", COUNTER, monitor->snapshots_rate_limited,
               "Times that the command snapshot came too soon."),
    };
    /* clang-format on */
    metrics_visit(visitor, table, ARRAY_COUNT(table));
}

static void visit_host(const struct host_metrics *host, struct metric_visitor visitor)
{
    /* clang-format off */
#define OF_DISK(name, field, about, folder, text) \
    NUMBER(name, GAUGE, host->disks[folder].field, about, .label = "folder", \
           .key = SLICE_LITERAL(text), .absent = host->disks[folder].capacity_bytes == 0)
#define OF_DISKS(name, field, about) \
    OF_DISK(name, field, about, FOLDER_DATA, "data"), OF_DISK(name, field, about, FOLDER_LOG, "log")
#define EXPIRY(use, text) \
    NUMBER("paddock_certificate_expiry_timestamp_seconds", GAUGE, host->certificate_expiry_s[use], \
           "When the first certificate of this server's chain expires.", .label = "use", \
           .key = SLICE_LITERAL(text), .absent = host->certificate_expiry_s[use] == 0)
    const struct metric table[] = {
        OF_DISKS("paddock_disk_used_bytes", used_bytes, "The server's files in dataDir or dataLogDir."),
        OF_DISKS("paddock_disk_free_bytes", free_bytes, "What the server may still write to that disk."),
        OF_DISKS("paddock_disk_capacity_bytes", capacity_bytes, "The size of that disk."),
        EXPIRY(TLS_FOR_CLIENTS, "client"), EXPIRY(TLS_FOR_PEERS, "quorum"),
        EXPIRY(TLS_FOR_ADMIN, "admin"), EXPIRY(TLS_FOR_METRICS, "metrics"),
        NUMBER("paddock_last_backup_timestamp_seconds", GAUGE, host->last_backup_s,
               "When a backup from this server was last saved, or 0."),
        NUMBER("paddock_history_start_timestamp_seconds", GAUGE, host->history_start_s,
               "How far back this server's history reaches, or 0."),
        NUMBER("paddock_history_bytes", GAUGE, host->history_bytes, "The files that are kept only as history."),
        NUMBER("paddock_log_dropped_lines_total", COUNTER, host->log_lines_dropped,
               "Lines that the server's log did not take."),
    };
    /* clang-format on */
    metrics_visit(visitor, table, ARRAY_COUNT(table));
}

static void visit_following(struct follow_view view, struct metric_visitor visitor)
{
    /* clang-format off */
    const struct metric table[] = {
        NUMBER("paddock_following", GAUGE, view.stage != FOLLOW_CUT_OVER,
               "1 while Apache ZooKeeper decides the writes."),
        NUMBER("paddock_follow_linked", GAUGE, view.linked, "1 while there is a link to Apache's leader."),
        NUMBER("paddock_follow_lag_transactions", GAUGE, view.lag_transactions,
               "Transactions that Apache has sent and this server has not applied."),
        NUMBER("paddock_follow_lag_ms", GAUGE, view.lag_ms,
               "How long the first of those has waited, or how long there has been no link."),
        NUMBER("paddock_follow_digests_total", COUNTER, view.digests_compared,
               "Transactions after which the tree was compared with Apache's digest."),
        NUMBER("paddock_follow_differences_total", COUNTER, view.differences,
               "Transactions that left the tree unlike Apache's."),
        NUMBER("paddock_follow_armed", GAUGE, view.armed, "1 if `paddock cutover` has armed this server."),
        NUMBER("paddock_follow_fenced_servers", GAUGE, view.fenced, "Apache's servers that are fenced."),
    };
    /* clang-format on */
    metrics_visit(visitor, table, ARRAY_COUNT(table));
}

void metrics_each(const struct monitor *monitor, struct metric_visitor visitor)
{
    struct host_metrics host;
    monitor->host.measure(monitor->host.arg, &host);
    visit_main_table(monitor, visitor);
    visit_clients(monitor, visitor);
    visit_replication(monitor, visitor);
    visit_host(&host, visitor);
    if (monitor->follow) {
        visit_following(follow_view(monitor->follow), visitor);
    }
    metrics_of_namespaces(monitor, visitor);
}
