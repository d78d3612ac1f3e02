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

/* Frees the handle, whatever the status, and waits until its node is gone. */
PDK_API pdk_status pdk_election_leave(pdk_election *election, pdk_deadline deadline);
