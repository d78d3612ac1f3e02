/* The cluster's parts, and what each offers the others. Each part's file opens with how it works. */
#pragma once

#include "base/log.h"
#include "cluster/cluster.h"

#include <inttypes.h>

#define NEVER UINT64_MAX

enum { PEERS_MAX = 2 * ROSTER_MAX };

/* How long work that nobody waits for may gather. */
enum { UNHURRIED_WAIT_MS = 4 };

/* Entries that one reader has fetched from disk, having fallen behind the journal's cache. */
struct log_window {
    struct store_job *fetched;
    bool loading;
};

struct transfer {
    uint64_t index; /* of the snapshot; 0 while none is being sent */
    uint64_t serial, offset;
    uint64_t chunks_sent, chunks_stored;
    bool reading, read_all;
    uint64_t deadline_ms;
};

struct feed {
    uint64_t serial; /* rises at each rewind, so that refusals of what was sent before it are ignored */
    uint64_t next, stored;
    uint64_t stored_serial; /* orders the peers that have stored equally much by who was first */
    uint64_t mark;          /* the window moves on once the peer has stored this much */
    size_t bytes_since_mark;
    uint64_t commit_sent;
    uint64_t sent_ms, prompt_until_ms; /* these pace a peer that has no clients */
    uint64_t until_ms; /* a removed server is fed a little longer, so that it learns of its removal */
    uint64_t pause_until_ms;
    bool heartbeat_due;
    struct log_window window;
    struct transfer transfer;
};

/* The consecutive batches of one server that the leader has last queued in this term. */
struct batch_run {
    uint64_t incarnation, first, last;
};

/* How a peer's history compares with ours, on the present link. */
struct peer_history {
    bool differs;
    uint64_t compared; /* the index at which that was last found, one way or the other */
    bool has_led;
    struct applied_digest ahead; /* to compare once we have applied that entry */
    uint64_t disputed;           /* for our status to it */
};

struct peer {
    uint64_t id;
    bool linked[CHANNELS];
    bool heard; /* `status` is from the present link */
    uint64_t heard_ms;
    struct peer_status status;
    struct peer_history history;
    struct feed feed;
    struct batch_run queued;
    uint64_t round_confirmed;
};

struct election {
    uint64_t campaign_ms;
    uint64_t leader_heard_ms;
    bool leader_lost;
    bool leader_said_so; /* its status has said that it leads */
    uint32_t retry_ms;
    uint64_t looking_since_ms, leader_since_ms;
    uint64_t successor, handover_until_ms;
};

struct forwarder {
    uint64_t nonce, incarnation;
    uint64_t last_sequence;
    struct buf open; /* this turn's commands */
    struct list batches;
    struct list_link *unsent;
    size_t bytes;
    uint32_t attempt;
    uint64_t resend_ms;
};

/* What the leader has accepted and not yet given to libraft. */
struct proposals {
    struct buf entries; /* as in MESSAGE_APPEND */
    struct batch_run own;
    uint64_t first_index;    /* of this term's barrier entry */
    uint64_t earlier_submit; /* the last index before the newest submit */
    enum version version;    /* of an ENTRY_VERSION that was queued in this term */
};

struct barriers {
    struct list judging, confirming; /* on the leader */
    struct list passing;             /* confirmed, and waiting for entries to be applied */
    size_t leader_count, passing_count;
    uint64_t round;
};

struct snapshotter {
    uint64_t index; /* of the one being taken; 0 if there is none */
    uint64_t serial;
    bool walking, committing, requested;
    bool unreadable; /* the newest is, so one is due even at the same index */
    size_t jobs;
    uint64_t started_ms, retry_ms;
    uint64_t waiting_since_ms; /* for its turn, with no peer taking one */
    int64_t zxid;
    uint64_t log_bytes, last_bytes;
};

struct retention {
    uint64_t *kept; /* snapshots' indexes, oldest first. The newest comes in once the check is over. */
    size_t count;
    uint64_t check_serial; /* 0 unless the fall-back is being read back */
};

