#include "datadir/prepare.h"

#include "base/log.h"
#include "config/former_lines.h"
#include "datadir/migration.h"
#include "datadir/settings.h"

#include <stdlib.h>
#include <unistd.h>

/* ZooKeeper's script makes it in dataDir, and its server looks in dataLogDir. */
char *data_find_initialize_file(const struct config *config)
{
    const char *folders[] = {config->data_dir, config->data_log_dir};
    for (size_t i = 0; i < ARRAY_COUNT(folders); i++) {
        char *path = must_format("%s/initialize", folders[i]);
        if (access(path, F_OK) == 0) {
            return path;
        }
        free(path);
    }
    return NULL;
}

static void heed_autocreate(const struct config *config, struct data *data)
{
    char *initialize = data_find_initialize_file(config);
    if (!config->autocreate_db && initialize == NULL && data_is_empty(data)) {
        log_warn(
            "this server is empty and db.autocreate is false, so it only joins an ensemble that has data. "
            "To bootstrap an empty one, make the file %s/initialize on most servers, and restart them",
            config->data_dir);
        data->recovered.meta.seed_required.present = true;
    }
    free(initialize);
}

static int check_former_lines(const struct config *config, const struct meta *meta, struct error *err)
{
    if (config->edited_members.count == 0 || (meta->hard_state.phase != PHASE_EMPTY && !meta->standalone)) {
        return 0;
    }
    char *path = former_lines_path(config);
    (void)error_invalid(err, "the data is no longer that of an ensemble's member; remove %s", path);
    free(path);
    return err->code;
}

int data_open_for_serving(const struct config *config, struct data *data, struct error *err)
{
    struct cluster_options options = settings_for_cluster(config);
    struct identity identity = cluster_identity(&options);
    bool failed = data_open_as(config, identity_has_other_voters(&identity), data, err) ||
                  migration_settle(config, data, err) ||
                  check_former_lines(config, &data->recovered.meta, err);
    if (!failed && identity_needs_reseeding(&identity, &data->recovered)) {
        log_info("this server's data will seed the new ensemble");
        failed =
            recovery_reseed(fs_posix(), data->store, &data->recovered, err) || data_reopen(config, data, err);
    }
    if (failed) {
        data_close(data);
        return err->code;
    }
    if (identity_check(&identity, &data->recovered, err)) {
        data_close(data);
        return config_blame(config, config->standalone ? (const void *)&config->data_dir : &config->members,
                            err);
    }
    heed_autocreate(config, data);
    return 0;
}
