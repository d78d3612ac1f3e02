/* The commands that have files of their own. `store` is prepared, and stays the caller's. */
#pragma once

#include "settings.h"

/* Returns after SIGTERM or SIGINT, once every request in hand has its answer. */
bool serve(const struct settings *settings, struct store *store, struct problem *problem);

/* Compares each product's mark with the store. Fails if the store has gone back in time. */
bool check(const struct settings *settings, struct store *store, struct problem *problem);

/* Accepts a store that has gone back in time for one product, and sets its stock. */
bool resume(const struct settings *settings, struct store *store, struct problem *problem);

/* Fails if the audit does. */
bool rush(const struct settings *settings, struct store *store, struct problem *problem);
