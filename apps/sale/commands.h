/* The commands that have files of their own. `store` is prepared, and stays the caller's. */
#pragma once

#include "settings.h"

/* Returns after SIGTERM or SIGINT, once every request in hand has its answer. */
bool serve(const struct settings *settings, struct store *store, struct problem *problem);

/* Fails if the audit does. */
bool rush(const struct settings *settings, struct store *store, struct problem *problem);
