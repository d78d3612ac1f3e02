/* What the files of this folder share, and what lets a test build a configuration without real files. */
#pragma once

#include "config/config.h"
#include "config/properties.h"

enum { CONFIG_ORIGINS_MAX = 96 };

struct config_inputs {
    const char *path;                       /* NULL for no file */
    const char *server_jvmflags, *jvmflags; /* may be NULL */
    /* Appends a whole file to `text`. An error names the file. */
    int (*read)(void *arg, const char *path, struct buf *text, struct error *err);
    void *arg;
};

struct config_record {
    char *path;
    struct properties written; /* the flags, then zoo.cfg */
    struct properties dynamic;
    struct config_origin {
        const void *field;
        const struct property *property;
    } origins[CONFIG_ORIGINS_MAX];
    size_t origin_count;
    struct buf meaningless;    /* config_format's closing comments */
    struct member sole_member; /* a standalone server may take its client address from one */
};

/* config_load, but for where the bytes come from. */
struct config *config_build(const struct config_inputs *inputs, struct error *err);
int config_read_file(void *unused, const char *path, struct buf *text, struct error *err);
int config_read_properties(const struct config_inputs *inputs, const char *path,
                           struct properties *properties, struct error *err);

void config_note_origin(struct config *config, const void *field, const struct property *property);
/* NULL while the default is in force. */
const struct property *config_origin_of(const struct config *config, const void *field);
/* Takes the first item off a list parted by commas or blanks, which may be NULL. Empty at the end. */
struct slice config_list_next(const char **rest);
/* error_invalid and config_blame in one. */
#define CONFIG_REJECT(config, field, err, ...)                                                               \
    (error_invalid(err, __VA_ARGS__), config_blame(config, field, err))

/* settings.c: the keys that Paddock acts on. */
struct setting;
const struct setting *setting_find(const char *key);
const char *setting_key_at(size_t index); /* NULL past the last */
const char *setting_key_of(const struct config *config, const void *field);
int setting_apply(const struct setting *setting, struct property *property, struct config *config,
                  struct error *err);

/* foreign.c: every other key. Each is accepted, warned of, or refused. */
bool foreign_key_is_meaningless(const char *key);
int foreign_key_apply(struct property *property, struct config *config, struct error *err);

/* ensemble.c: the server.N lines, peerType, the dynamic file and myid. */
bool ensemble_owns_key(const char *key);
int ensemble_resolve(struct config *config, const struct config_inputs *inputs, struct error *err);

/* checks.c: defaults that follow from other settings, and settings that contradict each other. */
int config_settle(struct config *config, struct error *err);
