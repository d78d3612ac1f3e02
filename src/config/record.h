/* What the files of this folder share, and what lets a test build a configuration without real files. */
#pragma once

#include "config/config.h"
#include "config/properties.h"

#define CONFIG_FLAG_PREFIX "zookeeper."

enum { CONFIG_ORIGINS_MAX = 176 };

struct config_inputs {
    const char *path;                      /* NULL for no file */
    char *const *variables;                /* in the form of `environ`, or NULL */
    char *const *variables_before_scripts; /* NULL if none ran */
    const char *working_folder;            /* where relative paths start, or NULL for this process's */
    /* Appends a whole file to `text`. An error names the file. */
    int (*read)(void *arg, const char *path, struct buf *text, struct error *err);
    void *arg;
};

struct config_record {
    char *path;
    struct properties written; /* the flags, then zoo.cfg */
    struct properties dynamic, former;
    struct buf java_properties, sasl_super_users;
    struct config_origin {
        const void *field;
        const struct property *property;
    } origins[CONFIG_ORIGINS_MAX];
    size_t origin_count;
    struct buf meaningless;    /* config_format's closing lines */
    struct member sole_member; /* a standalone server may take its client address from one */
};

/* config_load, but for where the bytes come from. */
struct config *config_build(const struct config_inputs *inputs, struct error *err);
int config_read_file(void *unused, const char *path, struct buf *text, struct error *err);
int config_read_properties(const struct config_inputs *inputs, const char *path,
                           struct properties *properties, struct error *err);
/* The caller frees it. */
static inline char *config_resolve_path(const struct config_inputs *inputs, const char *path)
{
    return inputs->working_folder && path[0] != '/' ? must_format("%s/%s", inputs->working_folder, path)
                                                    : must_strdup(path);
}

void config_note_origin(struct config *config, const void *field, const struct property *property);
/* NULL while the default is in force. */
const struct property *config_origin_of(const struct config *config, const void *field);
/* Takes the first item off a list parted by commas or blanks, which may be NULL. Empty at the end. */
struct slice config_list_next(const char **rest);
/* error_invalid and config_blame in one. */
#define CONFIG_REJECT(config, field, err, ...)                                                               \
    (error_invalid(err, __VA_ARGS__), config_blame(config, field, err))

struct known_key {
    const char *name; /* may be a pattern with a "*" */
    bool about_access;
};

/* flags.c: appends the -D flags, in rising precedence and under the names that they have in zoo.cfg.
 * `java_properties` gets them all as Java names them, ZooKeeper's or not. */
int flags_read(const struct config_inputs *inputs, struct properties *flags, struct buf *java_properties,
               struct error *err);
/* Fails on a flag about access in a misspelt variable or a start script, unless `written` has its key. */
int flags_check_none_lost(const struct config_inputs *inputs, const struct properties *written,
                          struct error *err);

/* settings.c: the keys that Paddock acts on. */
struct setting;
const struct setting *setting_find(const char *key);
size_t setting_count(void);
struct known_key setting_key_at(size_t index);
const char *setting_key_of(const struct config *config, const void *field);
int setting_apply(const struct setting *setting, struct property *property,
                  const struct config_inputs *inputs, struct config *config, struct error *err);

/* foreign.c: ZooKeeper's other keys. Each is accepted, warned of, or refused. */
bool foreign_key_is_known(const char *key);
bool foreign_key_is_meaningless(const char *key);
/* Whether nothing is lost if this line has no effect. */
bool foreign_key_is_harmless(const char *key, const char *value);
struct known_key foreign_key_at(size_t index); /* The name is NULL past the last. */
int foreign_key_apply(struct property *property, struct config *config, struct error *err);

/* doubt.c: each fails on what seems to be about access and would not have its effect. */
int doubt_property(const struct property *property, const struct properties *written, struct error *err);
/* One that does not seem so gets a warning. */
int doubt_unknown_key(const struct property *property, struct error *err);
/* A -D flag that is not ZooKeeper's, and a word among the flags that is no -D flag. */
int doubt_foreign_flag(const char *where, const char *name, const char *value, struct error *err);
int doubt_stray_text(const char *where, struct slice text, struct error *err);
/* The key of a flag about access that `text` holds and `written` lacks, or NULL. */
const char *doubt_lost_flag(const char *text, const struct properties *written);

/* ensemble.c: the server.N, group.N and weight.N lines, peerType, the dynamic file and myid. */
bool ensemble_owns_key(const char *key);
int ensemble_resolve(struct config *config, const struct config_inputs *inputs, struct error *err);

/* weighting.c: the group.N and weight.N lines among `from`, once the members are read. */
int weighting_apply(struct config *config, const struct properties *from, struct error *err);

/* former_lines.c: whether there is a copy for this place. It goes into the record, and `id` is whose it is.
 */
bool former_lines_read(struct config *config, const struct config_inputs *inputs, uint64_t *id);

/* log_level.c: unless logLevel is set, takes the level from ZooKeeper's own settings for logging. */
void log_level_inherit(struct config *config, const struct config_inputs *inputs);

/* tls_checks.c: the same as below, for TLS. */
int config_settle_tls(struct config *config, struct error *err);

/* checks.c: defaults that follow from other settings, and settings that contradict each other. */
int config_settle(struct config *config, struct error *err);

/* neighbour.c: the same, between this server's settings and those of the Apache server that it follows. */
int config_settle_neighbour(struct config *config, struct error *err);
