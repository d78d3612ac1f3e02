/* The files of web/ and Chart.js, which embed.cmake builds into the program. */
#pragma once

#include "base/slice.h"

struct asset {
    const char *name, *content_type;
    struct slice bytes;
};

/* The last has a NULL name. */
extern const struct asset console_assets[];
