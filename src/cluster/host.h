/* What a cluster is given by the process that runs it, and by the service above it. */
#pragma once

#include "fsm/machine.h"
#include "raft/read_index.h"

struct cluster_options {
    uint64_t server_id;
    bool standalone;
    struct members members;        /* as configured, this server among them; standalone, only its id counts */
    struct members edited_members; /* if not empty, these are the lines, and `members` the former ones */
    uint64_t lines_version;        /* of the stored members that the lines were written from; or 0 */
    unsigned rules;                /* enum state_rule */
    enum version version;          /* the newest to offer; only tests set an older one */
    uint32_t election_timeout_ms;
    uint32_t catch_up_timeout_ms; /* without progress, a transfer starts over and a reconfig fails */
    uint32_t left_over_ms;        /* how long an Apache server that lost its quorum may go on answering */
    uint64_t snapshot_bytes_min;  /* of log between snapshots; never less than the last snapshot's size */
    uint64_t snapshot_bytes_max, snapshot_writes; /* either brings one on sooner, unless it is 0 */
    size_t snapshots_kept;                        /* at least 2 */
    size_t snapshot_chunk_bytes;
    size_t ephemerals_a_turn; /* that the ends of sessions may delete */
    uint64_t tree_bytes_max;  /* the most memory that this server can give the state; 0 for no limit */
};

/* The lines as the operator has written them. */
static inline const struct members *cluster_options_lines(const struct cluster_options *options)
{
    return options->edited_members.count > 0 ? &options->edited_members : &options->members;
}

struct cluster_host {
    void *arg;
    uint64_t (*monotonic_us)(void *arg);
    int64_t (*wall_clock_ms)(void *arg);
    void (*random)(void *arg, void *bytes, size_t count); /* fit for secrets */
    /* Only while that link is up. The message is `head` followed by `body`, which are lent. It may be lost,
     * doubled or overtaken. */
    void (*send)(void *arg, uint64_t peer_id, enum peer_port port, struct slice head, struct slice body);
    /* The host runs the job in its queue, in order, and brings it to cluster_job_done. */
    void (*submit)(void *arg, struct store_job *job);
    void (*members_changed)(void *arg);
    /* The server must stop. From here on the cluster only frees the jobs that it is brought. */
    void (*fail)(void *arg, const char *why);
    /* As `fail`, but the host then calls recovery_set_aside and starts the server again. */
    void (*start_over)(void *arg, const char *why);
};

/* Never 0. */
static inline uint64_t host_random_id(const struct cluster_host *host)
{
    uint64_t id;
    host->random(host->arg, &id, sizeof id);
    return id ? id : 1;
}

struct cluster_listener {
    struct machine_listener machine;
    /* Whether applying another entry would make this turn too long. */
    bool (*turn_is_spent)(void *arg);
    /* No outcome will come for any command proposed so far, and changes may have gone untold. */
    void (*reset)(void *arg);
    /* This server began, or ceased, to lead with all earlier entries applied. */
    void (*leading_changed)(void *arg, bool leading);
    /* On the leader, which has applied all that the sender had. */
    void (*read_index_reached_leader)(void *arg, struct slice payload, struct buf *answer);
    /* A leader that a majority still backed has seen it, and this server has applied all that it had
     * committed. */
    void (*read_index_done)(void *arg, struct read_index_id id, struct slice answer);
    /* From a peer's cluster_send_turn_note, and lent. */
    void (*turn_note)(void *arg, struct slice note);
    /* Those sent so far went to a leader that is gone. */
    void (*read_indexes_lost)(void *arg);
};
