/* What Tab does to the last word of a line: a command's name, or a node's path. */
#pragma once

#include "shell/shell.h"

struct completion {
    size_t word_start;  /* the offset of the word, or of its opening quote */
    struct buf word;    /* what to put in its place, quoted if need be; empty to leave it */
    bool finished;      /* nothing can follow: the word is the only match, and has no children */
    struct buf choices; /* a listing, if the word cannot be taken further */
};

/* `line` ends at the cursor. The caller frees both buffers. */
struct completion complete(struct shell *shell, const char *line);
