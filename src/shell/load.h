/* Bringing a site in line with a subtree from any source, as the command's flags allow. */
#pragma once

#include "shell/site.h"

/* A zeroed one only creates, and refuses if an existing node differs. */
struct load_rules {
    bool is_dry_run;    /* makes no change */
    size_t shown_max;   /* of the changes, which are shown first */
    bool overwrites;    /* existing nodes that differ */
    bool keeps;         /* leaves those as they are */
    bool prunes;        /* deletes the nodes that the subtree lacks, but for ephemerals and their ancestors */
    bool makes_parents; /* of the site's path */
    bool spares_remade; /* as in subtree_scope */
    bool is_undo;       /* it has been agreed to, and guards and raises as strictly as the server can */
    const uint32_t *fingerprint; /* that the changes must have; may be NULL */
};

struct load_outcome {
    size_t change_count;
    uint32_t fingerprint;
};

/* Reads the site, compares, checks, and only then writes. `wanted` is sorted and has no ephemerals. */
bool load_subtree(const struct site *site, const struct subtree *wanted, struct load_rules rules,
                  struct load_outcome *outcome);
