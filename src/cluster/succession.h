/* Moving the leadership for an operator: to the server that was named, or away from a drained one. Call these
 * only on the leader. */
#pragma once

#include "bootstrap/status.h"
#include "raft/consensus.h"

/* NULL if that server leads, or the transfer has begun. Otherwise why not, as words that follow its name. */
const char *succession_begin(const struct raft_parts *raft, const struct statuses *statuses, uint64_t id);
/* Hands over if this server is drained and another can lead. */
void succession_run(const struct raft_parts *raft, const struct statuses *statuses);
