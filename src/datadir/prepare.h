/* What a server's start does to its data folders. It blocks. */
#pragma once

#include "datadir/data.h"

/* As data_open. Then it takes over Apache ZooKeeper's data or reseeds, if either is due, and checks that the
 * data fits the configuration. */
int data_open_for_serving(const struct config *config, struct data *data, struct error *err);
/* Where the file `initialize` is, for the caller to free; or NULL if there is none. */
char *data_find_initialize_file(const struct config *config);
