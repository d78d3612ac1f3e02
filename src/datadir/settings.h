/* The cluster's options, from the configuration. */
#pragma once

#include "cluster/cluster.h"
#include "config/config.h"

struct cluster_options settings_for_cluster(const struct config *config);
