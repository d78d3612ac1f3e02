/* Loading a configuration. The -D flags and then zoo.cfg's lines go into one list, in which the last of a
 * key counts. Each is applied as a setting (settings.c), a member line (ensemble.c) or a key that only
 * ZooKeeper uses (foreign.c). An unknown key that seems to be about access is an error (doubt.c). checks.c
 * has the last word. */
#include "config/record.h"

#include "base/log.h"
#include "config/scripts.h"
#include "wire/protocol.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

static const struct config defaults = {
    .autocreate = true,
    .autocreate_db = true,
    .tick_ms = 3000,
    .init_limit_ticks = 10,
    .sync_limit_ticks = 5,
    .election_timeout_ms = 750,
    .commit_poll_us = 1000,
    .request_bytes_max = WIRE_FRAME_BYTES_DEFAULT_MAX,
    .standalone_enabled = true,
    .container = {.check_interval_ms = 60000, .per_minute_max = 10000},
    .history = {.retain_s = 24 * 3600, .size_mib = 1024},
    .sync_warning_ms = 1000,
    .auth = {.digest_scheme = true, .digest_algorithm = "SHA1", .jaas_section = "Server"},
    .kerberos = {.auth_to_local = "DEFAULT"},
    .quorum_sasl = {.learner_section = "QuorumLearner",
                    .server_section = "QuorumServer",
                    .service_principal = "zkquorum/localhost"},
    .tls = {.client_auth = "need", .verify_host = true},
    .quorum_tls = {.client_auth = "need", .verify_host = true, .verify_client_host = true},
    .metrics_tls = {.reloads = true},
    .metrics_needs_certificate = true,
    .metrics_wants_certificate = true,
    .allowed_words = "srvr",
    .admin = {.enabled = true,
              .listener = {"127.0.0.1", 8080},
              .command_url = "/commands",
              .idle_timeout_ms = 30000,
              .snapshots = true,
              .snapshot_interval_ms = 300000},
    .log = {.level = "info", .format = "text"},
};

/* A server for trying things out. Only this machine can reach it, so nothing need be switched off. */
static void set_defaults_without_file(struct config *config)
{
    config->data_dir = "./data";
    config->client = (struct config_listener){"127.0.0.1", 2181};
    config->tick_ms = 2000;
    config->extended_types = true;
    config->allowed_words = "*";
}

static int apply(struct property *property, const struct config_inputs *inputs, struct config *config,
                 struct error *err)
{
    const struct property *later = property_overrider(property);
    if (later) {
        if (strcmp(later->value, property->value) != 0) {
            log_warn("%s: %.*s is set again at %s, which counts", property->where,
                     SLICE_ARGS(property_shown_key(property->key)), later->where);
        }
        return 0;
    }
    const struct setting *setting = setting_find(property->key);
    if (setting) {
        return setting_apply(setting, property, inputs, config, err);
    }
    if (ensemble_owns_key(property->key)) {
        return 0;
    }
    return foreign_key_is_known(property->key) ? foreign_key_apply(property, config, err)
                                               : doubt_unknown_key(property, err);
}

static struct config *config_new(const char *path)
{
    struct config *config = must_alloc(sizeof *config);
    *config = defaults;
    config->record = must_zalloc(sizeof *config->record);
    if (path) {
        config->path = config->record->path = must_strdup(path);
    } else {
        set_defaults_without_file(config);
    }
    return config;
}

/* After the flags. With `only`, a key, all other lines are passed over. */
static int apply_written(struct config *config, const struct config_inputs *inputs, const char *only,
                         struct error *err)
{
    struct properties *written = &config->record->written;
    if (config->path && config_read_properties(inputs, config->path, written, err)) {
        return err->code;
    }
    LIST_EACH (link, &written->all) {
        if (!only && doubt_property(PROPERTY_OF(link), written, err)) {
            return err->code;
        }
    }
    LIST_EACH (link, &written->all) {
        if ((!only || strcasecmp(PROPERTY_OF(link)->key, only) == 0) &&
            apply(PROPERTY_OF(link), inputs, config, err)) {
            return err->code;
        }
    }
    return config->data_dir ? 0 : error_invalid(err, "%s: dataDir is not set", config->path);
}