/* Keeping the store's mark close behind the log. */
struct marker {
    struct log_position synced;
    bool saving;
    uint64_t behind_since_ms; /* NEVER if the mark is current */
};

struct receiver {
    bool active;
    uint64_t from, term, serial, index, chunks;
    size_t jobs;
    uint64_t draft; /* rises with each attempt, and tags its jobs */
    uint64_t deadline_ms;
    struct checkpoint checkpoint;
};

struct founding {
    struct seed_header seed; /* ours */
    uint64_t quorum_since_ms;
    enum { SEEDING_IDLE, SEEDING_COPYING, SEEDING_DECREED } seeding;
    bool reading;
    uint64_t offset;
    uint64_t serial; /* of this attempt at copying */
    uint64_t remind_ms;
};

struct reconfig_driver {
    uint64_t deadline_ms; /* 0 until the leader takes it up */
    uint64_t progress;
    bool begun, failed, ended;
};

struct upgrade {
    enum version wanted; /* by a feature on this server */
    uint64_t remind_ms;
};

struct cluster {
    struct cluster_options options;
    struct cluster_host host;
    struct cluster_listener listener;
    uint64_t now_ms, heartbeat_ms, last_turn_ms;
    uint64_t random;
    bool started, failed;
    uint64_t stop_by_ms; /* 0 until cluster_stop */
    uint64_t stop_index; /* the last entry at that time */
    bool has_no_successor;
    uint32_t clients;
    bool serving;
    monitoring_receiver receive_monitoring;
    void *monitoring_arg;

    struct meta meta;
    enum phase told_phase; /* peers count on it, so it follows the meta record only once that is durable */
    struct journal journal;
    struct machine *machine;
    struct engine *engine; /* NULL in PHASE_EMPTY */
    uint64_t committed;
    uint64_t leader; /* in the current term; NO_SERVER if it is not known */
    bool leading;    /* we lead, and have applied this term's barrier entry */
    bool log_is_stale;
    bool lost_entries; /* so it leaves its disk alone, and waits for the others to have a leader */

    size_t meta_writes, log_jobs;
    bool appending_unhurried; /* true of the append in hand */
    struct list unhurried;    /* jobs that wait a moment, to share a sync with later ones */
    uint64_t unhurried_due_ms;
    uint64_t log_progress_ms;
    struct marker marker;
    struct buf held;              /* messages that wait for the term and vote to be durable */
    struct buf scratch, outgoing; /* a body being built, and the message or entry around it */
    uint64_t last_serial;
    struct log_window apply_window;
    const struct log_entry *paused_entry; /* while the machine is paused in it */
    size_t turn_bytes;                    /* applied in this turn */
    struct log_limit log_limit;

    size_t peer_count;
    struct peer peers[PEERS_MAX];

    struct election election;
    struct forwarder forwarder;
    struct proposals proposals;
    struct barriers barriers;
    struct snapshotter snapshotter;
    struct retention retention;
    struct list backups;
    size_t backup_count;
    struct receiver receiver;
    struct founding founding;
    struct reconfig_driver reconfig;
    struct upgrade upgrade;
    struct cluster_metrics metrics;
};

static inline uint64_t own_id(const struct cluster *cluster)
{
    return cluster->options.server_id;
}

static inline bool is_leader(const struct cluster *cluster)
{
    return cluster->leader == own_id(cluster);
}

static inline const struct roster *current_roster(const struct cluster *cluster)
{
    return &journal_roster(&cluster->journal)->roster;
}

static inline bool is_linked(const struct peer *peer)
{
    return peer && peer->linked[CHANNEL_CONTROL] && peer->linked[CHANNEL_DATA];
}

/* cluster.c */
void cluster_fail(struct cluster *cluster, const char *format, ...) PRINTF_LIKE(2, 3);
void cluster_start_over(struct cluster *cluster, const char *why);
void cluster_set_leader(struct cluster *cluster, uint64_t leader);
uint64_t cluster_random_id(struct cluster *cluster);

