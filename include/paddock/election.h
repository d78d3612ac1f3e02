/* Leader election, shared with Curator's LeaderLatch. recipes.h has the rules that all recipes share.
 *
 * Candidates lead in the order in which they joined; pdk_lock_list shows them. A leader stops leading as soon
 * as it is out of touch, and carries on if its node turns out to have survived. A candidate whose session or
 * node is lost joins again at the back. */
#pragma once

#include <paddock/client.h>

typedef struct pdk_election pdk_election;

/* `token` is the leader's fencing token when this candidate starts to lead, and 0 when it stops. The two
 * alternate, starting with a token. */
typedef void (*pdk_election_cb)(void *arg, int64_t token);

/* Blocks until the candidate is in the queue. `id` is what others see of it. `callback` may be NULL.
 * `*election` is set before the first callback. */
PDK_API pdk_status pdk_election_join(pdk_client *client, const char *path, const char *id,
                                     pdk_election_cb callback, void *arg, pdk_deadline deadline,
                                     pdk_election **election);

/* Blocks until this candidate leads. It stays a candidate after a timeout. `token` may be NULL. */
PDK_API pdk_status pdk_election_wait(pdk_election *election, pdk_deadline deadline, int64_t *token);

/* The fencing token if this candidate leads now, or else 0. */
PDK_API int64_t pdk_election_token(pdk_election *election);

/* Before this moment no other candidate will lead, unless someone deletes this one's node. It moves on while
 * there is contact, and is 0 once the term with this token is over. See pdk_session_alive_until for its
 * limits. */
PDK_API pdk_deadline pdk_election_safe_until(pdk_election *election, int64_t token);

/* Runs `ops` as a multi that lands only within the term with this token, and otherwise gives PDK_LOCK_LOST,
 * even if the candidate leads again by then. `result` is as for pdk_call, with one more part at the end, for
 * the guard. */
PDK_API pdk_status pdk_election_multi(pdk_election *election, int64_t token, const pdk_op *ops,
                                      size_t op_count, pdk_deadline deadline, pdk_result **result);

/* Frees the handle, whatever the status, and waits until its node is gone. */
PDK_API pdk_status pdk_election_leave(pdk_election *election, pdk_deadline deadline);

/* Following an election without standing in it. Needs persistent watches (Apache ZooKeeper 3.6). */

typedef struct pdk_observer pdk_observer;

/* The leader's id and fencing token, or NULL and 0 while there is no candidate or the leader's node may not
 * be read. `id` is lent until the callback returns. */
typedef void (*pdk_observer_cb)(void *arg, const char *id, int64_t token);

/* Blocks until the leader is known. The callback gets that one, and then each new one. While the servers are
 * out of reach it hears nothing. `path` need not exist. `*observer` is set
 * before the first callback. */
PDK_API pdk_status pdk_observer_open(pdk_client *client, const char *path, pdk_observer_cb callback,
                                     void *arg, pdk_deadline deadline, pdk_observer **observer);

PDK_API void pdk_observer_close(pdk_observer *observer);