struct config *config_build(const struct config_inputs *inputs, struct error *err)
{
    struct config *config = config_new(inputs->path);
    struct properties *written = &config->record->written;
    if (flags_read(inputs, written, &config->record->java_properties, err) ||
        apply_written(config, inputs, NULL, err) || flags_check_none_lost(inputs, written, err) ||
        ensemble_resolve(config, inputs, err) || config_settle(config, err)) {
        config_free(config);
        return NULL;
    }
    log_level_inherit(config, inputs);
    /* zkServer.sh acts on this itself, whatever its value and whatever the settings say. */
    if (variables_find(inputs->variables, "ZOO_DATADIR_AUTOCREATE_DISABLE")) {
        config->autocreate = false;
    }
    return config;
}

static struct config_inputs real_inputs(const struct scripts *scripts, const char *path)
{
    return (struct config_inputs){.path = path,
                                  .variables = scripts->variables ? scripts->variables : environ,
                                  .variables_before_scripts = scripts->variables ? environ : NULL,
                                  .working_folder = scripts->working_folder,
                                  .read = config_read_file};
}

static struct config *load_alone(const struct scripts *scripts, const char *path, struct error *err)
{
    if (scripts->fault.code != 0) {
        *err = scripts->fault;
        return NULL;
    }
    struct config_inputs inputs = real_inputs(scripts, path);
    return config_build(&inputs, err);
}

struct config *config_load_neighbour(const char *path, struct error *err)
{
    struct scripts scripts;
    scripts_run(&scripts, path);
    struct config *neighbour = load_alone(&scripts, path, err);
    scripts_free(&scripts);
    return neighbour;
}

struct config *config_load_after(const struct scripts *scripts, const char *path, struct error *err)
{
    struct config *config = load_alone(scripts, path, err);
    if (config == NULL || config->follow == NULL) {
        return config;
    }
    config->neighbour = config_load_neighbour(config->follow, err);
    if (config->neighbour ? config_settle_neighbour(config, err)
                          : config_blame(config, &config->follow, err)) {
        config_free(config);
        return NULL;
    }
    return config;
}

struct config *config_load(const char *path, struct error *err)
{
    struct scripts scripts;
    scripts_run(&scripts, path);
    struct config *config = config_load_after(&scripts, path, err);
    scripts_free(&scripts);
    return config;
}

char *config_load_data_dir(const struct scripts *scripts, const char *path, struct error *err)
{
    struct config_inputs inputs = real_inputs(scripts, path);
    struct config *config = config_new(path);
    (void)flags_read(&inputs, &config->record->written, &config->record->java_properties, err);
    char *data_dir = apply_written(config, &inputs, "dataDir", err) ? NULL : must_strdup(config->data_dir);
    config_free(config);
    return data_dir;
}

void config_free(struct config *config)
{
    if (config) {
        config_free(config->neighbour);
        properties_free(&config->record->written);
        properties_free(&config->record->dynamic);
        properties_free(&config->record->former);
        buf_free(&config->record->meaningless);
        buf_free(&config->record->java_properties);
        buf_free(&config->record->sasl_super_users);
        free(config->record->path);
        free(config->record);
        free(config);
    }
}

struct slice config_java_properties(const struct config *config)
{
    return buf_slice(&config->record->java_properties);
}

bool config_is_sasl_super_user(const struct config *config, const char *id)
{
    TEXTS_EACH (other, config->record->sasl_super_users) {
        if (strcmp(other, id) == 0) {
            return true;
        }
    }
    return config->auth.sasl_super_user && strcmp(config->auth.sasl_super_user, id) == 0;
}
