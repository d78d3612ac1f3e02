/* One server's part in the ensemble. It joins Raft (src/raft), the state machine (src/fsm) and the bootstrap
 * (src/bootstrap), and adds forwarding, reconfig, snapshots and backups.
 *
 * It does no I/O. The host feeds it messages and finished disk jobs, and carries out what it asks for.
 * Call only from one thread, and never from inside one of the host's functions. */
#pragma once

#include "bootstrap/identity.h"
#include "cluster/host.h"
#include "cluster/view.h"

struct cluster;

struct cluster_options cluster_default_options(void);

struct identity cluster_identity(const struct cluster_options *options);
/* Takes over what was recovered, which identity_check has accepted. Nothing happens before the first turn. */
struct cluster *cluster_new(const struct cluster_options *options, const struct cluster_host *host,
                            struct recovered *recovered);
/* Jobs that are still out are the host's to free. */
void cluster_free(struct cluster *cluster);

/* From the host. */

/* 0 until it is known. */
uint64_t cluster_ensemble_id(const struct cluster *cluster);
/* Whether a server that gives this as its cluster_ensemble_id may be linked. */
int cluster_check_peer_ensemble(const struct cluster *cluster, uint64_t ensemble_id, struct error *err);
void cluster_link_changed(struct cluster *cluster, uint64_t peer_id, enum peer_port port, bool up);
/* Its port takes connections, but no link comes of them. It may have a history that it will not share. */
void cluster_note_unlinked_peer(struct cluster *cluster, uint64_t peer_id);
/* Fails on a malformed message or one from another ensemble, and the host should then close the link. */
int cluster_receive(struct cluster *cluster, uint64_t peer_id, struct slice bytes, struct error *err);
void cluster_job_done(struct cluster *cluster, struct store_job *job);
/* The servers to keep links to, and where they are. */
void cluster_members(const struct cluster *cluster, struct members *members);
/* Those that a reconfig has stored, with an address from the lines in place of a wildcard. */
void cluster_stored_members(const struct cluster *cluster, struct members *members);
/* 0 before the first reconfig. */
uint64_t cluster_stored_members_version(const struct cluster *cluster);
/* Whether this server's lines were edited, and the members have not followed yet. */
bool cluster_lines_are_edited(const struct cluster *cluster);
/* Transfers any leadership and finishes storing the log. Go on taking turns until cluster_stopped. */
void cluster_stop(struct cluster *cluster);
bool cluster_stopped(const struct cluster *cluster);

/* From the service. */

void cluster_listen(struct cluster *cluster, const struct cluster_listener *listener);
const struct cluster_host *cluster_host(const struct cluster *cluster);
/* The host's monotonic clock and its wall clock, read afresh. */
uint64_t cluster_now_ms(const struct cluster *cluster);
int64_t cluster_wall_clock_ms(const struct cluster *cluster);
const struct cluster_options *cluster_options(const struct cluster *cluster);
/* Lent until the cluster is next called. */
struct state *cluster_state(const struct cluster *cluster);

/* The two halves of a turn. The first runs timers and applies entries; the second sends all that has been
 * proposed since. The second returns the milliseconds until the next turn is due at the latest.
 *
 * The first is true if the listener's `command_applied` has paused it. The caller then answers its reads, and
 * calls cluster_resume, again and again until that is false. Nothing else may drive the cluster meanwhile. */
bool cluster_advance(struct cluster *cluster);
bool cluster_resume(struct cluster *cluster);
uint64_t cluster_flush(struct cluster *cluster);
/* Whether a write is waiting for this server's next turn after a sync or a peer's answer. */
bool cluster_awaits_commit(const struct cluster *cluster);

/* The session whose end or deleteSubtree is being applied over several turns, or 0. See state_read_outlasts.
 */
