#include "datadir/prepare.h"

#include "base/log.h"
#include "datadir/migration.h"
#include "datadir/settings.h"

/* A standalone server that has gained server lines seeds the new ensemble. A member that never got past
 * term 1 has committed no write, so it may bootstrap again if its server lines were corrected. */
static bool needs_reseeding(const struct identity *identity, const struct recovered *recovered)
{
    const struct meta *meta = &recovered->meta;
    struct error misfit;
    bool only_founded = meta->hard_state.phase == PHASE_MEMBER && meta->hard_state.term == 1;
    return recovered->half_reseeded ||
           (meta->standalone && !identity->standalone && recovered->loss.code == 0) ||
           (only_founded && identity_check(identity, recovered, &misfit));
}

int data_open_for_serving(const struct config *config, struct data *data, struct error *err)
{
    struct cluster_options options = settings_for_cluster(config);
    struct identity identity = cluster_identity(&options);
    if (data_open_as(config, identity_has_other_voters(&identity), data, err) ||
        migration_settle(config, data, err)) {
        data_close(data);
        return err->code;
    }
    if (needs_reseeding(&identity, &data->recovered)) {
        log_info("this server's data will seed the new ensemble");
        if (recovery_reseed(fs_posix(), data->store, &data->recovered, err) ||
            data_reopen(config, data, err)) {
            data_close(data);
            return err->code;
        }
    }
    if (identity_check(&identity, &data->recovered, err)) {
        data_close(data);
        return config_blame(config, config->standalone ? (const void *)&config->data_dir : &config->members,
                            err);
    }
    return 0;
}
