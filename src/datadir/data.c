#include "datadir/data.h"

#include "store/fs.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Any other failure is left to whoever opens the folder, and can say more. */
static bool lacks(const char *folder, const char *name)
{
    char *path = must_format("%s/%s", folder, name);
    bool absent = access(path, F_OK) != 0 && errno == ENOENT;
    free(path);
    return absent;
}

/* A mount point is there without its volume too, so this looks inside, as ZooKeeper does. */
static int check_mounted(const struct config *config, const char *const *folder, struct error *err)
{
    if (config->autocreate || !lacks(*folder, "paddock") || !lacks(*folder, "version-2")) {
        return 0;
    }
    (void)error_invalid(err,
                        "%s holds neither paddock nor version-2, and datadir.autocreate or "
                        "ZOO_DATADIR_AUTOCREATE_DISABLE forbids making them. Mount its volume; or to start "
                        "with an empty folder, make the folder paddock in it",
                        *folder);
    return config_blame(config, folder, err);
}

int data_check_mounted(const struct config *config, struct error *err)
{
    int rc = check_mounted(config, &config->data_dir, err);
    return rc ? rc : check_mounted(config, &config->data_log_dir, err);
}

static struct store_options folders_of(const struct config *config)
{
    return (struct store_options){.data_dir = config->data_dir,
                                  .log_dir = config->data_log_dir,
                                  .keeps_history = config->history.retain_s > 0};
}

int data_open_as(const struct config *config, bool among_peers, struct data *data, struct error *err)
{
    *data = (struct data){0};
    if (data_check_mounted(config, err)) {
        return err->code;
    }
    struct store_options options = folders_of(config);
    struct store_contents contents;
    data->store = store_open(fs_posix(), &options, &contents, err);
    if (data->store == NULL) {
        return config_blame(config, contents.log_dir_failed ? &config->data_log_dir : &config->data_dir, err);
    }
    if (recovery_load(data->store, &contents, among_peers, &data->recovered, err)) {
        data_close(data);
        return err->code;
    }
    return 0;
}

int data_open(const struct config *config, struct data *data, struct error *err)
{
    return data_open_as(config, false, data, err);
}

int data_set_aside(const struct config *config, struct error *err)
{
    struct store_options options = folders_of(config);
    return recovery_set_aside(fs_posix(), &options, err);
}

void data_close(struct data *data)
{
    recovery_free(&data->recovered);
    store_close(data->store);
    state_free(data->seed_state);
    data->store = NULL;
    data->seed_state = NULL;
}

int data_reopen(const struct config *config, struct data *data, struct error *err)
{
    data_close(data);
    return data_open(config, data, err);
}

bool data_is_empty(const struct data *data)
{
    return data->recovered.meta.hard_state.phase == PHASE_EMPTY && !data->recovered.seed.rank.present;
}

bool data_has_state(const struct data *data)
{
    const struct recovered *recovered = &data->recovered;
    return recovered->machine->ensemble_id != 0 || recovered->seed.rank.present || recovered->loss.code != 0;
}

struct state *data_whole_state(struct data *data, struct seed_header *header, struct error *err)
{
    struct recovered *recovered = &data->recovered;
    if (recovered->loss.code != 0) {
        (void)error_invalid(err,
                            "%s. Put it back as it was; or to do without what it held, run `paddock reseed`",
                            recovered->loss.text);
        return NULL;
    }
    if (recovery_apply_all(data->store, recovered, err)) {
        return NULL;
    }
    if (recovered->machine->ensemble_id != 0 && !recovery_holds_only_a_seed(recovered)) {
        *header = recovery_seed_header(recovered);
        return recovered->machine->state;
    }
    if (!recovered->seed.rank.present) {
        (void)error_invalid(err, "this server holds no data of Paddock's");
        return NULL;
    }
    ASSERT(data->seed_state == NULL);
    data->seed_state = seed_read(fs_posix(), store_seed_path(data->store), header, err);
    return data->seed_state;
}