int64_t cluster_unfinished_write(const struct cluster *cluster);
/* The least of this server's and the voters', since each holds the whole tree. 0 if none has a limit. */
uint64_t cluster_tree_bytes_max(const struct cluster *cluster);
/* It then holds a second tree. */
bool cluster_receives_snapshot(const struct cluster *cluster);
/* Of the state, and of old ones that are being freed. */
uint64_t cluster_memory_bytes(const struct cluster *cluster);
/* Whether the state is an ensemble's, however stale. */
bool cluster_has_history(const struct cluster *cluster);
/* Whether Apache ZooKeeper decides the writes, and ends sessions; see cluster/relay.h. */
bool cluster_follows(const struct cluster *cluster);
/* Until when that session's client may yet be answered by a left-over Apache server. 0 if it cannot be. */
uint64_t cluster_left_over_until_ms(const struct cluster *cluster, const struct state_session *session);
/* Whether new sessions may be served. Commands may be proposed from when it is first true until the
 * listener's `reset`. */
bool cluster_registered(const struct cluster *cluster);
/* Whether so much is unapplied that no more should be proposed for now. */
bool cluster_congested(const struct cluster *cluster);
/* WIRE_OK unless that write must not be proposed, since Apache could not take it. */
enum wire_error cluster_refusal(const struct cluster *cluster, int32_t opcode, struct slice body);
/* Outcomes come in the order of the commands, but those of resumes keep an order of their own. */
void cluster_propose(struct cluster *cluster, const struct client_command *command);
/* Only while leading. False if the log has no room now. */
bool cluster_propose_as_leader(struct cluster *cluster, struct entry entry);
/* A ReadIndex may be lost, and a later one stands for all before it. */
void cluster_request_read_index(struct cluster *cluster, struct read_index_id id, struct slice payload);
uint32_t cluster_heartbeat_ms(const struct cluster *cluster);
/* Peers are told, for their monitoring. */
void cluster_set_clients(struct cluster *cluster, uint32_t clients, bool serving);
/* They are told this too. In any stage of a drain, this server hands on the leadership whenever it can. */
void cluster_set_drain(struct cluster *cluster, enum drain_stage stage);
enum drain_stage cluster_drain(const struct cluster *cluster);
/* Only on the leader. As succession_begin. */
const char *cluster_transfer_leadership(struct cluster *cluster, uint64_t id);

/* The lines of the present members, which this server's own may be ahead of or behind. */
void cluster_format_members(const struct cluster *cluster, struct buf *out);

enum version cluster_active_version(const struct cluster *cluster);
/* The one whose features clients may use. Apache has none of them, so it is the first while that decides. */
enum version cluster_version(const struct cluster *cluster);
/* Whether that version is active. If it is not, the leader is asked to make it so, and from then on no older
 * Paddock can take a member's place. So call it only when a feature of that version is about to be used. */
bool cluster_use_version(struct cluster *cluster, enum version version);
/* Whether every member answers and knows it, so that the leader will soon make it active. */
bool cluster_may_use_version(const struct cluster *cluster, enum version version);
/* To whichever other server has that session's client. It may be lost, doubled or overtaken. */
void cluster_send_turn_note(struct cluster *cluster, const struct state_session *session, struct slice note);

/* For monitoring. */

enum cluster_role cluster_role(const struct cluster *cluster);
void cluster_view(const struct cluster *cluster, struct cluster_view *view);
/* Which change of members is pending and why, in one line. Empty if there is none. */
const char *cluster_pending_members(const struct cluster *cluster);
const struct cluster_metrics *cluster_metrics(const struct cluster *cluster);
/* The state's zxid and digest, as of one moment. */
struct applied_digest cluster_digest(const struct cluster *cluster);
/* The state's digest after that entry, if it is among the last few that were applied. */
bool cluster_digest_at(const struct cluster *cluster, uint64_t index, uint64_t *digest);
/* For cluster/backup.h. */
struct backups *cluster_backups(const struct cluster *cluster);
/* For checks of its invariants. */
const struct raft_parts *cluster_raft(const struct cluster *cluster);

/* Members' monitoring can exchange messages of its own, which may be lost, doubled or overtaken. */
#define MONITORING_BYTES_MAX MIB
/* `bytes` are lent. It may call cluster_send_monitoring. */
typedef void (*monitoring_receiver)(void *arg, uint64_t peer_id, struct slice bytes);
/* NULL stops it. */
void cluster_listen_to_monitoring(struct cluster *cluster, monitoring_receiver receive, void *arg);
/* False if that peer is not linked, or is too old to understand. */
bool cluster_send_monitoring(struct cluster *cluster, uint64_t peer_id, struct slice bytes);
