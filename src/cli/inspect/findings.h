/* Verifying stored data, and printing what is found on stdout. All of this blocks and changes nothing. */
#pragma once

#include "bootstrap/seed.h"

struct findings {
    bool lists_nodes;
    bool damaged;
};

/* These two return whether the folders hold any such data. */
bool findings_add_paddock(struct findings *findings, const char *data_dir, const char *log_dir);
bool findings_add_apache(struct findings *findings, const char *data_dir, const char *log_dir);

void findings_add_damage(struct findings *findings, const char *text);
/* Reads a backup or a seed. */
void findings_add_seed(struct findings *findings, const char *path, bool with_nodes);
void findings_add_state(struct findings *findings, const struct state *state, bool with_nodes);
