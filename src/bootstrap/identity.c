#include "bootstrap/identity.h"

#include "base/log.h"

#include <inttypes.h>

bool identity_needs_reseeding(const struct identity *identity, const struct recovered *recovered)
{
    const struct meta *meta = &recovered->meta;
    const struct configuration *stored = raft_log_configuration(&recovered->log);
    if (recovered->half_reseeded ||
        (meta->standalone && !identity->standalone && recovered->loss.code == 0)) {
        return true;
    }
    if (meta->hard_state.phase != PHASE_MEMBER) {
        return false;
    }
    /* One that never got past term 1 has committed no write, so it may bootstrap again on corrected lines. */
    struct error misfit;
    if (meta->hard_state.term == 1) {
        return identity_check(identity, recovered, &misfit) != 0 ||
               (configuration_hash(&identity->configured) != meta->configured_hash &&
                recovered->loss.code == 0);
    }
    /* The last member has all that was committed, and nobody else can commit more. */
    return identity->standalone && !meta->standalone && recovered->loss.code == 0 && stored->count == 1 &&
           configuration_has_sole_voter(stored, meta->server_id);
}

bool identity_has_other_voters(const struct identity *identity)
{
    return configuration_voters(&identity->configured) >
           configuration_votes(&identity->configured, identity->server_id);
}

int identity_check(const struct identity *identity, const struct recovered *recovered, struct error *err)
{
    const struct meta *meta = &recovered->meta;
    if (meta->hard_state.phase == PHASE_EMPTY) {
        return 0;
    }
    bool alone = meta->hard_state.phase == PHASE_MEMBER && !identity_has_other_voters(identity);
    if (recovered->loss.code != 0 && (meta->standalone || alone)) {
        return error_invalid(
            err,
            "%s. Acknowledged writes are missing, so put the files back as they were, or run "
            "`paddock restore`. To go on without those writes, run `paddock reseed`",
            recovered->loss.text);
    }
    if (meta->standalone != identity->standalone) {
        return error_invalid(
            err,
            "the data is %s, and the configuration is not. Put the server lines back as they "
            "were, or run `paddock reseed` to start anew from this data",
            meta->standalone ? "a standalone server's" : "an ensemble member's");
    }
    if (meta->server_id != identity->server_id) {
        return error_invalid(err,
                             "myid says %" PRIu64 ", but the data is that of server %" PRIu64
                             ". Correct myid; or if "
                             "the folder was copied from another member, empty it but for myid",
                             identity->server_id, meta->server_id);
    }
    return 0;
}

void identity_adopt(const struct identity *identity, struct recovered *recovered)
{
    ASSERT(!recovered->half_reseeded);
    struct meta *meta = &recovered->meta;
    meta->server_id = identity->server_id;
    meta->standalone = identity->standalone;
    if (meta->hard_state.phase == PHASE_EMPTY) {
        meta->configured_hash = configuration_hash(&identity->configured);
    }
    if (recovered->loss.code != 0) {
        log_error("%s. This server will not vote or serve until it has copied the data from the others",
                  recovered->loss.text);
        recovery_forget_history(recovered);
        meta->hard_state.phase = PHASE_JOINING;
    } else if (meta->hard_state.phase == PHASE_EMPTY && recovered->log.last > 0) {
        /* It stopped half-way through a bootstrap, and asks its peers afresh. */
        recovery_forget_history(recovered);
        recovered->log_is_stale = true;
    }
}
