/* This process's descendants, as /proc shows them. A process whose parent has ended stays one only if we are
 * a subreaper (see prctl(2)). Those that have ended count until they are collected. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct descendants {
    pid_t *pids; /* the caller frees it */
    size_t count;
};

/* Both leave out `spared`, which may be NULL, and all that descends from those. */
struct descendants descendants_list(const struct descendants *spared);
/* Signals each once, and wakes any that is stopped. False if it found none, as when /proc is missing. */
bool descendants_signal(const struct descendants *spared, int number);
