/* The configuration, as each layer takes it. The results borrow its text. */
#pragma once

#include "config/config.h"
#include "service/service.h"

struct cluster_options settings_for_cluster(const struct config *config);
struct service_options settings_for_service(const struct config *config);
