#include "monitor/reports.h"

#include "monitor/json.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>
#include <uv.h>

#define NOT_A_MEMBER "server is not initialized"

static int64_t zxid_of(const struct monitor *monitor)
{
    return state_zxid(cluster_state(monitor->cluster));
}

static json_t *sizes_of(struct buffer_sizes sizes)
{
    return to_json("{so so so}", "last_buffer_size", json_integer(sizes.last), "min_buffer_size",
                   json_integer(sizes.min), "max_buffer_size", json_integer(sizes.max));
}

static json_t *server_figures(const struct monitor *monitor)
{
    const struct service_metrics *metrics = service_metrics(monitor->service);
    struct latency latency = status_latency(&metrics->traffic);
    /* clang-format off */
    return to_json("{so so so ss so so sf so so so so so so so so so so}",
                   "packets_sent", to_json_count(metrics->traffic.packets_sent),
                   "packets_received", to_json_count(metrics->traffic.packets_received),
                   "fsync_threshold_exceed_count", to_json_count(monitor->disk->slow_syncs),
                   "server_state", status_mode(monitor),
                   "outstanding_requests", to_json_count(metrics->outstanding_requests),
                   "min_latency", to_json_count(latency.min_ms),
                   "avg_latency", latency.average_ms,
                   "max_latency", to_json_count(latency.max_ms),
                   "data_dir_size", to_json_count(status_folder_bytes(monitor, FOLDER_DATA)),
                   "log_dir_size", to_json_count(status_folder_bytes(monitor, FOLDER_LOG)),
                   "last_processed_zxid", json_integer(zxid_of(monitor)),
                   "num_alive_client_connections", to_json_count(metrics->connections),
                   "uptime", to_json_count(cluster_now_ms(monitor->cluster) - monitor->started_ms),
                   "auth_failed_count", to_json_count(metrics->auth_failures),
                   "client_response_stats", sizes_of(status_reply_sizes(monitor)),
                   "non_mtlslocal_conn_count", to_json_count(monitor->clients.plain_local),
                   "non_mtlsremote_conn_count", to_json_count(monitor->clients.plain_remote));
    /* clang-format on */
}

json_t *report_server_stats(const struct monitor *monitor)
{
    json_t *proposals = status_leads(monitor) ? sizes_of(status_proposal_sizes(monitor)) : NULL;
    return to_json("{ss sb so so so* so}", "version", STATUS_VERSION, "read_only", status_read_only(monitor),
                   "server_stats", server_figures(monitor), "client_response",
                   sizes_of(status_reply_sizes(monitor)), "proposal_stats", proposals, "node_count",
                   to_json_count(status_node_count(monitor)));
}

json_t *report_read_only(const struct monitor *monitor)
{
    return to_json("{sb}", "read_only", status_read_only(monitor));
}

static json_t *folder_path(const struct monitor *monitor, enum status_folder folder)
{
    char *path = status_folder_path(monitor->config, folder);
    json_t *text = to_json_text(slice_of_text(path));
    free(path);
    return text;
}

json_t *report_configuration(const struct monitor *monitor)
{
    const struct config *config = monitor->config;
    /* clang-format off */
    return to_json("{si so so so so so so so}",
                   "client_port", config->client.port ? config->client.port : -1,
                   "data_dir", folder_path(monitor, FOLDER_DATA),
                   "data_log_dir", folder_path(monitor, FOLDER_LOG),
                   "tick_time", to_json_count(config->tick_ms),
                   "max_client_cnxns", to_json_count(config->connections_per_address_max),
                   "min_session_timeout", to_json_count(config->session_timeout_ms_min),
                   "max_session_timeout", to_json_count(config->session_timeout_ms_max),
                   "server_id", to_json_count(config->myid));
    /* clang-format on */
}

/* Not the file's own text, which may hold passwords. */
json_t *report_initial_configuration(const struct monitor *monitor)
{
    struct buf settings = {0};
    config_format(monitor->config, &settings);
    json_t *report = to_json("{so}", "initial_configuration", to_json_text(buf_slice(&settings)));
    buf_free(&settings);
    return report;
}

static void set_text(json_t *report, const char *name, const char *text)
{
    json_object_set_new(report, name, to_json_text(slice_of_text(text)));
}

json_t *report_environment(const struct monitor *monitor)
{
    (void)monitor;
    json_t *report =
        to_json("{ss ss}", "zookeeper.version", STATUS_VERSION, "paddock.version", PADDOCK_VERSION);
    char text[PATH_MAX];
    if (uv_os_gethostname(text, &(size_t){sizeof text}) == 0) {
        set_text(report, "host.name", text);
    }
    uv_utsname_t system;
    if (uv_os_uname(&system) == 0) {
        set_text(report, "os.name", system.sysname);
        set_text(report, "os.arch", system.machine);
        set_text(report, "os.version", system.release);
    }
    uv_passwd_t user;
    if (uv_os_get_passwd(&user) == 0) {
        set_text(report, "user.name", user.username);
        set_text(report, "user.home", user.homedir);
        uv_os_free_passwd(&user);
    }
    if (getcwd(text, sizeof text)) {
        set_text(report, "user.dir", text);
    }
    return report;
}

