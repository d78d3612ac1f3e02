/* Verifying stored data, and printing what is found on stdout. All of this blocks and changes nothing. */
#pragma once

#include "bootstrap/seed.h"

struct inspection {
    bool lists_nodes, lists_writes, as_json;
    bool damaged;
};

/* These two return whether the folders hold any such data. */
bool inspection_add_paddock(struct inspection *inspection, const char *data_dir, const char *log_dir);
bool inspection_add_apache(struct inspection *inspection, const char *data_dir, const char *log_dir);

/* In place of all else. It fails if there is no log to list. */
int inspection_list_writes(struct inspection *inspection, const char *data_dir, const char *log_dir,
                           struct error *err);

void inspection_add_damage(struct inspection *inspection, const char *text);
/* Reads a backup or a seed. */
void inspection_add_seed(struct inspection *inspection, const char *path, bool with_nodes);
void inspection_add_state(struct inspection *inspection, const struct state *state, bool with_nodes);