/* peers.c */
struct peer *peer_find(const struct cluster *cluster, uint64_t id);
struct peer *peer_add(struct cluster *cluster, uint64_t id);
/* Whether it is this server, or is linked and has told its status. */
bool peer_answers(const struct cluster *cluster, uint64_t id);
void peer_send(struct cluster *cluster, uint64_t id, struct message message);
/* Sends it once the term and vote are durable. */
void peer_send_after_meta(struct cluster *cluster, uint64_t id, struct message message);
void peers_meta_saved(struct cluster *cluster);
struct peer_status own_status(const struct cluster *cluster);
void peers_send_status(struct cluster *cluster);
void peers_hear_status(struct cluster *cluster, struct peer *peer, const struct peer_status *status);
int peers_check_ensemble(const struct cluster *cluster, const struct message *message, struct error *err);

/* disk.c */
void disk_submit(struct cluster *cluster, struct store_job *job);
void disk_submit_simple(struct cluster *cluster, enum store_job_kind kind, uint64_t index);
/* Returns when it is next due. */
uint64_t disk_run(struct cluster *cluster);
void disk_free(struct cluster *cluster);
void disk_save_meta(struct cluster *cluster);
/* Appends to journal and disk, over anything from the first index on. Takes the array and its entries. */
void disk_append(struct cluster *cluster, struct log_entry **entries, size_t count);
/* Lent until the next call. NULL while it is fetched for `reader_id`, which is NO_SERVER for ourselves. */
const struct log_entry *disk_entry(struct cluster *cluster, struct log_window *window, uint64_t reader_id,
                                   uint64_t index);
void disk_close_window(struct log_window *window);
bool disk_stalled(const struct cluster *cluster);
void disk_mark_saved(struct cluster *cluster, const struct store_job *job);
void disk_job_done(struct cluster *cluster, struct store_job *job);

/* engine.c */
void engine_start(struct cluster *cluster);
void engine_free(struct cluster *cluster);
/* Votes, appends and their results. False if it is malformed. */
bool engine_receive(struct cluster *cluster, uint64_t from, const struct message *message);
/* `entries` are as in MESSAGE_APPEND. False if libraft takes none now. */
bool engine_submit(struct cluster *cluster, struct slice entries);
void engine_persisted(struct cluster *cluster);
void engine_commit(struct cluster *cluster, uint64_t index);
void engine_check_quorum(struct cluster *cluster);
/* False if it must wait for the disk. */
bool engine_campaign(struct cluster *cluster);
void engine_transfer(struct cluster *cluster, uint64_t successor);
void engine_snapshot_taken(struct cluster *cluster, uint64_t index);
/* Offers the leader's snapshot, which is durable. If it replaces our log, engine_installed must follow. */
bool engine_offer_snapshot(struct cluster *cluster, const struct receiver *receiver);
void engine_installed(struct cluster *cluster);

/* election.c */
void election_init(struct cluster *cluster);
void election_leader_changed(struct cluster *cluster, uint64_t former);
void election_heard_leader(struct cluster *cluster);
void election_lost_leader(struct cluster *cluster);
void election_postpone(struct cluster *cluster);
void election_stalled(struct cluster *cluster);
bool election_leader_is_gone(const struct cluster *cluster);
/* To the best placed voter of `among`. False if none can take over. */
bool election_hand_over(struct cluster *cluster, const struct roster *among, const char *why);
void election_run(struct cluster *cluster);

/* apply.c */
/* True if the listener has paused it. */
bool apply_committed(struct cluster *cluster);
bool apply_has_work(const struct cluster *cluster);
void apply_ensemble_changed(struct cluster *cluster);

/* divergence.c */
void divergence_hear_status(struct cluster *cluster, struct peer *peer);
void divergence_entry_applied(struct cluster *cluster);
/* Whether a majority of the voters has shared our state since that peer's differed from it. */
bool divergence_outvotes(const struct cluster *cluster, const struct peer *peer);
/* Whether that server's state is known to differ from ours. */
bool divergence_from(const struct cluster *cluster, uint64_t id);

