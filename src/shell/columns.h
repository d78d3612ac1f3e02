/* A table for people, whose columns are as wide as their widest cells. With --json it prints nothing. */
#pragma once

#include "shell/call.h"

struct columns {
    const char *sides; /* for each column, 'l' or 'r' */
    struct text_list cells;
};

/* The titles have tabs between them. */
struct columns columns_begin(const char *sides, const char *titles);
/* The next cell. It is escaped. */
void columns_add(struct columns *columns, const char *format, ...) PRINTF_LIKE(2, 3);
/* As in 0.5, 12, 3.4k and 56M. */
void columns_add_rate(struct columns *columns, double rate);
/* Frees the cells. */
void columns_print(struct columns *columns, struct call *call);
