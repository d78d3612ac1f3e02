#include "bootstrap/identity.h"

#include "base/log.h"

#include <inttypes.h>

static int check_members(const struct identity *identity, const struct recovered *recovered,
                         struct error *err)
{
    const struct configuration *stored = raft_log_configuration(&recovered->log);
    uint64_t hash = configuration_hash(&identity->configured);
    /* Untouched lines may lag behind a reconfig. A joining server's are checked when it has caught up. */
    if (hash == recovered->meta.configured_hash || hash == configuration_hash(stored) ||
        recovered->meta.hard_state.phase == PHASE_JOINING || recovered->loss.code != 0) {
        return 0;
    }
    return error_invalid(
        err,
        "the server lines name %s, but the stored members are %s. Put the lines back and change the "
        "members with `paddock shell reconfig`; or stop every server, run `paddock reseed` on each, "
        "and start them on the new lines",
        configuration_describe(&identity->configured).text, configuration_describe(stored).text);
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
    if (recovered->loss.code != 0 && (meta->standalone || !identity_has_other_voters(identity))) {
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
    return check_members(identity, recovered, err);
}

void identity_adopt(const struct identity *identity, struct recovered *recovered)
{
    ASSERT(!recovered->half_reseeded);
    struct meta *meta = &recovered->meta;
    meta->server_id = identity->server_id;
    meta->standalone = identity->standalone;
    meta->configured_hash = configuration_hash(&identity->configured);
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
