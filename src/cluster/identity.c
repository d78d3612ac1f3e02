/* Whether what zoo.cfg says of this server and its ensemble fits what it has stored. */
#include "cluster/internal.h"

static uint64_t configured_hash(const struct cluster_options *options)
{
    struct roster roster = roster_of_members(&options->members);
    return roster_hash(&roster);
}

static int check_members(const struct cluster_options *options, const struct recovered *recovered,
                         struct error *err)
{
    const struct roster *stored = &journal_roster(&recovered->journal)->roster;
    struct roster configured = roster_of_members(&options->members);
    uint64_t hash = roster_hash(&configured);
    /* Untouched lines may lag behind a reconfig. A joiner's are checked when it has caught up. */
    if (hash == recovered->meta.configured_hash || hash == roster_hash(stored) ||
        recovered->meta.phase == PHASE_JOINING || recovered->loss.code != 0) {
        return 0;
    }
    return error_invalid(
        err,
        "the server lines name %s, but the stored members are %s. Put the lines back and change the "
        "members with `paddock shell reconfig`; or stop every server, run `paddock reseed` on each, "
        "and start them on the new lines",
        roster_describe(&configured).text, roster_describe(stored).text);
}

bool cluster_has_other_voters(const struct cluster_options *options)
{
    struct roster configured = roster_of_members(&options->members);
    return roster_voters(&configured) > roster_votes(&configured, options->server_id);
}

int cluster_check(const struct cluster_options *options, const struct recovered *recovered, struct error *err)
{
    const struct meta *meta = &recovered->meta;
    if (meta->phase == PHASE_EMPTY) {
        return 0;
    }
    if (recovered->loss.code != 0 && (meta->standalone || !cluster_has_other_voters(options))) {
        return error_invalid(
            err,
            "%s. Acknowledged writes are missing, so put the files back as they were, or run "
            "`paddock restore`. To go on without those writes, run `paddock reseed`",
            recovered->loss.text);
    }
    if (meta->standalone != options->standalone) {
        return error_invalid(
            err,
            "the data is %s, and the configuration is not. Put the server lines back as they "
            "were, or run `paddock reseed` to start anew from this data",
            meta->standalone ? "a standalone server's" : "an ensemble member's");
    }
    if (meta->server_id != options->server_id) {
        return error_invalid(err,
                             "myid says %" PRIu64 ", but the data is that of server %" PRIu64
                             ". Correct myid; or if "
                             "the folder was copied from another member, empty it but for myid",
                             options->server_id, meta->server_id);
    }
    return check_members(options, recovered, err);
}

void identity_adopt(struct cluster *cluster)
{
    struct meta *meta = &cluster->meta;
    meta->server_id = cluster->options.server_id;
    meta->standalone = cluster->options.standalone;
    meta->configured_hash = configured_hash(&cluster->options);
    if (cluster->lost_entries) {
        meta->phase = PHASE_JOINING;
    }
    cluster->told_phase = meta->phase;
    if (meta->phase == PHASE_EMPTY && cluster->journal.last > 0) {
        /* It stopped half-way through founding, and asks its peers afresh. */
        journal_reset(&cluster->journal, 0, 0, NULL);
        cluster->log_is_stale = true;
    }
}
