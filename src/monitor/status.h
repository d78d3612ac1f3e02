/* The facts about a server that several words, commands and metrics share. */
#pragma once

#include "config/config.h"
#include "follow/follow.h"
#include "service/inspect.h"

/* Clients take the leading numbers for ZooKeeper's, and some tools insist on the rest of the form. */
#define STATUS_VERSION WIRE_ZOOKEEPER_VERSION "-paddock-" PADDOCK_VERSION ", built on " PADDOCK_BUILT_ON
#define STATUS_NOT_SERVING "This ZooKeeper instance is not currently serving requests"

/* Kept by whoever runs the disk. */
struct disk_metrics {
    struct histogram sync_us;
    uint64_t slow_syncs;
    uint64_t load_ms;                                         /* how long the start took to read the data */
    uint64_t snapshot_load_ms, log_load_ms, replayed_entries; /* of that */
};

/* The folders that hold the server's files. */
enum status_folder { FOLDER_DATA, FOLDER_LOG, FOLDERS };

/* All zero if it cannot be told. */
struct disk_use {
    uint64_t used_bytes, free_bytes, capacity_bytes;
};

/* Kept by whoever runs the client ports. */
struct clients_metrics {
    uint64_t tls_handshakes, failed_tls_handshakes;
    uint64_t plain_local, plain_remote;
};

/* Times are in seconds since 1970, or 0 for none. */
struct host_metrics {
    struct disk_use disks[FOLDERS];
    int64_t certificate_expiry_s[TLS_USES];
    int64_t last_backup_s;
    uint64_t log_lines_dropped;
    int64_t history_start_s;
    uint64_t history_bytes;
};

struct monitor_host {
    void *arg;
    void (*measure)(void *arg, struct host_metrics *metrics);
    void (*backup_saved)(void *arg);
};

/* The server as monitoring sees it. What it points to must outlive it. */
struct monitor {
    const struct config *config;
    struct cluster *cluster;
    struct service *service;
    const struct disk_metrics *disk;
    struct monitor_host host;
    const struct follow *follow; /* NULL without a follow line */
    const char *arming_refusal;  /* with one: why `paddock cutover` has not armed the server, or empty */
    struct clients_metrics clients;
    uint64_t plain_admin_connections, snapshot_errors, snapshots_rate_limited;
    uint64_t started_ms;
    int64_t trace_mask; /* only kept, for scripts that set it and read it back */
};

/* Sets the last two fields. */
void status_start(struct monitor *monitor);
/* As service_host's backup_saved, with a monitor as `arg`. */
void status_backup_saved(void *arg);

/* As srvr's Mode line. NULL while the server does not serve. */
const char *status_mode(const struct monitor *monitor);
bool status_has_quorum(const struct monitor *monitor);
bool status_read_only(const struct monitor *monitor);
/* Whether it serves as the leader of an ensemble, which a standalone server does not. */
bool status_leads(const struct monitor *monitor);
/* ZooKeeper's word for how far a member is: election, synchronization or broadcast. */
const char *status_stage(const struct monitor *monitor);

/* As ZooKeeper counts, with the root twice. */
size_t status_node_count(const struct monitor *monitor);

struct latency {
    uint64_t min_ms, max_ms;
    double average_ms; /* to four places */
};
struct latency status_latency(const struct traffic *traffic);

/* Of log entries, or of replies, in bytes; each is -1 before the first. */
struct buffer_sizes {
    int64_t last, min, max;
};
struct buffer_sizes status_proposal_sizes(const struct monitor *monitor);
struct buffer_sizes status_reply_sizes(const struct monitor *monitor);

/* For the caller to free. */
char *status_folder_path(const struct config *config, enum status_folder folder);
uint64_t status_folder_bytes(const struct monitor *monitor, enum status_folder folder);
/* Of the files directly in that folder. Any thread may call. */
uint64_t status_bytes_in(const char *path);
