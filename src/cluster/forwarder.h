/* Getting this server's commands into the log exactly once, and in order. */
#pragma once

#include "cluster/proposer.h"

/* `nonce` is random, and tells this registration from the server's earlier ones. */
struct forwarder *forwarder_new(const struct raft_context *context, struct peers *peers,
                                const struct machine *machine, struct proposer *proposer, uint64_t nonce);
void forwarder_free(struct forwarder *forwarder);
/* Drops every command, and registers again. */
void forwarder_start_over(struct forwarder *forwarder, uint64_t nonce);

/* The index of the entry that registered this process; 0 until that is applied. */
uint64_t forwarder_incarnation(const struct forwarder *forwarder);
/* Only with an incarnation. */
void forwarder_add(struct forwarder *forwarder, const struct client_command *command);
size_t forwarder_unapplied_bytes(const struct forwarder *forwarder);
/* What was sent may have been lost. */
void forwarder_resend(struct forwarder *forwarder);
/* Returns when it is next due. */
uint64_t forwarder_run(struct forwarder *forwarder, uint64_t leader);

/* For the next entry to be applied in. */
struct apply_context forwarder_apply_context(const struct forwarder *forwarder);
/* After each entry. False if the registration is gone, and the caller must have it start over. */
bool forwarder_entry_applied(struct forwarder *forwarder, const struct apply_context *context);