json_t *report_dirs(const struct monitor *monitor)
{
    return to_json("{so so}", "datadir_size", to_json_count(status_folder_bytes(monitor, FOLDER_DATA)),
                   "logdir_size", to_json_count(status_folder_bytes(monitor, FOLDER_LOG)));
}

json_t *report_hash(const struct monitor *monitor)
{
    struct applied_digest last = cluster_digest(monitor->cluster);
    return to_json("{s[{so so}]}", "digests", "zxid", json_integer(last.zxid), "digest",
                   to_json_count(last.digest));
}

/* With no snapshot to tell of, ZooKeeper too says -1 for both. */
json_t *report_last_snapshot(const struct monitor *monitor)
{
    const struct cluster_metrics *metrics = cluster_metrics(monitor->cluster);
    bool taken = metrics->snapshot_time_ms != 0;
    return to_json("{so so}", "zxid",
                   json_sprintf("%" PRIx64, (uint64_t)(taken ? metrics->snapshot_zxid : -1)), "timestamp",
                   json_integer(taken ? metrics->snapshot_time_ms / 1000 : -1));
}

json_t *report_trace_mask(const struct monitor *monitor)
{
    return to_json("{so}", "tracemask", json_integer(monitor->trace_mask));
}

json_t *report_leader(const struct monitor *monitor)
{
    if (monitor->config->standalone) {
        return to_json_error(NOT_A_MEMBER);
    }
    struct cluster_view view;
    struct members members;
    cluster_view(monitor->cluster, &view);
    cluster_members(monitor->cluster, &members);
    const struct member *leader = view.role == ROLE_LOOKING ? NULL : members_find(&members, view.leader_id);
    return to_json("{sb so so}", "is_leader", view.role == ROLE_LEADER, "leader_id",
                   leader ? to_json_count(leader->id) : json_integer(-1), "leader_ip",
                   to_json_text(slice_of_text(leader ? leader->host : "")));
}

json_t *report_observers(const struct monitor *monitor)
{
    struct cluster_view view;
    cluster_view(monitor->cluster, &view);
    json_t *observers = json_array();
    for (size_t i = 0; i < view.peer_count; i++) {
        const struct peer_view *peer = &view.peers[i];
        if (peer->synced && !peer->member.votes) {
            json_array_append_new(observers, to_json("{so so}", "sid", to_json_count(peer->member.id),
                                                     "last_zxid", json_integer(peer->status.zxid)));
        }
    }
    return to_json("{so so}", "synced_observers", to_json_count(json_array_size(observers)), "observers",
                   observers);
}

static json_t *client_address(const struct monitor *monitor, const struct member *member)
{
    const struct config_listener *own = &monitor->config->client;
    if (member->id == monitor->config->myid && own->port) {
        return to_json_address(own->host ? own->host : "0.0.0.0", own->port);
    }
    return member->client_port ? to_json_address(member->client_host, member->client_port) : json_string("");
}

json_t *report_voting_view(const struct monitor *monitor)
{
    struct members members = {0};
    if (!monitor->config->standalone) {
        cluster_members(monitor->cluster, &members);
    }
    json_t *voters = json_object();
    for (const struct member *member = members.all; member < members.all + members.count; member++) {
        if (!member->observer) {
            char *id = must_format("%" PRIu64, member->id);
            json_object_set_new(
                voters, id,
                to_json("{s[o] s[o] so ss}", "server_addresses",
                        to_json_address(member->host, member->quorum_port), "election_addresses",
                        to_json_address(member->host, member->election_port), "client_address",
                        client_address(monitor, member), "learner_type", "participant"));
            free(id);
        }
    }
    return to_json("{so}", "current_config", voters);
}

static json_t *peer_addresses(const char *host, uint16_t port)
{
    return to_json("{s[o] so s[i] s[o]}", "all_addresses", to_json_address(host, port), "one",
                   to_json_address(host, port), "all_ports", port, "all_host_strings",
                   to_json_text(slice_of_text(host)));
}

json_t *report_zabstate(const struct monitor *monitor)
{
    const struct config *config = monitor->config;
    if (config->standalone) {
        return to_json_error(NOT_A_MEMBER);
    }
    const struct member *self = members_find(&config->members, config->myid);
    struct cluster_view view;
    cluster_view(monitor->cluster, &view);
    bool voting = false;
    for (size_t i = 0; i < view.peer_count; i++) {
        voting |= view.peers[i].member.id == self->id && view.peers[i].member.votes;
    }
    /* clang-format off */
    return to_json("{so sb so so so sb so ss}",
                   "myid", to_json_count(self->id),
                   "is_leader", view.role == ROLE_LEADER,
                   "quorum_address", peer_addresses(self->host, self->quorum_port),
                   "election_address", peer_addresses(self->host, self->election_port),
                   "client_address", client_address(monitor, self),
                   "voting", voting,
                   "last_zxid", to_json_hex(zxid_of(monitor)),
                   "zabstate", status_stage(monitor));
    /* clang-format on */
}
