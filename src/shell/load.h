/* Bringing a site in line with a subtree from any source, as the command's flags allow. */
#pragma once

#include "shell/site.h"

/* A zeroed one only creates, and refuses if an existing node differs. */
struct load_rules {
    bool is_dry_run;    /* shows the changes, and makes none */
    bool overwrites;    /* existing nodes that differ */
    bool keeps;         /* leaves those as they are */
    bool prunes;        /* deletes the nodes that the subtree lacks, but for ephemerals and their ancestors */
    bool makes_parents; /* of the site's path */
};

/* Reads the site, compares, checks, and only then writes. `wanted` is sorted and has no ephemerals. */
bool load_subtree(const struct site *site, const struct subtree *wanted, struct load_rules rules);
