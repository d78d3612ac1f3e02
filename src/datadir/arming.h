/* `paddock cutover` arms a server by leaving a file in its dataDir, so that this outlasts a restart. */
#pragma once

#include "config/config.h"

bool arming_is_set(const struct config *config);
/* Durably. */
int arming_set(const struct config *config, bool armed, struct error *err);