/* upgrade.c */
/* Whether that server answers, and knows the version. */
bool upgrade_is_known_to(const struct cluster *cluster, uint64_t id, enum version version);
void upgrade_run(struct cluster *cluster);

/* feed.c */
void feed_restart(struct cluster *cluster, struct peer *peer);
void feed_heartbeat(struct cluster *cluster);
void feed_hear_result(struct cluster *cluster, struct peer *peer, const struct message *result);
void feed_hear_commit(struct cluster *cluster, const struct message *notice);
void feed_hear_forward(const struct cluster *cluster, struct peer *peer);
/* Returns when it is next due. */
uint64_t feed_run(struct cluster *cluster);

/* forward.c */
void forward_start_over(struct cluster *cluster);
void forward_resend(struct cluster *cluster);
struct slice forward_next_batch(const struct cluster *cluster);
void forward_applied(struct cluster *cluster, const struct apply_context *context);
void forward_run(struct cluster *cluster);
void forward_free(struct cluster *cluster);

/* proposals.c */
void proposals_leader_changed(struct cluster *cluster);
void proposals_accept(struct cluster *cluster, struct batch_run *run, enum entry_kind kind,
                      struct slice body);
bool proposals_submit_roster(struct cluster *cluster, const struct roster *roster);
/* The version that the next entry will be applied under. */
enum version proposals_version(const struct cluster *cluster);
void proposals_raise_version(struct cluster *cluster, enum version version);
void proposals_run(struct cluster *cluster);

/* barrier.c */
void barrier_receive(struct cluster *cluster, struct peer *peer, const struct message *message);
void barrier_leader_changed(struct cluster *cluster);
void barrier_run(struct cluster *cluster);
void barrier_free(struct cluster *cluster);

/* snapshot.c */
/* The journal's snapshot, of this size, was just recovered or installed. */
void snapshot_start_from(struct cluster *cluster, uint64_t bytes);
void snapshot_abandon(struct cluster *cluster);
void snapshot_job_done(struct cluster *cluster, const struct store_job *job);
/* Returns whether it has more to do at once. */
bool snapshot_run(struct cluster *cluster);

/* retention.c */
/* Only the journal's snapshot and the `older`, newest first, count as kept. */
void retention_start_from(struct cluster *cluster, const uint64_t *older, size_t older_count);
void retention_snapshot_taken(struct cluster *cluster);
/* False if the job is not its own. */
bool retention_chunk_read(struct cluster *cluster, const struct store_job *job);

/* transfer.c */
void transfer_run(struct cluster *cluster, struct peer *peer);
void transfer_chunk_read(struct cluster *cluster, const struct store_job *job);
void transfer_hear_result(struct cluster *cluster, struct peer *peer, const struct message *result);

/* backup.c */
/* False if the job is no backup's. */
bool backup_chunk_read(struct cluster *cluster, const struct store_job *job);
/* The oldest snapshot that one is reading, or UINT64_MAX. */
uint64_t backup_oldest_needed(const struct cluster *cluster);

/* install.c */
void install_hear_chunk(struct cluster *cluster, struct peer *peer, const struct message *chunk);
void install_job_done(struct cluster *cluster, const struct store_job *job);
void install_run(struct cluster *cluster);

/* founding.c */
void founding_run(struct cluster *cluster);
void founding_adopt_ensemble(struct cluster *cluster, const struct message *from_leader);
/* Acts on the founding, once it is applied. */
void founding_settle(struct cluster *cluster);

/* identity.c */
void identity_adopt(struct cluster *cluster);

/* seeding.c */
void seeding_run(struct cluster *cluster);
/* Whether a voter has come with data that is to replace the unused tree. */
bool seeding_is_awaited(const struct cluster *cluster);
void seeding_chunk_read(struct cluster *cluster, const struct store_job *job);

/* reconfig.c */
void reconfig_run(struct cluster *cluster);
