/* A server's data folders, opened and read. All of this blocks. */
#pragma once

#include "cluster/cluster.h"
#include "config/config.h"

struct data {
    struct store *store;
    struct recovered recovered;
    struct state *seed_state; /* private */
};

/* Unless the configuration lets folders be made, fails if one shows no sign of Paddock or of ZooKeeper. */
int data_check_mounted(const struct config *config, struct error *err);
/* Checks that, locks the folders and reads them as they are. An error names the setting. */
int data_open(const struct config *config, struct data *data, struct error *err);
/* `among_peers` is as for recovery_load. */
int data_open_as(const struct config *config, bool among_peers, struct data *data, struct error *err);
/* Closes the folders and reads them again, after a change to them. */
int data_reopen(const struct config *config, struct data *data, struct error *err);
void data_close(struct data *data);

/* On closed folders, when the cluster has asked to start over. */
int data_set_aside(const struct config *config, struct error *err);

/* Whether Paddock has stored nothing here, not even that it belongs to an ensemble. */
bool data_is_empty(const struct data *data);
/* Whether there is a tree, whole or not: an ensemble's, or a seed. */
bool data_has_state(const struct data *data);
/* All that a stopped server holds, with the header that a seed of it would have. Lent until data_close. */
struct state *data_whole_state(struct data *data, struct seed_header *header, struct error *err);
