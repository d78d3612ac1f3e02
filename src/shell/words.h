/* Splitting a line as zkCli.sh does. A word that starts with " or ' runs to the next such quote, and any
 * other to the next space. There are no escapes, so that scripts with backslashes keep their meaning. */
#pragma once

#include "base/base.h"

enum { WORDS_MAX = 64 };

struct word {
    const char *text;
    bool quoted; /* and so never a flag */
};

struct words {
    size_t count;
    struct word all[WORDS_MAX];
};

/* Cuts `line` up in place, and the words point into it. Gives NULL, or what is wrong with the line. */
const char *words_split(char *line, struct words *words);
