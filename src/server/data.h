/* A server's data folders, opened and read. All of this blocks. */
#pragma once

#include "cluster/cluster.h"
#include "config/config.h"

struct data {
    struct store *store;
    struct recovered recovered;
};

/* Locks the folders and reads them as they are. An error names the setting. */
int data_open(const struct config *config, struct data *data, struct error *err);
/* As data_open, and then makes the data fit to be served under this configuration, or says why it is not. */
int data_open_for_serving(const struct config *config, struct data *data, struct error *err);
void data_close(struct data *data);
