/* A secret that a running server leaves in its private folder. Whoever can read it could read the data too,
 * so showing it is as good as being the super user when asking for a backup. */
#pragma once

#include "config/config.h"

struct backup_key {
    uint8_t bytes[32];
};

/* Both block. This one makes a new key, which only this run of the server accepts. */
int backup_key_publish(const struct config *config, struct backup_key *key, struct error *err);
int backup_key_read(const struct config *config, struct backup_key *key, struct error *err);
