/* The lines that Up recalls, kept between runs in libedit's format in ~/.paddock_history, or in the file that
 * PADDOCK_HISTORY names. An empty name keeps none. */
#pragma once

#include <histedit.h>

struct history_file {
    History *lines;
    char *path; /* NULL for none */
};

void history_file_open(struct history_file *file);
void history_file_close(struct history_file *file);

/* Any line can be recalled in this run. One that could hold a secret is not written to the file. */
void history_file_add(struct history_file *file, const char *line);
